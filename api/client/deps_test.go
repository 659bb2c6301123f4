package client_test

import (
	"os/exec"
	"strings"
	"testing"
)

// Other teams import these two, and must not have to compile a database or a broker for it.
func TestThePublicPackagesCompileNoneOfTheServer(t *testing.T) {
	const module = "github.com/gaojian/gaojian/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"api/client", module+"events/subscriber").Output()
	if err != nil || !strings.Contains(string(out), module+"api/v1") {
		t.Fatalf("go list gave %q and the error %v", out, err)
	}
	for dependency := range strings.FieldsSeq(string(out)) {
		for _, server := range []string{module + "dbproxy", module + "command", module + "projections", "sqlite", "mysql", "nats-server", "vitess", "elastic"} {
			if strings.Contains(dependency, server) {
				t.Errorf("they import %s", dependency)
			}
		}
	}
}

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"gaojian": main}) }

// TestScripts runs testdata/script. A server there takes free ports and two shards. Scripts have three more commands:
//
//	await [DIR]          waits for the server on a data directory, and sets $HTTP and $GRPC
//	capture VAR PATTERN  sets a variable to the first group that matches the last output
//	status N ARG...      runs gaojian and wants that exit status
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Vars = slices.Concat(env.Vars, servertest.FreePortVariables(), []string{"GAOJIAN_SHARDS=2", "TZ=UTC"})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"await": scriptAwait, "capture": scriptCapture, "status": scriptStatus},
	})
}

func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	dir := ts.MkAbs(append(args, "gaojian-data")[0])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if address, err := server.FindServer(dir); err == nil {
			ts.Setenv("HTTP", address.URL())
			ts.Setenv("GRPC", address.GRPC)
			return
		} else if time.Now().After(deadline) {
			ts.Check(err)
		}
	}
}

func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output has no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("gaojian", args[1:]...); fmt.Sprint(err) != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func TestTheDemosCommandsWork(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	p := servertest.Spawn(t, sqldb.URL{}, "--demo")
	guide := regexp.MustCompile(`(?m)^  .*$`).FindAllString(p.Output(), -1)
	// A person takes longer to paste the first command than the read models take to fill.
	p.Verify()

	script := exec.CommandContext(t.Context(), "sh", "-ec", `curl() { command curl --noproxy '*' -fsS "$@"; }`+"\n"+strings.Join(guide, "\n"))
	binary := servertest.Command(t)
	script.Dir, script.Env = t.TempDir(), binary.Env
	script.Env = append(script.Env, "HOME="+script.Dir, "PATH="+filepath.Dir(binary.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	out, err := script.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{"next_page_token", "My first video", "STATE_OPEN", "猫", " 0 findings", "Uploading gaojian-sample.mp4", ".mp4  video/mp4"} {
		testenv.Equal(t, "the output has "+want, strings.Contains(string(out), want), true)
	}

	before := p.CLI("verify", "--json")
	p.Restart()
	testenv.Equal(t, "the store after a second start", p.CLI("verify", "--json"), before)
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	const gbk = "\xe9\xd9\xc3\xa8"
	for want, args := range map[string][]string{"argument 4 is not UTF-8": {"archive", "submit", "--title", gbk}, "GAOJIAN_TITLE is not UTF-8": {"archive", "submit"}} {
		t.Setenv("GAOJIAN_TITLE", gbk)
		_, err := parse(new(cli), args, io.Discard, io.Discard)
		testenv.Equal(t, fmt.Sprint(err, " says ", want), strings.Contains(fmt.Sprint(err), want), true)
	}
}

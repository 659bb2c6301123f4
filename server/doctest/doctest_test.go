package doctest

import (
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestOnlyTheTestsOwnServersPass(t *testing.T) {
	a := addresses{actual: map[string]string{}}
	a.replace("db2:3306", "127.0.0.1:40001")
	a.replace("db3:3306", "db.invalid:3306")
	for line, want := range map[string]bool{
		"--to mysql://u:p@db2:3306/x":                      true,
		"--from=db2:3306 --to sqlite:///tmp/x.db":          true,
		"--to 2026-03-01T08:00:00Z":                        true,
		"--public-url https://studio.invalid":              true,
		"--to mysql://u:p@db3:3306/x":                      false,
		"--to mysql://root@127.0.0.1:3306/x":               false,
		"--broker nats://db2:3306,nats://n2.invalid:4222":  false,
		"--server host.invalid":                            false,
		"--public-url=https://a.invalid https://b.invalid": false,
		"--listen :8080":                                   false,
		"localhost:8080/v1/archives":                       false,
	} {
		_, _, err := a.resolveArgs(strings.Fields(line))
		testenv.Equal(t, line+" passes", err == nil, want)
	}
	_, _, err := a.resolve("GAOJIAN_SERVER", "host.invalid")
	testenv.Equal(t, "a variable passes", err == nil, false)
}

func TestNoBlockIsOverlooked(t *testing.T) {
	for _, source := range []string{"```\nls\n```", "```bash\nls\n```", "    ls", "```sh skip\nls\n```", "```sh not-run:\nls\n```", "```sh\nls '\n```"} {
		_, err := parse("page.md", []byte(source))
		testenv.Equal(t, source+" is refused", err != nil, true)
	}
	page, err := parse("page.md", []byte("1. Then `a b`:\n\n   ```sh not-run: why\n   one\n   X=$(two 2)\n   ```\n"))
	testenv.OK(t, err)
	last := page.Commands[1]
	testenv.Equal(t, "the command", last.Where+" "+strings.Join(last.Calls()[0], "+"), "page.md:5 two+2")
	testenv.Equal(t, "its mark", last.NotRun, true)
	testenv.Equal(t, "the span", page.Spans[0], "a b")
}

// Package doctest runs the manual's commands, as its Markdown has them, with the real binary.
//
// Every command of a page is run, in the page's order, unless its block is marked
// `not-run: REASON`. A command that names an address other than that of one of the
// test's own loopback servers is refused before it starts.
package doctest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// patience bounds one command on a busy machine.
const patience = 2 * time.Minute

// Guide is a reader who follows one page, in one shell, in an empty directory.
type Guide struct {
	Page
	Dir string

	t          *testing.T
	left       []Command
	shell      *interp.Runner
	machine    *machine
	transcript transcript
	background sync.WaitGroup
}

// Open begins a page, given its path from the repository's root. The test fails if it ends before the page does.
func Open(t *testing.T, path string) *Guide {
	t.Helper()
	g := &Guide{Page: Read(t, path), Dir: t.TempDir(), t: t}
	g.left = slices.DeleteFunc(slices.Clone(g.Commands), func(c Command) bool { return c.NotRun })
	g.machine = newMachine(t, &g.transcript)

	var err error
	g.shell, err = interp.New(
		interp.Dir(g.Dir), interp.Params("-e", "-u", "-o", "pipefail"),
		interp.Env(expand.ListEnviron(slices.Concat(servertest.FreePortVariables(), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.Dir, "TZ=UTC"})...)),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return g.machine.exec }),
	)
	testenv.OK(t, err)
	g.shell.Reset()
	t.Cleanup(func() {
		g.background.Wait()
		g.machine.servers.Wait()
		if len(g.left) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("%s was not run: %s", g.left[0].Where, g.left[0].Text)
		}
		if t.Failed() || testing.Verbose() {
			t.Log("\n" + g.transcript.String())
		}
	})
	return g
}

// Through runs the page up to and including the next command that contains text, and returns that one's output.
func (g *Guide) Through(text string) Output {
	g.t.Helper()
	return g.must(g.reach(text))
}

// Fails is Through for a command that must exit with a status other than 0.
func (g *Guide) Fails(text string) Output {
	g.t.Helper()
	command := g.reach(text)
	out, err := g.run(g.shell.Subshell(), command)
	if !errors.As(err, new(interp.ExitStatus)) {
		g.t.Fatalf("%s: got %v, want it to fail", command.Where, err)
	}
	return out
}

// Start is Through for a command that runs until it is interrupted, as the test's end does.
func (g *Guide) Start(text string) Output {
	g.t.Helper()
	return g.start(g.reach(text))
}

// SQL runs the page up to the next sql block that contains text, and returns that for the test to run.
func (g *Guide) SQL(text string) string {
	g.t.Helper()
	return g.reach(text).Text
}

// Rest runs what is left of the page.
func (g *Guide) Rest() {
	g.t.Helper()
	for len(g.left) > 0 {
		g.Through("")
	}
}

// Sh runs commands that the page takes for granted or gives in a sentence, and returns the last one's output.
func (g *Guide) Sh(script string) (out Output) {
	g.t.Helper()
	var page Page
	testenv.OK(g.t, page.add("the test's script", 0, "sh", script))
	for _, command := range page.Commands {
		out = g.must(command)
	}
	return out
}

// Replace puts actual for written, a stand-in such as BVID or db2:3306, in the arguments and
// variables of later commands. A loopback address in actual counts as one of the test's servers.
func (g *Guide) Replace(written, actual string) { g.machine.replace(written, actual) }

// Export sets a variable. A loopback address in it counts as one of the test's servers.
func (g *Guide) Export(name, value string) {
	g.t.Helper()
	quoted, err := syntax.Quote(value, syntax.LangBash)
	testenv.OK(g.t, err)
	g.machine.adopt(value)
	g.Sh("export " + name + "=" + quoted)
}

// Write makes a file in the reader's directory.
func (g *Guide) Write(name, content string) {
	g.t.Helper()
	path := filepath.Join(g.Dir, name)
	testenv.OK(g.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.OK(g.t, os.WriteFile(path, []byte(content), 0o600)) //nolint:gosec // The name is the test's.
}

// Copy puts a file of the repository at the same path in the reader's directory.
func (g *Guide) Copy(path string) {
	g.t.Helper()
	content, err := os.ReadFile(filepath.Join(testenv.Root(g.t), path))
	testenv.OK(g.t, err)
	g.Write(path, string(content))
}

// StopServers interrupts every server that the shell has started, and waits for their end.
func (g *Guide) StopServers() { g.machine.stopServers() }

func (g *Guide) reach(text string) Command {
	g.t.Helper()
	at := slices.IndexFunc(g.left, func(c Command) bool { return strings.Contains(c.Text, text) })
	if at < 0 {
		g.t.Fatalf("no command that is left contains %q", text)
	}
	before, command := g.left[:at], g.left[at]
	g.left = g.left[at+1:]
	for _, c := range before {
		g.must(c)
	}
	return command
}

func (g *Guide) must(command Command) Output {
	g.t.Helper()
	if command.Shell != nil && command.Shell.Background && !slices.ContainsFunc(command.Calls(), isServe) {
		return g.start(command)
	}
	out, err := g.run(g.shell, command)
	if err != nil {
		g.t.Fatalf("%s: %s: %v", command.Where, command.Text, err)
	}
	return out
}

func (g *Guide) run(shell *interp.Runner, command Command) (Output, error) {
	g.t.Helper()
	stmt, out := g.prepare(shell, command)
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	return out, shell.Run(ctx, stmt)
}

func (g *Guide) start(command Command) Output {
	g.t.Helper()
	shell := g.shell.Subshell()
	stmt, out := g.prepare(shell, command)
	g.background.Go(func() {
		if err := shell.Run(g.t.Context(), stmt); err != nil && g.t.Context().Err() == nil {
			g.t.Errorf("%s: %s: %v", command.Where, command.Text, err)
		}
	})
	return out
}

func (g *Guide) prepare(shell *interp.Runner, command Command) (*syntax.Stmt, Output) {
	g.t.Helper()
	if command.Shell == nil {
		g.t.Fatalf("%s is SQL: take it with Guide.SQL", command.Where)
	}
	for _, call := range command.Calls() {
		if slices.Contains(tools, call[0]) {
			testenv.Program(g.t, call[0])
		}
	}
	fmt.Fprintln(&g.transcript, "$", command.Text)
	out := Output{t: g.t, where: command.Where, text: &transcript{also: &g.transcript}}
	testenv.OK(g.t, interp.StdIO(nil, out.text, out.text)(shell))
	stmt := *command.Shell
	stmt.Background = false // The Guide owns what runs in the background.
	return &stmt, out
}

// Output is what a command prints, on both streams. It grows while the command runs.
type Output struct {
	t     *testing.T
	where string
	text  *transcript
}

func (o Output) String() string { return o.text.String() }

// Want waits for the output to match a regular expression, and returns the match's last group.
func (o Output) Want(pattern string) string {
	o.t.Helper()
	var match []string
	testenv.Eventually(o.t, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(o.String()); match == nil {
			return fmt.Errorf("%s: the output has no match for %s", o.where, pattern)
		}
		return nil
	})
	return match[len(match)-1]
}

// transcript is a buffer that several processes write to.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
	also *transcript
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.also != nil {
		_, _ = t.also.Write(data)
	}
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

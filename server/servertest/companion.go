package servertest

import (
	"os/exec"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

// Companion runs another program, such as a browser, until the test ends. What it prints joins the test's output.
func Companion(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	output := t.Output()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, patience
	DieWithTest(cmd)
	testenv.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It fails if the process has ended already.
		_ = cmd.Wait()         // It reports the kill, once the program's own children have closed the output too.
	})
}

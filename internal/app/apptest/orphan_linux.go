package apptest

import (
	"os/exec"
	"syscall"
)

// dieWithTest ends the child even if the test binary panics or times out, which runs no clean-up.
func dieWithTest(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

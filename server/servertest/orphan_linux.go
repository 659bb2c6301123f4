package servertest

import (
	"os/exec"
	"syscall"
)

// DieWithTest ends the child even if the test binary panics or times out, which runs no clean-up.
func DieWithTest(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

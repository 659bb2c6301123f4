//go:build !linux

package apptest

import "os/exec"

// Only Linux can tie a child's life to its parent's.
func dieWithTest(*exec.Cmd) {}

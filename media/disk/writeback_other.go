//go:build !linux

package disk

import "os"

// startWriteback leaves it to the system, which has no call for it.
func startWriteback(*os.File, int64, int64) {}

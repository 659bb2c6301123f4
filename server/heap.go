package server

import (
	"os"
	"runtime"
)

// ReserveHeap has the collector let about 64 MiB more garbage gather, until
// release is called. A server keeps few bytes alive, so by default it would
// collect dozens of times a second under load, and scan every caller's stack
// each time. A higher GOGC would multiply the caches too; this adds a fixed
// amount. An operator's GOGC or GOMEMLIMIT turns it off.
func ReserveHeap() (release func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ballast := make([]byte, 64<<20) // never touched, so never resident
	return func() { runtime.KeepAlive(ballast) }
}

//go:build !linux && !darwin && !freebsd && !windows

package sqldb

// roomIn cannot tell here, so a full disk shows only in the errors of writes.
func roomIn(string) (bytes uint64, known bool) { return 0, false }

//go:build !linux && !darwin && !freebsd && !windows

package diskspace

// Of cannot tell here, so a full disk shows only in the errors of writes.
func Of(string) (space Space, known bool) { return Space{}, false }

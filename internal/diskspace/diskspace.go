// Package diskspace says how much room a file system has.
package diskspace

// Space is in bytes.
type Space struct {
	Free  int64 // that this process may still write
	Total int64
}

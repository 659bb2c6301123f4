// Package wake lets any number of goroutines wait, in a select, for something to happen again.
package wake

import "sync/atomic"

// Signal announces that something has happened. Its zero value is ready, and an
// announcement that nobody waits for costs nothing.
type Signal struct{ next atomic.Pointer[chan struct{}] }

// Next returns a channel that the next Announce closes. Take it before looking at
// whatever may change, so that no change falls between the look and the wait.
func (s *Signal) Next() <-chan struct{} {
	for {
		if next := s.next.Load(); next != nil {
			return *next
		}
		if next := make(chan struct{}); s.next.CompareAndSwap(nil, &next) {
			return next
		}
	}
}

// Announce wakes everyone who has called Next.
func (s *Signal) Announce() {
	if next := s.next.Swap(nil); next != nil {
		close(*next)
	}
}

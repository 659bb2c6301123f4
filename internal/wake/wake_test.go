package wake_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gaojian/gaojian/internal/wake"
)

func TestOnlyALaterAnnouncementWakes(t *testing.T) {
	t.Parallel()
	var s wake.Signal
	s.Announce()
	first, second := s.Next(), s.Next()
	select {
	case <-first:
		t.Fatal("woken by an announcement from before the wait")
	default:
	}
	s.Announce()
	<-first
	<-second
}

// A lost wake-up leaves a waiter behind for good, and the test times out.
func TestNoChangeIsMissed(t *testing.T) {
	t.Parallel()
	const last = 10_000
	var (
		s       wake.Signal
		value   atomic.Int64
		waiters sync.WaitGroup
	)
	for range 8 {
		waiters.Go(func() {
			for next := s.Next(); value.Load() < last; next = s.Next() {
				<-next
			}
		})
	}
	for range last {
		value.Add(1)
		s.Announce()
	}
	waiters.Wait()
}

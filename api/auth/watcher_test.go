package auth

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// countingSource takes delay to answer.
type countingSource struct {
	delay time.Duration
	reads atomic.Int64
}

func (s *countingSource) read(context.Context) ([]byte, error) {
	s.reads.Add(1)
	time.Sleep(s.delay)
	return []byte("keys"), nil
}

func (*countingSource) parse([]byte) (jwt.Keyfunc, error) { return noKeys.find, nil }

func startWatcher(t *testing.T, source keySource, pace pace) *keyWatcher {
	f := newKeyWatcher(source, pace, quiet)
	go f.run(t.Context())
	t.Cleanup(func() { <-f.stopped })
	return f
}

func TestCallersCannotOutrunThePace(t *testing.T) {
	for name, tt := range map[string]struct {
		pace pace
		most int64
	}{"ring": {ringPace, 102}, "jwks": {jwksPace, 2}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := new(countingSource)
				f := startWatcher(t, source, tt.pace)
				var wg sync.WaitGroup
				for range 20 {
					wg.Go(func() {
						for start := time.Now(); time.Since(start) < time.Second; time.Sleep(time.Millisecond) {
							if err := f.refresh(t.Context()); err != nil {
								t.Error(err)
							}
						}
					})
				}
				wg.Wait()
				if n := source.reads.Load(); n > tt.most {
					t.Errorf("%d reads in a second, want at most %d", n, tt.most)
				}
			})
		})
	}
}

func TestUnchangedKeysKeepVerdicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWatcher(t, new(countingSource), ringPace)
		synctest.Wait()
		before := f.keys.Load()
		time.Sleep(time.Minute)
		if f.keys.Load() != before {
			t.Error("reading the same keys made a new set")
		}
	})
}

func TestRefreshHonoursItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startWatcher(t, &countingSource{delay: jwksTimeout}, jwksPace)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.refresh(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("refresh: %v", err)
		}
	})
}

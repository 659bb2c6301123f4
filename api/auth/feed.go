package auth

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gaojian/gaojian/internal/retry"
)

// keySource is where an issuer keeps its keys: the ring's file or a JWKS URL.
type keySource interface {
	read(context.Context) ([]byte, error)
	// parse returns a function that fails with ErrUnknownKey if data lacks a token's key.
	parse(data []byte) (jwt.Keyfunc, error)
}

// pace says how often a source is read.
type pace struct {
	poll    time.Duration // between routine reads
	retry   time.Duration // after a read that failed
	rest    time.Duration // at least, between any two reads; callers wait it out
	coolOff time.Duration // between reads that callers ask for; callers do not wait
	grace   time.Duration // how long keys are trusted while reads fail
}

var (
	ringPace = pace{poll: time.Second, retry: time.Second, rest: 10 * time.Millisecond, grace: 3 * time.Second}
	jwksPace = pace{poll: 5 * time.Minute, retry: 5 * time.Second, coolOff: 5 * time.Second, grace: 24 * time.Hour}
)

// keySet is one version of a source's keys. It is replaced only when they
// change, so its address tells whether a cached verdict still stands.
type keySet struct {
	data []byte
	find jwt.Keyfunc
}

var noKeys = &keySet{find: func(*jwt.Token) (any, error) { return nil, ErrUnknownKey }}

// feed keeps a source's keys in memory. Only its own goroutine reads the
// source, so no number of callers can read it faster than its pace.
type feed struct {
	source keySource
	pace   pace
	outage retry.Outage

	keys    atomic.Pointer[keySet]
	failing atomic.Bool   // whether the last read failed
	readAt  time.Time     // of the last good read
	wake    chan struct{} // asks for a read
	stopped chan struct{}

	mu      sync.Mutex
	next    chan struct{} // closed after the next read to start
	asked   chan struct{} // closed after the read that a caller last asked for
	askedAt time.Time
}

func newFeed(source keySource, pace pace, log *slog.Logger) *feed {
	f := &feed{
		source: source, pace: pace,
		outage: retry.Outage{Log: log, Level: slog.LevelError, Began: "cannot read token keys", Ended: "token keys can be read again"},
		wake:   make(chan struct{}, 1), stopped: make(chan struct{}), next: make(chan struct{}),
	}
	f.keys.Store(noKeys)
	return f
}

// run reads the source, at once and then at its pace, until ctx ends.
func (f *feed) run(ctx context.Context) {
	defer close(f.stopped)
	for {
		f.mu.Lock()
		done := f.next
		f.next = make(chan struct{})
		select {
		case <-f.wake: // this read answers it
		default:
		}
		f.mu.Unlock()

		err := f.load(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := f.record(ctx, err)
		close(done)

		if retry.Sleep(ctx, f.pace.rest) != nil {
			return
		}
		select {
		case <-time.After(wait):
		case <-f.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (f *feed) load(ctx context.Context) error {
	data, err := f.source.read(ctx)
	if err != nil {
		return err
	}
	if old := f.keys.Load(); old != noKeys && bytes.Equal(old.data, data) {
		return nil
	}
	find, err := f.source.parse(data)
	if err != nil {
		return err
	}
	f.keys.Store(&keySet{data: data, find: find})
	return nil
}

// record notes how a read went, and returns the time until the next is due.
func (f *feed) record(ctx context.Context, err error) time.Duration {
	f.failing.Store(err != nil)
	f.outage.Note(ctx, err)
	if err == nil {
		f.readAt = time.Now()
		return f.pace.poll
	}
	// A source that cannot be read may be hiding a retirement.
	if time.Since(f.readAt) > f.pace.grace {
		f.keys.Store(noKeys)
	}
	return f.pace.retry
}

// refresh waits for a read that starts after the call. During the cool-off it
// waits only for the read last asked for, which may be over already.
func (f *feed) refresh(ctx context.Context) error {
	f.mu.Lock()
	if time.Since(f.askedAt) >= f.pace.coolOff {
		f.asked, f.askedAt = f.next, time.Now()
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
	done := f.asked
	f.mu.Unlock()

	select {
	case <-done:
		if f.failing.Load() {
			return ErrKeysUnavailable
		}
		return nil
	case <-f.stopped:
		return ErrKeysUnavailable
	case <-ctx.Done():
		return ErrKeysUnavailable.Because(ctx.Err())
	}
}

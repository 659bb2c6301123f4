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
// change, so its address tells whether a cached token still stands.
type keySet struct {
	data []byte
	find jwt.Keyfunc
}

var noKeys = &keySet{find: func(*jwt.Token) (any, error) { return nil, ErrUnknownKey }}

// keyWatcher keeps a source's keys in memory. Only its own goroutine reads the
// source, so no number of callers can read it faster than its pace.
type keyWatcher struct {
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

func newKeyWatcher(source keySource, pace pace, log *slog.Logger) *keyWatcher {
	w := &keyWatcher{
		source: source, pace: pace,
		outage: retry.Outage{Log: log, Level: slog.LevelError, Began: "cannot read token keys", Ended: "token keys can be read again"},
		wake:   make(chan struct{}, 1), stopped: make(chan struct{}), next: make(chan struct{}),
	}
	w.keys.Store(noKeys)
	return w
}

// run reads the source, at once and then at its pace, until ctx ends.
func (w *keyWatcher) run(ctx context.Context) {
	defer close(w.stopped)
	for {
		w.mu.Lock()
		done := w.next
		w.next = make(chan struct{})
		select {
		case <-w.wake: // this read answers it
		default:
		}
		w.mu.Unlock()

		err := w.load(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := w.record(ctx, err)
		close(done)

		if retry.Sleep(ctx, w.pace.rest) != nil {
			return
		}
		select {
		case <-time.After(wait):
		case <-w.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (w *keyWatcher) load(ctx context.Context) error {
	data, err := w.source.read(ctx)
	if err != nil {
		return err
	}
	if old := w.keys.Load(); old != noKeys && bytes.Equal(old.data, data) {
		return nil
	}
	find, err := w.source.parse(data)
	if err != nil {
		return err
	}
	w.keys.Store(&keySet{data: data, find: find})
	return nil
}

// record notes how a read went, and returns the time until the next is due.
func (w *keyWatcher) record(ctx context.Context, err error) time.Duration {
	w.failing.Store(err != nil)
	w.outage.Note(ctx, err)
	if err == nil {
		w.readAt = time.Now()
		return w.pace.poll
	}
	// A source that cannot be read may be hiding a retirement.
	if time.Since(w.readAt) > w.pace.grace {
		w.keys.Store(noKeys)
	}
	return w.pace.retry
}

// refresh waits for a read that starts after the call. During the cool-off it
// waits only for the read last asked for, which may be over already.
func (w *keyWatcher) refresh(ctx context.Context) error {
	w.mu.Lock()
	if time.Since(w.askedAt) >= w.pace.coolOff {
		w.asked, w.askedAt = w.next, time.Now()
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	done := w.asked
	w.mu.Unlock()

	select {
	case <-done:
		if w.failing.Load() {
			return ErrKeysUnavailable
		}
		return nil
	case <-w.stopped:
		return ErrKeysUnavailable
	case <-ctx.Done():
		return ErrKeysUnavailable.Because(ctx.Err())
	}
}

// Package replymem bounds the memory that replies take: each page by itself, and their sum.
//
// The API gives every request a Loan, and repays it once the client has
// taken the reply or has been cut off. Code that is about to load much says so
// with Reserve or Await, in stored bytes. Small replies are not counted, so they
// cost next to nothing and never wait. In a context without a Loan, all is granted.
package replymem

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	// Page is the most bytes in a page of several items. A larger item has a page to itself.
	Page = 1 << 20
	// Small is the most bytes in a reply that is not counted.
	Small = 16 << 10
	// copies is about how often a reply's bytes are in memory while it is read, decoded and encoded.
	copies = 4

	patience = 10 * time.Second
	poll     = 10 * time.Millisecond
)

var errOverloaded = &fault.Error{
	Code: fault.Unavailable, Reason: "OVERLOADED", RetryAfter: time.Second,
	Message: "too many large replies are under way; try again shortly",
}

// shortageError is errOverloaded for a caller who has not waited yet.
type shortageError struct{ bytes int }

func (shortageError) Error() string { return errOverloaded.Error() }
func (shortageError) Unwrap() error { return errOverloaded }

// Fit returns how many of the first items make a page, and their bytes. That is at least one, if there is one.
func Fit[Item any](items []Item, size func(Item) int) (count, bytes int) {
	for _, item := range items {
		more := size(item)
		if count > 0 && bytes+more > Page {
			break
		}
		count, bytes = count+1, bytes+more
	}
	return count, bytes
}

// Reserve makes room for a reply of that many bytes in all, or fails at once. It suits a
// caller that holds a lock or some of the data, and so must let go before Retry waits.
func Reserve(ctx context.Context, bytes int) error {
	if bytes <= Small || LoanOf(ctx).grow(bytes, false) {
		return nil
	}
	return shortageError{bytes}
}

// Await is Reserve for a caller that holds nothing yet. It waits for room for a few seconds.
func Await(ctx context.Context, bytes int) error {
	return Retry(ctx, func() error { return Reserve(ctx, bytes) })
}

// Retry runs load, and again if it failed in Reserve and the room was had within a few seconds.
// While it waits it gives back what load had reserved, or loads that all need a little more would wait for each other.
func Retry(ctx context.Context, load func() error) error {
	var giveUp time.Time
	loan := LoanOf(ctx)
	before := loan.Size()
	for {
		err := load()
		shortage, short := errors.AsType[shortageError](err)
		if !short {
			return err
		}
		loan.Shrink(before)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(patience)
		}
		if err := waitUntil(ctx, giveUp, func() bool { return Reserve(ctx, shortage.bytes) == nil }); err != nil {
			return err
		}
	}
}

// Overdraw counts a reply that cannot be refused any more, because its change is stored.
func Overdraw(ctx context.Context, bytes int) {
	if bytes > Small {
		LoanOf(ctx).grow(bytes, true)
	}
}

// AwaitTurn holds back a call that may overdraw, while its caller has more than their share of a budget that is running out.
func AwaitTurn(ctx context.Context) error {
	loan := LoanOf(ctx)
	if loan.hasTurn() {
		return nil
	}
	return waitUntil(ctx, time.Now().Add(patience), loan.hasTurn)
}

func waitUntil(ctx context.Context, giveUp time.Time, done func() bool) error {
	waits := retry.Backoff(poll, 10*poll)
	for time.Now().Before(giveUp) {
		if err := retry.Sleep(ctx, waits.NextBackOff()); err != nil {
			return err
		}
		if done() {
			return nil
		}
	}
	return errOverloaded
}

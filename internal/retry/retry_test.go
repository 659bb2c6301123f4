package retry_test

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gaojian/gaojian/internal/retry"
)

var errDown, errWrong = errors.New("down"), errors.New("wrong")

func TestDo(t *testing.T) {
	policy := retry.Policy{First: time.Second, Longest: time.Second, Patience: time.Minute}
	for name, c := range map[string]struct {
		outcomes    []error // the last one repeats
		deadline    time.Duration
		want        error
		least, most time.Duration
	}{
		"succeeds in the end":        {[]error{retry.Again(errDown), retry.Again(nil)}, time.Hour, nil, time.Second / 2, 2 * time.Second},
		"stops at an unmarked error": {[]error{errWrong, nil}, time.Hour, errWrong, 0, 0},
		"runs out of patience":       {[]error{retry.Again(errDown)}, time.Hour, errDown, 58 * time.Second, time.Minute},
		"waits as long as is asked":  {[]error{retry.After(9*time.Second, errDown), nil}, time.Hour, nil, 9 * time.Second, 9 * time.Second},
		"ends with its context":      {[]error{retry.Again(errDown)}, 5 * time.Second, context.DeadlineExceeded, 5 * time.Second, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				began, tries := time.Now(), 0
				err := policy.Do(ctx, func() error {
					tries++
					return c.outcomes[min(tries, len(c.outcomes))-1]
				})
				if took := time.Since(began); !errors.Is(err, c.want) || took < c.least || took > c.most {
					t.Errorf("got %v after %s, want %v after %s to %s", err, took, c.want, c.least, c.most)
				}
			})
		})
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	waits := retry.Backoff(3, 20)
	for _, want := range []time.Duration{3, 6, 12, 20, 20} {
		if got := waits.NextBackOff(); got != want {
			t.Fatalf("waited %d, want %d", got, want)
		}
	}
}

func TestAnOutageIsLoggedAtEachEnd(t *testing.T) {
	var log strings.Builder
	outage := retry.Outage{Log: slog.New(slog.NewTextHandler(&log, nil)), Level: slog.LevelWarn, Began: "began", Ended: "ended"}
	for _, err := range []error{nil, errDown, errWrong, nil, nil} {
		outage.Note(t.Context(), err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	outage.Note(stopped, stopped.Err())

	got := regexp.MustCompile(`level=.*`).FindAllString(log.String(), -1)
	if want := []string{"level=WARN msg=began error=down", "level=INFO msg=ended"}; !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}

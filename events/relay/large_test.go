package relay_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/app"
	"github.com/gaojian/gaojian/internal/app/apptest"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTheTopicGoesOnWhileALongHistoryIsErased(t *testing.T) {
	t.Parallel()
	const edits = 300
	store, dir := testenv.SQLite(t), t.TempDir()
	serve := func() *apptest.Server {
		return apptest.Start(t, store, oneShard, func(c *app.Config) { c.DataDir, c.CreatorRate = dir, 0 })
	}
	s := serve()
	id := submit(t, s.Client, "to-be-forgotten")
	largest(t, s.Client) // The more that shares their file, the longer each message takes to erase.
	for i := range edits {
		retitle(t, s.Client, id, fmt.Sprint("to-be-forgotten ", i))
	}
	held := func() (left int, announced bool) {
		for e, err := range s.Relay.Held(t.Context(), production, 0, 0) {
			if err != nil {
				return -1, false
			}
			if e.Type == topicv1.TypePurged {
				announced = true
			} else if e.Subject == id {
				left++
			}
		}
		return left, announced
	}
	awaitLeft := func(want int) {
		testenv.Eventually(t, func() error {
			if left, _ := held(); left != want {
				return fmt.Errorf("the broker has %d of the archive's events, want %d", left, want)
			}
			return nil
		})
	}
	awaitLeft(1 + edits)

	purge(t, s.Client, id)
	testenv.Eventually(t, func() error {
		left, announced := held()
		if !announced {
			return errors.New("the purge is not announced")
		}
		if left == 0 {
			t.Error("the topic waited until all was erased")
		}
		return nil
	})
	s.Stop()
	s = serve()
	awaitLeft(0)
}

// It is not parallel, since it counts the process's allocations.
func TestAPageReadsLittleMoreThanItHolds(t *testing.T) {
	s := apptest.Start(t, testenv.SQLite(t), oneShard, func(c *app.Config) { c.Roles = []app.Role{app.Writer} })
	submit(t, s.Client, "small")
	id, _ := largest(t, s.Client)
	for i := range 24 {
		retitle(t, s.Client, id, strings.Repeat("x", i+1))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	page, err := feed.Read(t.Context(), s.Store.Shards()[0], production, feed.Place{}, 1000)
	runtime.ReadMemStats(&after)
	testenv.OK(t, err)
	testenv.Equal(t, "the events", len(page.Events), 3)
	if mib := (after.TotalAlloc - before.TotalAlloc) >> 20; mib > 20 {
		t.Errorf("a page with one large archive took %d MiB", mib)
	}
}

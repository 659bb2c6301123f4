package feed_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/follow"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

const public = topicv1.PublicTopic

// world is a store with a running feed. Its tests run on synctest's clock, so the counts of statements are exact.
type world struct {
	t     *testing.T
	url   sqldb.URL
	store *dbproxy.Store
	feed  *feed.Feed

	statements atomic.Int64 // that read a shard
}

func inWorld(t *testing.T, shards int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, url: testenv.SQLite(t)}
		w.store = dbproxytest.OpenConfig(t, control.Config{URL: w.url, Shards: shards})
		synctest.Wait()
		testenv.OK(t, w.store.OnEach(func(shard *dbproxy.Shard) error {
			return shard.CheckDatabase(func(db *sqldb.DB) error {
				db.Watch(func(string, []any) { w.statements.Add(1) })
				return nil
			})
		}))
		w.feed = feed.New(w.store)
		pt.Run(t, func(ctx context.Context) error { return w.feed.Run(ctx, testenv.Logger(t)) })
		test(w)
	})
}

// other returns another instance of the store. Its commits wake nobody here, and its statements are not counted.
func (w *world) other() *dbproxy.Store {
	return dbproxytest.OpenConfig(w.t, control.Config{URL: w.url})
}

func (w *world) open(topic topicv1.Topic, cursor string) *feed.Reader {
	r, err := w.feed.Open(w.t.Context(), topic, cursor)
	testenv.OK(w.t, err)
	return &r
}

// drain reads until a page is empty.
func (w *world) drain(r *feed.Reader, limit int, wait time.Duration) (all []topicv1.Event) {
	for {
		events, err := w.feed.Next(w.t.Context(), r, limit, wait)
		if err != nil {
			w.t.Error(err)
		}
		if len(events) > limit {
			w.t.Errorf("a page has %d events, over the limit of %d", len(events), limit)
		}
		if len(events) == 0 {
			return all
		}
		all = append(all, events...)
	}
}

// keepWaiting has a reader wait on a topic until the test ends, so that the topic has windows.
func (w *world) keepWaiting(topic topicv1.Topic) {
	r := w.open(topic, feed.Now)
	pt.Run(w.t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			if _, err := w.feed.Next(ctx, r, 1000, time.Hour); err != nil {
				break
			}
		}
		return nil
	})
	time.Sleep(time.Second)
}

func ids(events []topicv1.Event) (all []string) {
	for _, event := range events {
		all = append(all, event.ID)
	}
	return all
}

func TestWaitingReadersShareOneReadOfEachShard(t *testing.T) {
	const writes, span = 100, 10 * time.Second
	type cost struct{ idle, busy int64 }
	measure := func(readers int) (c cost) {
		inWorld(t, 8, func(w *world) {
			writer := w.other()
			w.keepWaiting(public)
			var reading sync.WaitGroup
			for range readers {
				r := w.open(public, feed.Now)
				reading.Go(func() {
					if got := len(w.drain(r, 100, 2*span)); got != writes {
						t.Errorf("a reader got %d events, want %d", got, writes)
					}
				})
			}
			time.Sleep(time.Second)
			w.statements.Store(0)
			time.Sleep(span)
			c.idle = w.statements.Swap(0)
			for aid := range idgen.AID(writes) {
				pt.Import(w.t, writer, aid+1, aid+1, "title")
				time.Sleep(span / writes)
			}
			c.busy = w.statements.Load()
			reading.Wait()
		})
		t.Logf("%d readers of 8 shards cost %d statements in %s idle, and %d in as long with %d writes", readers, c.idle, span, c.busy, writes)
		return c
	}
	one, many := measure(1), measure(200)
	// Readers who come back at different moments can ask for a few more looks at the heads.
	if many.idle > one.idle*11/10 || many.busy > 2*one.busy {
		t.Errorf("200 readers cost %+v, and one costs %+v", many, one)
	}
}

func TestAWindowDoesNotOutlastAnotherInstancesPurge(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		other := w.other()
		w.keepWaiting(public)
		start := feed.FormatCursor(public, w.open(public, feed.Now).Cursor)
		pt.Import(w.t, other, 1, 1, "secret")
		next := func() string {
			events, err := w.feed.Next(w.t.Context(), w.open(public, start), 1, time.Second)
			testenv.OK(w.t, err)
			return fmt.Sprint(events[0].Data)
		}
		testenv.Equal(w.t, "the text is served before the purge", strings.Contains(next(), "secret"), true)
		pt.Do(w.t, other, 1, archive.Delete{}, archive.Purge{})
		testenv.Equal(w.t, "the text is served straight after the purge", strings.Contains(next(), "secret"), false)
	})
}

// Readers of any speed and page size get what a reader who does not share gets.
func TestSharingChangesNoReadersEvents(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		random := rand.New(rand.NewPCG(1, 2))
		writers := []*dbproxy.Store{w.store, w.other()}
		var reading sync.WaitGroup
		got := make([][]topicv1.Event, 12)
		for i := range got {
			r, limit, pause := w.open(public, ""), 1+random.IntN(6), time.Duration(random.IntN(300))*time.Millisecond
			reading.Go(func() {
				for {
					time.Sleep(pause)
					events, err := w.feed.Next(w.t.Context(), r, limit, time.Minute)
					if err != nil || len(events) == 0 || len(events) > limit {
						return
					}
					got[i] = append(got[i], events...)
				}
			})
		}
		for aid := idgen.AID(1); aid < 120; aid += 4 {
			writer := writers[random.IntN(2)]
			pt.Import(w.t, writer, aid, aid+idgen.AID(random.IntN(4)), "title")
			if random.IntN(3) == 0 {
				pt.Do(w.t, writer, aid, archive.Lock{})
				pt.OtherKind(w.t, writer, aid)
			}
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		}
		reading.Wait()
		byShard := func(events []topicv1.Event) string {
			slices.SortStableFunc(events, func(a, b topicv1.Event) int { return a.Partition - b.Partition })
			return fmt.Sprint(ids(events))
		}
		want := byShard(w.drain(w.open(public, ""), 1000, 0))
		for _, events := range got {
			testenv.Equal(w.t, "a waiting reader's events", byShard(events), want)
		}
	})
}

func TestCountsAreTheLatestOfPublicArchives(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		inWorld(t, 1, func(w *world) {
			w.keepWaiting(topicv1.CountsTopic)
			r := w.open(topicv1.CountsTopic, feed.Now)
			count := func(aid, views int64) {
				pt.Load(w.t, w.store, &apiv1.ImportRow{Aid: aid, Mid: pt.MID, Title: "title", Counts: &apiv1.Counts{View: views}})
			}
			count(1, 5)
			count(2, 6)
			time.Sleep(100 * time.Millisecond)
			pt.Do(w.t, w.store, 2, archive.Lock{})
			count(3, 7)
			count(1, 8)
			views := map[int64]int64{}
			for _, event := range w.drain(r, 1, wait) {
				counts := event.Data.(*topicv1.Counts)
				views[counts.GetAid()] = counts.GetView()
			}
			testenv.Equal(w.t, "views by aid", fmt.Sprint(views), "map[1:8 3:7]")
		})
	}
}

func TestACursorFromBeforeALossIsRefused(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		pt.Import(w.t, w.store, 1, 3, "title")
		w.keepWaiting(public)
		forged := w.open(public, feed.Now)
		forged.Cursor[0].Check++
		_, err := w.feed.Next(w.t.Context(), forged, 10, time.Second)
		testenv.Is(w.t, err, follow.ErrHistoryLost)

		r := w.open(public, feed.Now)
		testenv.OK(w.t, w.other().Shards()[0].ReportLoss(w.t.Context(), 0))
		for _, wait := range []time.Duration{time.Second, 0} {
			_, err = w.feed.Next(w.t.Context(), r, 10, wait)
			testenv.Is(w.t, err, follow.ErrNewEra)
		}
	})
}

func TestAShardThatFailsIsAnErrorOnlyOnceTheOthersHaveNoNews(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		w.keepWaiting(public)
		r := w.open(public, "")
		pt.Import(w.t, w.store, 1, 10, "title")
		pt.Exec(w.t, w.url.Sibling("shard_0"), "UPDATE head SET min_version = 99")
		events, err := w.feed.Next(w.t.Context(), r, 100, time.Second)
		testenv.OK(w.t, err)
		testenv.Equal(w.t, "some event is the failing shard's", slices.ContainsFunc(events, func(e topicv1.Event) bool { return e.Partition == 0 }), false)
		_, err = w.feed.Next(w.t.Context(), r, 100, time.Second)
		testenv.Is(w.t, err, dbproxy.ErrProgramTooOld)
	})
}

func TestAShardThatNeedsANewerProgramIsReportedBeforeOtherFailures(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		r := w.open(public, "")
		pt.Exec(w.t, w.url.Sibling("shard_0"), "UPDATE head SET min_version = 99")
		pt.Exec(w.t, w.url.Sibling("shard_1"), "DROP TABLE log")
		_, err := w.feed.Next(w.t.Context(), r, 100, 0)
		testenv.Is(w.t, err, dbproxy.ErrProgramTooOld)
	})
}

func TestASnapshotAndItsCursorMissNothing(t *testing.T) {
	inWorld(t, 2, func(w *world) {
		pt.Import(w.t, w.store, 1, 9, "title")
		pt.Do(w.t, w.store, 4, archive.Lock{})
		var (
			page     feed.SnapshotPage
			subjects []string
		)
		for page.Cursor == "" {
			var err error
			page, err = w.feed.Snapshot(w.t.Context(), page.Token, 3)
			testenv.OK(w.t, err)
			for _, event := range page.Events {
				subjects = append(subjects, event.Subject)
			}
			if len(subjects) == 3 {
				pt.Import(w.t, w.store, 2, 2, "changed")
			}
		}
		slices.Sort(subjects)
		testenv.Equal(w.t, "the snapshot", fmt.Sprint(subjects), "[1 2 3 5 6 7 8 9]")
		later := w.drain(w.open(public, page.Cursor), 10, 0)
		testenv.Equal(w.t, "what changed during the scan", len(later) == 1 && later[0].Subject == "2", true)

		original, err := w.feed.Original(w.t.Context(), public, later[0].ID)
		testenv.OK(w.t, err)
		testenv.Equal(w.t, "the event that an id names", proto.Equal(original.Data, later[0].Data), true)
		pt.Do(w.t, w.store, 2, archive.Delete{}, archive.Purge{})
		_, err = w.feed.Original(w.t.Context(), public, later[0].ID)
		testenv.Is(w.t, err, feed.ErrNoEvent)
	})
}

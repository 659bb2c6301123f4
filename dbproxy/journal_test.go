package dbproxy_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// ledger journals interactions on a shard, and knows what its totals should come to.
type ledger struct {
	shard  *dbproxy.Shard
	random *rand.Rand
	want   map[idgen.AID]events.Counts
}

const ledgerArchives = 60

func soleShard(t *testing.T, u sqldb.URL, servers ...sqldb.URL) *dbproxy.Shard {
	t.Helper()
	return dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1, Servers: servers}).Shards()[0]
}

func newLedger(t *testing.T, u sqldb.URL, servers ...sqldb.URL) *ledger {
	t.Helper()
	l := &ledger{shard: soleShard(t, u, servers...), random: rand.New(rand.NewPCG(3, 4)), want: map[idgen.AID]events.Counts{}}
	var writes []dbproxy.Write
	for aid := range idgen.AID(ledgerArchives) {
		writes = append(writes, bump(aid+1))
	}
	l.write(t, writes...)
	return l
}

func (l *ledger) write(t *testing.T, writes ...dbproxy.Write) {
	t.Helper()
	for _, outcome := range l.shard.Write(t.Context(), writes...) {
		testenv.OK(t, outcome.Err)
	}
}

func storing(aid idgen.AID, change dbproxy.Change) dbproxy.Write {
	return dbproxy.Write{AID: aid, Decide: func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error) { return change, nil }}
}

// fill journals entries that each touch every archive, and one aid that names none.
func (l *ledger) fill(t *testing.T, entries int) {
	t.Helper()
	var writes []dbproxy.Write
	for range entries {
		entry := dbproxy.Delta{AID: 1000, Amount: 1}.AppendTo(nil)
		for _, i := range l.random.Perm(ledgerArchives) {
			d := dbproxy.Delta{AID: idgen.AID(i + 1), Counter: events.Counter(l.random.IntN(7)), Amount: l.random.Int64N(1000) - 400}
			counts := l.want[d.AID]
			counts[d.Counter] += d.Amount
			l.want[d.AID], entry = counts, d.AppendTo(entry)
		}
		writes = append(writes, storing(0, dbproxy.Change{Journal: entry}))
	}
	l.write(t, writes...)
}

func (l *ledger) backlog(t *testing.T) int64 {
	t.Helper()
	entries, err := l.shard.Backlog(t.Context())
	testenv.OK(t, err)
	return entries
}

func (l *ledger) check(t *testing.T) {
	t.Helper()
	records, _, err := l.shard.Scan(t.Context(), 0, 1000)
	testenv.OK(t, err)
	testenv.Equal(t, "archives", len(records), ledgerArchives)
	for _, r := range records {
		testenv.Equal(t, "totals of "+r.AID.String(), r.Totals.Counts, l.want[r.AID])
	}
	testenv.Equal(t, "backlog", l.backlog(t), 0)
}

func TestMergeChangesEachArchiveOncePerWindow(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		l, other := newLedger(t, u), soleShard(t, u)
		l.fill(t, 30)
		merged, err := l.shard.MergeInSmallSteps(t.Context(), time.Hour)
		testenv.OK(t, err)
		testenv.Equal(t, "merged", merged, dbproxy.Merged{Archives: ledgerArchives, Interactions: 30 * ledgerArchives, Unknown: 30, Next: time.Hour})
		l.check(t)

		l.fill(t, 2)
		early, err := other.Merge(t.Context(), time.Hour)
		testenv.OK(t, err)
		testenv.Equal(t, "archives changed by another instance in the same window", early.Archives, 0)
		testenv.Equal(t, "told to wait out the window", early.Next > 0 && early.Next <= time.Hour, true)
		testenv.Equal(t, "backlog", l.backlog(t), 2)

		_, err = other.Merge(t.Context(), 0)
		testenv.OK(t, err)
		l.check(t)
	})
}

func TestMergeOnVitess(t *testing.T) {
	l := newLedger(t, testenv.MySQL(t), testenv.Vitess(t))
	l.fill(t, 10)
	_, err := l.shard.MergeInSmallSteps(t.Context(), 0)
	testenv.OK(t, err)
	l.check(t)
}

func TestMergeIsExactWhenRacedAndCutOff(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		l := newLedger(t, u)
		racing, stop := context.WithCancel(t.Context())
		var racers sync.WaitGroup
		defer racers.Wait()
		defer stop()
		for _, shard := range []*dbproxy.Shard{l.shard, soleShard(t, u), soleShard(t, u)} {
			racers.Go(func() {
				for racing.Err() == nil {
					// The next commit, often the merge's own first step, cuts it off.
					ctx, cut := context.WithCancel(racing)
					committed := shard.Committed()
					racers.Go(func() {
						select {
						case <-committed:
							cut()
						case <-ctx.Done():
						}
					})
					_, _ = shard.MergeInSmallSteps(ctx, 0)
					cut()
					time.Sleep(time.Millisecond)
				}
			})
		}
		for range 10 {
			l.fill(t, 3)
		}
		testenv.Eventually(t, func() error {
			if l.backlog(t) > 0 {
				return context.DeadlineExceeded
			}
			return nil
		})
		l.check(t)
	})
}

func TestMergeSurvivesLostCommitReplies(t *testing.T) {
	t.Parallel()
	u, proxy := testenv.ProxiedMySQL(t)
	l := newLedger(t, u)
	l.fill(t, 10)
	for tries := 0; l.backlog(t) > 0 && tries < 100; tries++ {
		proxy.LoseNextCommit()
		_, err := l.shard.MergeInSmallSteps(t.Context(), time.Hour)
		testenv.OK(t, err)
	}
	testenv.Equal(t, "every step lost its reply", proxy.LostCommits() > ledgerArchives/5, true)
	l.check(t)
}

func TestMergeAddsToImportedTotalsWithoutWrapping(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	like := dbproxy.Delta{AID: 1, Counter: events.Like, Amount: -3}.AppendTo(nil)
	l.write(t,
		storing(1, dbproxy.Change{ImportedCounts: &events.Counts{math.MaxInt64 - 1, 10}}),
		storing(0, dbproxy.Change{Journal: dbproxy.Delta{AID: 1, Amount: 5}.AppendTo(like)}))
	_, err := l.shard.Merge(t.Context(), 0)
	testenv.OK(t, err)
	record, _, err := l.shard.Record(t.Context(), 1)
	testenv.OK(t, err)
	testenv.Equal(t, "counts", record.Totals.Counts, events.Counts{math.MaxInt64, 7})
	testenv.Equal(t, "still as imported", record.Totals.Imported, false)
}

func TestMergeStopsAtADamagedEntry(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	l.write(t, storing(0, dbproxy.Change{Journal: []byte{0xff}}))
	_, err := l.shard.Merge(t.Context(), 0)
	testenv.Equal(t, "failed", err != nil, true)
	testenv.Equal(t, "backlog", l.backlog(t), 1)
}

func TestFollowersAreWokenByTotalsAndNotByTheJournal(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	committed := l.shard.Committed()
	l.fill(t, 1)
	testenv.Equal(t, "woken by the journal", l.shard.Committed() != committed, false)
	_, err := l.shard.Merge(t.Context(), 0)
	testenv.OK(t, err)
	testenv.Equal(t, "woken by the merge", l.shard.Committed() != committed, true)
}

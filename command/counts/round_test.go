package counts

import (
	"context"
	"math"
	"math/rand/v2"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// ledger journals interactions on a shard, and knows what its totals should come to.
type ledger struct {
	shard  *dbproxy.Shard
	random *rand.Rand
	want   map[idgen.AID]dbproxy.Sums
}

const ledgerArchives = 60

// smallSteps make a few dozen archives take many passes and transactions.
var smallSteps = mergeLimits{sums: 16, totals: 5, entries: 7}

func soleShard(t *testing.T, u sqldb.URL, servers ...sqldb.URL) *dbproxy.Shard {
	t.Helper()
	return dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1, Servers: servers}).Shards()[0]
}

func newLedger(t *testing.T, u sqldb.URL, servers ...sqldb.URL) *ledger {
	t.Helper()
	l := &ledger{shard: soleShard(t, u, servers...), random: rand.New(rand.NewPCG(3, 4)), want: map[idgen.AID]dbproxy.Sums{}}
	var writes []dbproxy.Write
	for aid := range idgen.AID(ledgerArchives) {
		writes = append(writes, dbproxytest.Bump(archive.Kind.Stream(aid+1)))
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

func changing(aid idgen.AID, change dbproxy.Change) dbproxy.Write {
	return dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) { return change, nil }}
}

// fill journals entries that each touch every archive, and one aid that names none.
func (l *ledger) fill(t *testing.T, entries int) {
	t.Helper()
	var writes []dbproxy.Write
	for range entries {
		entry := delta{AID: 1000, Amount: 1}.appendTo(nil)
		for _, i := range l.random.Perm(ledgerArchives) {
			d := delta{AID: idgen.AID(i + 1), Counter: archive.Counter(l.random.IntN(7)), Amount: l.random.Int64N(1000) - 400}
			counts := l.want[d.AID]
			counts[d.Counter] += d.Amount
			l.want[d.AID], entry = counts, d.appendTo(entry)
		}
		writes = append(writes, changing(0, dbproxy.Change{Journal: entry}))
	}
	l.write(t, writes...)
}

func (l *ledger) backlog(t *testing.T) int64 {
	t.Helper()
	entries, err := Backlog(t.Context(), l.shard)
	testenv.OK(t, err)
	return entries
}

func (l *ledger) check(t *testing.T) {
	t.Helper()
	page, err := command.Archives(l.shard).PageAfter(t.Context(), 0, 1000)
	testenv.OK(t, err)
	testenv.Equal(t, "archives", len(page.Records), ledgerArchives)
	for _, r := range page.Records {
		testenv.Equal(t, "totals of "+r.ID.String(), r.Totals.Counts, l.want[r.ID])
	}
	testenv.Equal(t, "backlog", l.backlog(t), 0)
}

func TestMergeChangesEachArchiveOncePerWindow(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		l, other := newLedger(t, u), soleShard(t, u)
		l.fill(t, 30)
		merged, err := mergeWithin(t.Context(), l.shard, time.Hour, smallSteps)
		testenv.OK(t, err)
		testenv.Equal(t, "merged", merged, Merged{Archives: ledgerArchives, Interactions: 30 * ledgerArchives, Unknown: 30, Next: time.Hour})
		l.check(t)

		l.fill(t, 2)
		early, err := MergeShard(t.Context(), other, time.Hour)
		testenv.OK(t, err)
		testenv.Equal(t, "archives changed by another instance in the same window", early.Archives, 0)
		testenv.Equal(t, "told to wait out the window", early.Next > 0 && early.Next <= time.Hour, true)
		testenv.Equal(t, "backlog", l.backlog(t), 2)

		_, err = MergeShard(t.Context(), other, 0)
		testenv.OK(t, err)
		l.check(t)
	})
}

func TestMergeOnVitess(t *testing.T) {
	l := newLedger(t, testenv.MySQL(t), ddltest.Vitess(t))
	l.fill(t, 10)
	_, err := mergeWithin(t.Context(), l.shard, 0, smallSteps)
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
					_, _ = mergeWithin(ctx, shard, 0, smallSteps)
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
		_, err := mergeWithin(t.Context(), l.shard, time.Hour, smallSteps)
		testenv.OK(t, err)
	}
	testenv.Equal(t, "every step lost its reply", proxy.LostCommits() > ledgerArchives/5, true)
	l.check(t)
}

func TestMergeAddsToImportedTotalsWithoutWrapping(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	like := delta{AID: 1, Counter: archive.Like, Amount: -3}.appendTo(nil)
	l.write(t,
		changing(1, dbproxy.Change{ImportedTotals: &dbproxy.Sums{math.MaxInt64 - 1, 10}}),
		changing(0, dbproxy.Change{Journal: delta{AID: 1, Amount: 5}.appendTo(like)}))
	_, err := MergeShard(t.Context(), l.shard, 0)
	testenv.OK(t, err)
	record, _, err := command.Archives(l.shard).Record(t.Context(), 1)
	testenv.OK(t, err)
	testenv.Equal(t, "counts", record.Totals.Counts, dbproxy.Sums{math.MaxInt64, 7})
	testenv.Equal(t, "still as imported", record.Totals.Imported, false)
}

func TestMergeStopsAtADamagedEntry(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	l.write(t, changing(0, dbproxy.Change{Journal: []byte{0xff}}))
	_, err := MergeShard(t.Context(), l.shard, 0)
	testenv.Equal(t, "failed", err != nil, true)
	testenv.Equal(t, "backlog", l.backlog(t), 1)
}

func TestFollowersAreWokenByTotalsAndNotByTheJournal(t *testing.T) {
	l := newLedger(t, testenv.SQLite(t))
	committed := l.shard.Committed()
	l.fill(t, 1)
	testenv.Equal(t, "woken by the journal", l.shard.Committed() != committed, false)
	_, err := MergeShard(t.Context(), l.shard, 0)
	testenv.OK(t, err)
	testenv.Equal(t, "woken by the merge", l.shard.Committed() != committed, true)
}

// The statements are those that a merge really sends, so a new one is checked too.
func TestNoCostOfAMergeGrowsWithTheShard(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		const page = 10
		l := &ledger{shard: soleShard(t, u)}
		var writes []dbproxy.Write
		for i := range idgen.AID(testenv.ManyRows) {
			w := dbproxytest.Bump(archive.Kind.Stream(i + 1))
			bump := w.MakeChange
			w.MakeChange = func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
				change, err := bump(now, stored)
				change.ImportedTotals, change.Journal = &dbproxy.Sums{1}, delta{AID: 1 + i%3, Amount: 1}.appendTo(delta{AID: idgen.MaxAID, Amount: 1}.appendTo(nil))
				return change, err
			}
			writes = append(writes, w)
		}
		l.write(t, writes...)
		narrow := regexp.MustCompile(`(head|merges) WHERE shard = \?$|^UPDATE head|MAX\(seq\) FROM \w+ WHERE shard = \?$`)
		testenv.OK(t, l.shard.CheckDatabase(func(db *sqldb.DB) error {
			testenv.SteadyCosts(t, db, narrow, func() {
				// A round over the first few entries leaves the journal long for the checks.
				m := &merge{shard: l.shard, limits: mergeLimits{sums: page, totals: page, entries: page}, round: round{through: 3 * page}}
				for m.round.through != 0 {
					testenv.OK(t, m.pass(t.Context()))
				}
				_, err := MergeShard(t.Context(), l.shard, time.Hour)
				testenv.OK(t, err)
			})
			return nil
		}))
	})
}

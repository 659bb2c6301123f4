package migrations

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/job"
	"github.com/gaojian/gaojian/internal/testenv"
)

// queuesAt is an archive's rows after so many writes: enough to straddle pages, and at times none.
func queuesAt(writes int) (queues []flow.Queue) {
	for i := range writes * 7 % 31 {
		queues = append(queues, flow.Queue{Step: fmt.Sprintf("step%02d", i), Status: flow.Waiting, Since: events.Time(writes), Tasks: 1})
	}
	return queues
}

// Queues lose rows, and a merge spreads one change over journal, totals and merges.
func TestQueuesAndMergesSurviveAMoveAndItsRollback(t *testing.T) {
	t.Parallel()
	a := open(t, testenv.SQLite(t))
	a.serve()
	rounds := 0
	round := func(ctx context.Context) {
		rounds++
		writes := make([]dbproxy.Write, archives)
		for i := range writes {
			aid := idgen.AID(i + 1)
			writes[i] = dbproxy.Write{AID: aid, Decide: func(h dbproxy.Head, _ dbproxy.Record) (dbproxy.Change, error) {
				return dbproxy.Change{
					Entries:  []events.Entry{{Position: h.Position + 1, Kind: events.KindStep, AID: aid, Version: events.Version(rounds), Payload: []byte{}}},
					Snapshot: dbproxy.Snapshot{State: []byte{}, Run: fmt.Append(nil, rounds)},
					Queues:   dbproxy.Requeue{From: queuesAt(rounds - 1), To: queuesAt(rounds)},
					Journal:  dbproxy.Delta{AID: aid, Amount: 1}.AppendTo(nil),
				}, nil
			}}
		}
		for _, outcome := range a.shard.Write(ctx, writes...) {
			testenv.Equal(t, "a write", outcome.Err, nil)
		}
	}
	repeat := func(work func(context.Context)) (stop func()) {
		return background(t, func(ctx context.Context) error {
			for ctx.Err() == nil && !t.Failed() {
				work(context.WithoutCancel(ctx))
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		})
	}
	merge := func(ctx context.Context) {
		_, err := a.shard.Merge(ctx, 0)
		testenv.Equal(t, "a merge", err, nil)
	}
	round(t.Context())
	stopWriting, stopMerging := repeat(round), repeat(merge)
	a.start(testenv.SQLite(t), now)
	a.ends(job.Done)
	_, _, err := a.Rollback(t.Context(), 0, Options{})
	testenv.OK(t, err)
	a.ends(job.Done)
	stopWriting()
	stopMerging()
	merge(t.Context())

	records, _, err := a.shard.Scan(t.Context(), 0, archives+1)
	testenv.OK(t, err)
	testenv.Equal(t, "archives", len(records), archives)
	for _, r := range records {
		queues, err := a.shard.QueuesOf(t.Context(), []idgen.AID{r.AID})
		testenv.OK(t, err)
		testenv.Equal(t, "the last queues", slices.Equal(queues[r.AID], queuesAt(rounds)), true)
		testenv.Equal(t, "run", string(r.Run), fmt.Sprint(rounds))
		testenv.Equal(t, "views", int(r.Totals.Counts[0]), rounds)
	}
}

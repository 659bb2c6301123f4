package migrations

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

// queuesAt is an archive's rows after so many writes: enough to straddle pages, and at times none.
func queuesAt(writes int) (queues []eventlog.Queue) {
	for i := range writes * 7 % 31 {
		queues = append(queues, eventlog.Queue{Step: fmt.Sprintf("step%02d", i), Status: flow.InQueue(flow.Waiting), Since: eventlog.Time(writes), Tasks: 1})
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
			writes[i] = dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
				return dbproxy.Change{
					Entries:  []eventlog.Entry{{Position: h.Position + 1, Type: eventlog.TypeStep, Stream: archive.Kind.Stream(aid), Version: eventlog.Version(rounds), Payload: []byte{}}},
					Snapshot: eventlog.Snapshot{State: []byte{}, Run: fmt.Append(nil, rounds)},
					Queues:   dbproxy.Requeue{From: queuesAt(rounds - 1), To: queuesAt(rounds)},
					Journal:  binary.AppendVarint(binary.AppendUvarint(nil, uint64(aid)<<3), 1), // one view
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
		_, err := counts.MergeShard(ctx, a.shard, 0)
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

	records, err := dbproxytest.Records(t.Context(), archive.Kind.Kind, a.shard)
	testenv.OK(t, err)
	testenv.Equal(t, "archives", len(records), archives)
	for _, r := range records {
		queues, err := command.Archives(a.shard).QueuesOf(t.Context(), []idgen.AID{r.ID})
		testenv.OK(t, err)
		testenv.Equal(t, "the last queues", slices.Equal(queues[r.ID], queuesAt(rounds)), true)
		testenv.Equal(t, "run", string(r.Run), fmt.Sprint(rounds))
		testenv.Equal(t, "views", int(r.Totals.Counts[0]), rounds)
	}
}

package dbproxy

import (
	"regexp"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

const (
	planRows   = testenv.ManyRows
	planMiddle = planRows / 2
	planPage   = 10
)

// The statements are those that the shard really sends, so a new one on these paths is checked too.
func TestNoCostGrowsWithTheShard(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctl, err := control.Open(t.Context(), control.Config{URL: u, Shards: 1})
		testenv.OK(t, err)
		testenv.Close(t, ctl)
		store, err := Open(t.Context(), ctl, testenv.Logger(t), nil)
		testenv.OK(t, err)
		testenv.Close(t, store)
		shard := store.Shards()[0]

		writes := make([]Write, planRows)
		for i := range writes {
			writes[i] = planWrite(eventlog.StreamID(i+1), eventlog.TypeChange)
		}
		testenv.OK(t, shard.Write(t.Context(), writes...)[0].Err)

		narrow := regexp.MustCompile(`(head|mastery) WHERE shard = \?$|^UPDATE head|WHERE shard = \? ORDER BY seq LIMIT`)
		testenv.SteadyCosts(t, shard.conn.Load().db, narrow, func() { useEveryPath(t, shard) })
	})
}

// planWrite adds a row to every table.
func planWrite(id eventlog.StreamID, entryType eventlog.Type) Write {
	key := Hash{byte(id), byte(id >> 8), byte(entryType), 1}
	return Write{Stream: eventlog.Stream{ID: id}, Request: Request{Key: key}, MakeChange: func(head Moment, r Stored) (Change, error) {
		position := head.Position + 1
		change := Change{
			Entries:        []eventlog.Entry{{Position: position, Type: entryType, Stream: eventlog.Stream{ID: id}, Version: 1, Payload: []byte{}}},
			Texts:          eventlog.Texts{position: []byte("text")},
			Snapshot:       eventlog.Snapshot{State: []byte{1}, Refs: []eventlog.Position{position}, Due: eventlog.Time(id), Owner: idgen.MID(id % 4)},
			ImportedTotals: &Sums{1},
			Journal:        []byte{1},
		}
		if queues := []eventlog.Queue{{Step: "review", Status: 2, Since: eventlog.Time(id), Tasks: 1}}; r.Exists() {
			change.Queues.From = queues
		} else {
			change.Queues.To = queues
		}
		return change, nil
	}}
}

func useEveryPath(t *testing.T, shard *Shard) {
	t.Helper()
	ctx, some := t.Context(), []eventlog.StreamID{5, planMiddle, planRows}
	streams := StreamsOf(eventlog.Kind[eventlog.StreamID]{MaxID: planRows * 2}, shard)
	ok := func(results ...any) {
		t.Helper()
		err, _ := results[len(results)-1].(error)
		testenv.OK(t, err)
	}
	ok(shard.Write(ctx, planWrite(planMiddle, eventlog.TypeChange))[0].Err) // a retry
	ok(shard.Write(ctx, planWrite(planMiddle+1, eventlog.TypeStep), planWrite(planMiddle+2, eventlog.TypePurge))[0].Err)
	ok(shard.Write(ctx, planWrite(planRows+1, eventlog.TypeChange))[0].Err)
	ok(streams.Record(ctx, planMiddle))
	ok(streams.Records(ctx, some))
	ok(streams.Sizes(ctx, some))
	ok(shard.Read(ctx, func() []sqldb.Query { return []sqldb.Query{streams.SelectExisting(new([]eventlog.StreamID), some)} }))
	ok(streams.Repair(ctx, planMiddle, planMiddle, eventlog.Snapshot{State: []byte{1}}, nil))
	ok(shard.Purges(ctx, planMiddle, planMiddle+planPage))
	ok(streams.OwnedBy(ctx, 3, planMiddle, planPage))
	ok(shard.Log(ctx, planMiddle, planPage))
	ok(streams.Entries(ctx, planMiddle, eventlog.TypeChange, 0, planPage))
	ok(streams.CountEntries(ctx, planMiddle, eventlog.TypeChange))
	ok(streams.SkipEntries(ctx, planMiddle, eventlog.TypeChange, 0, planPage))
	ok(streams.History(ctx, planMiddle))
	// A long page near the start is what tempts MySQL to read the whole shard by another index.
	const long = planRows / 12
	ok(shard.Positions(ctx, planPage, long))
	ok(shard.Log(ctx, planPage, long))
	ok(streams.PageAfter(ctx, planPage, long))
	ok(streams.Due(ctx, planPage))
	ok(streams.Timers(ctx, Timer[eventlog.StreamID]{Due: planMiddle, ID: 1}, planPage))
	ok(streams.ChangedTotals(ctx, planMiddle, planPage))
	ok(streams.Next(ctx, "review", 2, planPage))
	ok(streams.Oldest(ctx, QueueFilter[eventlog.StreamID]{Step: "review", From: 2, To: 2, After: Queued[eventlog.StreamID]{Queue: eventlog.Queue{Since: planMiddle}}}, planPage))
	ok(streams.Oldest(ctx, QueueFilter[eventlog.StreamID]{From: 2, To: 5}, planPage))
	ok(streams.BacklogsUpTo(ctx, 2, planPage))
	ok(streams.QueuesOf(ctx, some))
	ok(shard.TrimReceipts(ctx, time.Hour))
}

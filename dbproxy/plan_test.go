package dbproxy

import (
	"regexp"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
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
			writes[i] = planWrite(idgen.AID(i+1), events.KindArchive)
		}
		testenv.OK(t, shard.Write(t.Context(), writes...)[0].Err)

		narrow := regexp.MustCompile(`(head|merges|mastery) WHERE shard = \?$|^UPDATE head|MAX\(seq\) FROM \w+ WHERE shard = \?$|WHERE shard = \? ORDER BY seq LIMIT`)
		testenv.SteadyCosts(t, shard.site.Load().db, narrow, func() { useEveryPath(t, shard) })
	})
}

// planWrite adds a row to every table.
func planWrite(aid idgen.AID, kind events.Kind) Write {
	key := Hash{byte(aid), byte(aid >> 8), byte(kind), 1}
	return Write{AID: aid, Request: Request{Key: key}, Decide: func(head Head, r Record) (Change, error) {
		position := head.Position + 1
		change := Change{
			Entries:        []events.Entry{{Position: position, Kind: kind, AID: aid, Version: 1, Payload: []byte{}}},
			Texts:          events.Texts{position: []byte("text")},
			Snapshot:       Snapshot{State: []byte{1}, Refs: []events.Position{position}, Due: events.Time(aid)},
			ImportedCounts: &events.Counts{1},
			Journal:        Delta{AID: 1 + aid%3, Amount: 1}.AppendTo(nil),
		}
		if queues := []flow.Queue{{Step: flow.Review, Status: flow.Waiting, Since: events.Time(aid), Tasks: 1}}; r.Exists() {
			change.Queues.From = queues
		} else {
			change.Queues.To = queues
		}
		return change, nil
	}}
}

func useEveryPath(t *testing.T, shard *Shard) {
	t.Helper()
	ctx, some := t.Context(), []idgen.AID{5, planMiddle, planRows}
	ok := func(results ...any) {
		t.Helper()
		err, _ := results[len(results)-1].(error)
		testenv.OK(t, err)
	}
	ok(shard.Write(ctx, planWrite(planMiddle+1, events.KindStep), planWrite(planMiddle+2, events.KindPurge))[0].Err)
	ok(shard.Write(ctx, planWrite(planRows+1, events.KindArchive))[0].Err)
	ok(shard.Record(ctx, planMiddle))
	ok(shard.Records(ctx, some))
	ok(shard.Scan(ctx, planMiddle+2, planPage))
	ok(shard.Log(ctx, planMiddle, planPage))
	ok(shard.Stream(ctx, planMiddle, events.KindArchive, 0, planPage))
	ok(shard.History(ctx, planMiddle))
	// A long page near the start is what tempts MySQL to read the whole shard by another index.
	const long = planRows / 12
	ok(shard.Positions(ctx, planPage, long))
	ok(shard.Log(ctx, planPage, long))
	ok(shard.PageAfter(ctx, planPage, long))
	ok(shard.Due(ctx, planPage))
	ok(shard.Timers(ctx, Timer{Due: planMiddle, AID: 1}, planPage))
	ok(shard.ChangedTotals(ctx, planMiddle, planPage))
	ok(shard.Waiting(ctx, flow.Review, planPage))
	ok(shard.Oldest(ctx, QueueFilter{Step: flow.Review, From: flow.Waiting, To: flow.Waiting, After: Queued{Queue: flow.Queue{Since: planMiddle}}}, planPage))
	ok(shard.Oldest(ctx, QueueFilter{From: flow.Waiting, To: flow.Failed}, planPage))
	ok(shard.QueuesOf(ctx, some))
	ok(shard.TrimReceipts(ctx, time.Hour))

	// A round over the first few entries leaves the journal long for the checks.
	m := &merge{shard: shard, limits: mergeLimits{sums: planPage, totals: planPage, entries: planPage}, round: round{through: 3 * planPage}}
	for m.round.through != 0 {
		ok(m.pass(ctx))
	}
	ok(shard.Merge(ctx, time.Hour))
}

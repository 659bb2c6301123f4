package dbproxy_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Two instances take turns on a few streams and a few request keys, with hints that are often wrong.
func TestCommitsGiveTheOutcomesOfAModel(t *testing.T) {
	for engine, layout := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			config, random := layout(t), rand.New(rand.NewPCG(7, 1))
			instances := []*dbproxy.Store{dbproxytest.OpenConfig(t, config), dbproxytest.OpenConfig(t, config)}
			texts, receipts := map[eventlog.Stream]string{}, map[dbproxy.Hash]string{}
			for step := range 150 {
				var (
					writes []dbproxy.Write
					want   []string
				)
				for i := range 1 + random.IntN(3) {
					stream := eventlog.Stream{Kind: eventlog.KindNumber(random.IntN(2)), ID: eventlog.StreamID(1 + random.IntN(2) + step/10)}
					letter, refuse := byte('a'+random.IntN(26)), random.IntN(20) == 0
					key := dbproxy.Hash{byte(step), byte(i), 1}
					if random.IntN(20) == 0 {
						key[0] = byte(random.IntN(step + 1))
					}
					w := appending(stream, letter, refuse)
					w.Request.Key, w.LikelyNew = key, random.IntN(2) == 0
					writes = append(writes, w)
					switch result, seen := receipts[key]; {
					case seen:
						want = append(want, fmt.Sprint(result, true, nil))
					case refuse:
						want = append(want, fmt.Sprint("", false, errRefused))
					default:
						texts[stream] += string(letter)
						receipts[key] = texts[stream]
						want = append(want, fmt.Sprint(texts[stream], false, nil))
					}
				}
				for i, got := range instances[random.IntN(2)].Shards()[0].Write(t.Context(), writes...) {
					testenv.Equal(t, fmt.Sprint("step ", step), fmt.Sprint(string(got.Result), got.Replayed, got.Err), want[i])
				}
			}
		})
	}
}

var errRefused = errors.New("refused")

// appending returns a write that appends a letter to a stream's text, and answers with the whole.
func appending(stream eventlog.Stream, letter byte, refuse bool) dbproxy.Write {
	return dbproxy.Write{Stream: stream, MakeChange: func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
		if refuse {
			return dbproxy.Change{}, errRefused
		}
		at, text := now.Position+1, []byte{letter}
		if stored.Exists() {
			text = slices.Concat(stored.Texts[stored.Refs[0]], text)
		}
		return dbproxy.Change{
			Entries: []eventlog.Entry{{Position: at, Stream: stream, Type: eventlog.TypeChange, Version: eventlog.Version(at), Payload: []byte{}}},
			Texts:   eventlog.Texts{at: text}, Snapshot: eventlog.Snapshot{State: []byte{1}, Refs: []eventlog.Position{at}}, Result: text,
		}, nil
	}}
}

// A run's failure can come to be that of a task which failed earlier, and whose message no snapshot named.
func TestASnapshotMayComeToNameAnOlderText(t *testing.T) {
	t.Parallel()
	shard, stream := dbproxytest.OpenConfig(t, engines["sqlite"](t)).Shards()[0], eventlog.Stream{ID: 1}
	shard.Write(t.Context(), appending(stream, 'a', false), appending(stream, 'b', false))
	back := appending(stream, 'c', false)
	back.MakeChange = func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
		change, err := appending(stream, 'c', false).MakeChange(now, stored)
		change.Snapshot.Refs = []eventlog.Position{1}
		return change, err
	}
	testenv.Equal(t, "the next write of its commit", string(shard.Write(t.Context(), back, appending(stream, 'd', false))[1].Result), "ad")
}

func TestQueueRowsAreAddedChangedAndRemoved(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		shard := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}).Shards()[0]
		kind := eventlog.Kind[eventlog.StreamID]{MaxID: 1}
		var from []eventlog.Queue
		for _, to := range [][]eventlog.Queue{
			{{Step: "a", Status: 1, Tasks: 1}},
			{{Step: "a", Status: 1, Tasks: 2, Priority: 3, Since: 4}, {Step: "b", Status: 1, Tasks: 1}},
			{{Step: "a", Status: 2, Tasks: 2}, {Step: "b", Status: 1, Tasks: 5}},
			nil,
		} {
			requeue := dbproxy.Write{Stream: kind.Stream(1), MakeChange: func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
				change, err := dbproxytest.Bump(kind.Stream(1)).MakeChange(now, stored)
				change.Queues = dbproxy.Requeue{From: from, To: to}
				return change, err
			}}
			testenv.OK(t, shard.Write(t.Context(), requeue)[0].Err)
			queues, err := dbproxy.StreamsOf(kind, shard).QueuesOf(t.Context(), []eventlog.StreamID{1})
			testenv.OK(t, err)
			testenv.Equal(t, "the rows", fmt.Sprint(queues[1]), fmt.Sprint(to))
			from = to
		}
	})
}

// A history that replaces a lost one can reach the same position with the same snapshot, and another text.
func TestTextsOfALostHistoryAreNotUsed(t *testing.T) {
	t.Parallel()
	ctx, stream := t.Context(), eventlog.Stream{ID: 1}
	shard := dbproxytest.OpenConfig(t, engines["sqlite"](t)).Shards()[0]
	testenv.OK(t, shard.Write(ctx, appending(stream, 'a', false))[0].Err)

	testenv.OK(t, shard.Transact(ctx, func() []sqldb.Query { return nil }, func(tx *dbproxy.Tx) error {
		tx.Queue("UPDATE texts SET body = ?", []byte("x"))
		return nil
	}))
	testenv.OK(t, shard.ReportLoss(ctx, shard.Era()))
	testenv.Equal(t, "the next text", string(shard.Write(ctx, appending(stream, 'b', false))[0].Result), "xb")
}

// Another instance may purge the text, and nothing tells this one.
func TestAnIdleInstanceLetsGoOfTexts(t *testing.T) {
	t.Parallel()
	shard, stream := dbproxytest.OpenConfig(t, engines["sqlite"](t)).Shards()[0], eventlog.Stream{ID: 1}
	var text weak.Pointer[byte]
	write := dbproxy.Write{Stream: stream, MakeChange: func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
		change, err := dbproxytest.Bump(stream).MakeChange(now, stored)
		body := make([]byte, 1024)
		change.Texts, text = eventlog.Texts{now.Position + 1: body}, weak.Make(&body[0])
		return change, err
	}}
	testenv.OK(t, shard.Write(t.Context(), write)[0].Err)
	testenv.Eventually(t, func() error {
		runtime.GC()
		if text.Value() != nil {
			return errors.New("the text is still in memory")
		}
		return nil
	})
}

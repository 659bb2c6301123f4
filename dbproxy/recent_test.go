package dbproxy

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestRecentGivesOnlyWhatFollowsAMarkWithNoGap(t *testing.T) { synctest.Test(t, testRecent) }

func testRecent(t *testing.T) {
	var s Shard
	go s.recent.expire(t.Context())
	commit := func(position eventlog.Position, entryType eventlog.Type) eventlog.Mark {
		entry := eventlog.Entry{Position: position, Type: entryType, Time: eventlog.Time(position)}
		s.recent.add(&Tx{entries: []eventlog.Entry{entry}, texts: eventlog.Texts{position: {1}}})
		return eventlog.Mark{Position: position, Check: entry.Check()}
	}
	after := func(m eventlog.Mark) [2]int {
		entries, texts := s.Recent(m)
		return [2]int{len(entries), len(texts)}
	}
	first := commit(1, eventlog.TypeChange)
	commit(2, eventlog.TypeChange)
	commit(3, eventlog.TypeStep)
	pastGap := commit(5, eventlog.TypeChange)
	last := commit(6, eventlog.TypeChange)
	testenv.Equal(t, "up to another instance's commit", after(first), [2]int{2, 2})
	testenv.Equal(t, "after it", after(pastGap), [2]int{1, 1})
	testenv.Equal(t, "after an entry that was lost", after(eventlog.Mark{Position: 1, Check: first.Check + 1}), [2]int{})
	time.Sleep(2 * recentFor)
	synctest.Wait()
	testenv.Equal(t, "a while later", after(pastGap), [2]int{})
	testenv.Equal(t, "bytes kept by then", s.recent.bytes, 0)
	commit(7, eventlog.TypeChange)
	testenv.Equal(t, "a new commit after an old mark", after(last), [2]int{1, 1})
	commit(8, eventlog.TypePurge)
	testenv.Equal(t, "after a purge", after(last), [2]int{})
}

func TestTextsAreRememberedOnlyForTheSameSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snapshot := func(position eventlog.Position, state string) *Stored {
			return &Stored{Position: position, Snapshot: eventlog.Snapshot{State: []byte(state), Refs: []eventlog.Position{1}}, Texts: eventlog.Texts{}}
		}
		var r recent
		written := eventlog.Stream{ID: 7}
		r.add(&Tx{entries: []eventlog.Entry{{Position: 1}}, texts: eventlog.Texts{1: []byte("text")}, streams: map[eventlog.Stream]*Stored{written: snapshot(1, "ours")}})
		text := func(stream eventlog.Stream, read *Stored) string {
			r.fillTexts(0, stream, read)
			return string(read.Texts[1])
		}
		testenv.Equal(t, "the same snapshot", text(written, snapshot(1, "ours")), "text")
		testenv.Equal(t, "after another instance's write", text(written, snapshot(2, "ours")), "")
		testenv.Equal(t, "in another history", text(written, snapshot(1, "theirs")), "")
		otherRun := snapshot(1, "ours")
		otherRun.Run = []byte("theirs")
		testenv.Equal(t, "in another history of its steps", text(written, otherRun), "")
		testenv.Equal(t, "another stream", text(eventlog.Stream{Kind: 1, ID: 7}, snapshot(1, "ours")), "")
		time.Sleep(2 * recentFor)
		testenv.Equal(t, "a while later", text(written, snapshot(1, "ours")), "")
	})
}

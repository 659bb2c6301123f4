package dbproxy

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestRecentGivesOnlyWhatFollowsAMarkWithNoGap(t *testing.T) { synctest.Test(t, testRecent) }

func testRecent(t *testing.T) {
	var s Shard
	commit := func(position events.Position, kind events.Kind) events.Mark {
		entry := events.Entry{Position: position, Kind: kind, Time: events.Time(position)}
		s.recent.add(Head{}, []events.Entry{entry}, events.Texts{position: {1}})
		return events.Mark{Position: position, Check: entry.Check()}
	}
	after := func(m events.Mark) [2]int {
		entries, texts := s.Recent(m)
		return [2]int{len(entries), len(texts)}
	}
	first := commit(1, events.KindArchive)
	commit(2, events.KindArchive)
	commit(3, events.KindStep)
	pastGap := commit(5, events.KindArchive)
	last := commit(6, events.KindArchive)
	testenv.Equal(t, "up to another instance's commit", after(first), [2]int{2, 2})
	testenv.Equal(t, "after it", after(pastGap), [2]int{1, 1})
	testenv.Equal(t, "after an entry that was lost", after(events.Mark{Position: 1, Check: first.Check + 1}), [2]int{})
	time.Sleep(2 * recentFor)
	testenv.Equal(t, "a while later", after(pastGap), [2]int{})
	commit(7, events.KindArchive)
	testenv.Equal(t, "a new commit after an old mark", after(last), [2]int{1, 1})
	commit(8, events.KindPurge)
	testenv.Equal(t, "after a purge", after(last), [2]int{})
}

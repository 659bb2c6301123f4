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
	commit := func(position eventlog.Position, entryType eventlog.Type) eventlog.Mark {
		entry := eventlog.Entry{Position: position, Type: entryType, Time: eventlog.Time(position)}
		s.recent.add(Head{}, []eventlog.Entry{entry}, eventlog.Texts{position: {1}})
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
	testenv.Equal(t, "a while later", after(pastGap), [2]int{})
	commit(7, eventlog.TypeChange)
	testenv.Equal(t, "a new commit after an old mark", after(last), [2]int{1, 1})
	commit(8, eventlog.TypePurge)
	testenv.Equal(t, "after a purge", after(last), [2]int{})
}

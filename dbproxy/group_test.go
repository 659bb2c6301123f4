package dbproxy

import (
	"errors"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

// It is not parallel, so that it can look for goroutines that outlive the store.
func TestWritesThatWaitTogetherCommitTogether(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctl, err := control.Open(t.Context(), control.Config{URL: testenv.SQLite(t), Shards: 1})
	testenv.OK(t, err)
	defer ctl.Close()
	store, err := Open(t.Context(), ctl, testenv.Logger(t), nil)
	testenv.OK(t, err)
	defer store.Close()
	shard := store.Shards()[0]

	var callers sync.WaitGroup
	holding, release := make(chan struct{}), make(chan struct{})
	callers.Go(func() {
		shard.Write(t.Context(), Write{MakeChange: func(Moment, Stored) (Change, error) {
			close(holding)
			<-release
			return Change{}, nil
		}})
	})
	<-holding

	const crowd = 100
	commits := map[eventlog.Time]int{} // the writes of one transaction see one time
	for range crowd {
		callers.Go(func() {
			shard.Write(t.Context(), Write{MakeChange: func(head Moment, _ Stored) (Change, error) {
				commits[head.Now]++
				return Change{}, nil
			}})
		})
	}
	testenv.Eventually(t, func() error {
		if len(shard.queue) < crowd {
			return errors.New("the crowd has not all queued")
		}
		return nil
	})
	close(release)
	callers.Wait()
	testenv.Equal(t, "transactions", len(commits), 1)
}

func TestACommitReadsOnlySoManyBytes(t *testing.T) {
	t.Parallel()
	ctl, err := control.Open(t.Context(), control.Config{URL: testenv.SQLite(t), Shards: 1})
	testenv.OK(t, err)
	testenv.Close(t, ctl)
	store, err := Open(t.Context(), ctl, testenv.Logger(t), nil)
	testenv.OK(t, err)
	testenv.Close(t, store)

	text, most := make([]byte, maxCommitBytes/8), 0
	writes := make([]Write, 10)
	for i := range writes {
		id := eventlog.StreamID(i + 1)
		writes[i] = Write{Stream: eventlog.Stream{ID: id}, MakeChange: func(head Moment, r Stored) (Change, error) {
			if r.Exists() {
				most = max(most, len(r.Texts))
				return Change{}, nil
			}
			change, err := planWrite(id, eventlog.TypeChange).MakeChange(head, r)
			change.Texts[head.Position+1] = text
			return change, err
		}}
	}
	for range 2 {
		for _, outcome := range store.Shards()[0].Write(t.Context(), writes...) {
			testenv.OK(t, outcome.Err)
		}
	}
	testenv.Equal(t, "the most texts held at once", most, len(writes)/2)
}

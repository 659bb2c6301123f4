package stats

import (
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTwoServersOnOneFileCountOnce(t *testing.T) {
	t.Parallel()
	ctx, file := t.Context(), testenv.SQLite(t)
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	draft := archive.Draft{Content: &storedpb.Content{Title: "title", Tags: []string{"tag"}}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}
	testenv.OK(t, command.New(store).Submit(ctx, command.Call{Actor: "creator:7", Origin: eventlog.OriginAPI}, archive.Submit{MID: 7, Draft: draft}).Err)
	open := func() *Model {
		model, err := Open(ctx, file)
		testenv.OK(t, err)
		testenv.Close(t, model)
		return model
	}
	first, second := open(), open()

	// Neither can write until both have begun to read the mark.
	var reading, stepping sync.WaitGroup
	testenv.OK(t, open().db.Write(ctx, func(*sqldb.Tx) error {
		for _, model := range []*Model{first, second} {
			reading.Add(1)
			begun := sync.OnceFunc(reading.Done)
			model.db.Watch(func(string, []any) { begun() })
			stepping.Go(func() {
				if _, err := model.step(ctx, store.Shards()[0]); err != nil {
					t.Error(err)
				}
			})
		}
		reading.Wait()
		time.Sleep(50 * time.Millisecond) // for those reads to end
		return nil
	}))
	stepping.Wait()

	report, err := first.Report(ctx, PeriodOf(new(fault.Fields), nil, time.Now()))
	testenv.OK(t, err)
	testenv.Equal(t, "submits", report.GetTotal().GetSubmits(), 1)
}

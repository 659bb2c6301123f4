package stats

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTwoServersOnOneFileCountOnce(t *testing.T) {
	t.Parallel()
	ctx, file := t.Context(), testenv.SQLite(t)
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	draft := archive.Input{Content: &storedpb.Content{Title: "title", Tags: []string{"tag"}}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}
	testenv.OK(t, command.New(store).Submit(ctx, command.Call{Actor: "creator:7", Origin: eventlog.OriginAPI}, archive.Submit{MID: 7, Input: draft}).Err)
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

var creator = command.Call{Actor: "creator:7", Origin: eventlog.OriginAPI}

// video has a part of each length.
func video(seconds ...int32) archive.Input {
	draft := archive.Input{Content: &storedpb.Content{Title: "title"}}
	for i, length := range seconds {
		draft.Parts = append(draft.Parts, archive.PartInput{Filename: fmt.Sprint(i, ".mp4"), Duration: &length})
	}
	return draft
}

func do(t *testing.T, commands *command.Service, aid idgen.AID, cmd archive.Command) command.Result {
	t.Helper()
	result := commands.Execute(t.Context(), command.Order{Call: creator, AID: aid, Command: cmd})
	testenv.OK(t, result.Err)
	return result
}

// lately returns the figures of the last days.
func (l *ledger) lately() *apiv1.Statistics {
	l.t.Helper()
	l.report(nil)
	report, err := l.model.Report(l.t.Context(), PeriodOf(new(fault.Fields), nil, time.Now()))
	testenv.OK(l.t, err)
	return report
}

func TestADraftIsInNoFigureUntilItIsSubmitted(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	commands, empty := command.New(l.store), l.lately()
	saved := commands.Submit(t.Context(), creator, archive.Submit{MID: 7, Input: video(30, 40), AsDraft: true})
	testenv.OK(t, saved.Err)
	do(t, commands, saved.AID, archive.Edit{Input: archive.Input{Content: &storedpb.Content{CategoryId: 3}}, Mask: []archive.Field{"category_id"}})
	testenv.Equal(t, "the figures are those of an empty store", proto.Equal(l.lately(), empty), true)

	time.Sleep(10 * time.Millisecond) // so that the two times differ
	submitted := do(t, commands, saved.AID, archive.SubmitDraft{})
	opened := do(t, commands, saved.AID, archive.Review{Revision: submitted.Pending().Number, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	r := l.lately()
	total := r.GetTotal()
	testenv.Equal(t, "submits, creators, opens, their category, and the opens of 1 to 5 minutes",
		fmt.Sprint(total.GetSubmits(), total.GetCreators(), total.GetOpens(), r.GetGroups()[0].GetCategoryId(), r.GetLengths()[2].GetOpens()), "1 1 1 3 1")
	testenv.Equal(t, "the time to first open", total.GetP50().AsDuration(), opened.UpdatedAt().Std().Sub(submitted.UpdatedAt().Std()))
}

func TestAFileOfTheFirstVersionIsCountedAnew(t *testing.T) {
	t.Parallel()
	ctx, l, file := t.Context(), newLedger(t), testenv.SQLite(t)
	commands := command.New(l.store)
	submitted := commands.Submit(ctx, creator, archive.Submit{MID: 7, Input: video(30)})
	do(t, commands, submitted.AID, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	want := l.lately()
	at, store, err := l.model.mark(ctx, 0)
	testenv.OK(t, err)

	old, err := sqldb.Open(ctx, file, sqldb.Options{Create: true})
	testenv.OK(t, err)
	first := sqldb.Schema{Part: Schema.Part, Steps: func(engine sqldb.Engine) sqldb.Steps { return Schema.Steps(engine)[:1] }}
	testenv.OK(t, old.Migrate(ctx, first, 0))
	testenv.OK(t, old.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Upsert(marksTable, 0, store, at.Era, at.Position, at.Check)
		tx.Queue("INSERT INTO submits VALUES (?, 0, '', 0, 1)", submitted.CreatedAt())
		tx.Queue("INSERT INTO opens VALUES (?, ?, 0, '', 0, 1, 0, 0)", submitted.CreatedAt(), submitted.AID)
		tx.Queue("INSERT INTO work VALUES (?, 0, 'scan', 1, 0, 30, 1)", submitted.CreatedAt())
		return nil
	}))
	testenv.OK(t, old.Close())

	l.model, err = Open(ctx, file)
	testenv.OK(t, err)
	testenv.Close(t, l.model)
	testenv.Equal(t, "the creators", want.GetTotal().GetCreators(), 1)
	testenv.Equal(t, "the figures are those of a new file", proto.Equal(l.lately(), want), true)
}

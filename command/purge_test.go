package command_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func countTexts(t *testing.T, store *dbproxy.Store, aid idgen.AID) int {
	t.Helper()
	entries, err := command.Archives(store.ShardOf(archive.Kind.Stream(aid))).History(t.Context(), aid)
	testenv.OK(t, err)
	var positions []eventlog.Position
	for _, entry := range entries {
		positions = append(positions, entry.Position)
	}
	texts, err := store.ShardOf(archive.Kind.Stream(aid)).Texts(t.Context(), positions)
	testenv.OK(t, err)
	return len(texts)
}

func runTimers(t *testing.T, services ...*command.Service) {
	ctx, stop := context.WithCancel(t.Context())
	var timers sync.WaitGroup
	t.Cleanup(func() { stop(); timers.Wait() })
	for _, s := range services {
		timers.Go(func() { _ = s.RunTimers(ctx, testenv.Logger(t)) })
	}
}

func TestPurge(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		store := dbproxytest.Open(t, u)
		s := command.New(store, command.WithTrashLife(time.Hour))
		call := creator
		call.RequestID, call.Body = "once", wrapperspb.String("body")
		aid, other := s.Submit(t.Context(), call, draft()).AID, submit(t, s, draft())
		do(t, s, aid, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_REJECT, Reason: "blurred"})
		purge := command.Order{Call: call, AID: aid, Command: archive.Purge{}}
		testenv.Equal(t, "reason", fault.From(s.Execute(t.Context(), purge).Err).Reason, "NOT_IN_TRASH")
		testenv.Equal(t, "texts before", countTexts(t, store, aid), 2)

		// The edit's text is stored by the very transaction that must erase it.
		for _, result := range s.ExecuteAll(t.Context(), []command.Order{
			{Call: creator, AID: aid, Command: retitle("late", nil)}, {Call: creator, AID: aid, Command: archive.Delete{}}, purge,
		}) {
			testenv.OK(t, result.Err)
		}
		testenv.Equal(t, "texts after", countTexts(t, store, aid), 0)
		testenv.Equal(t, "another archive's texts", countTexts(t, store, other), 1)

		testenv.OK(t, s.Execute(t.Context(), purge).Err)
		testenv.Is(t, s.Submit(t.Context(), call, draft()).Err, archive.ErrNotFound)
		_, _, err := reads(s).GetAt(t.Context(), 0, aid, 1)
		testenv.Is(t, err, archive.ErrNotFound)
		for want, cmd := range map[error]archive.Command{
			archive.ErrNotFound:    archive.Restore{},
			archive.ErrChangedHere: archive.Import{MID: 7, Input: draft().Input},
			archive.ErrAIDTaken:    archive.Import{MID: 8, Input: draft().Input},
		} {
			testenv.Is(t, s.Execute(t.Context(), command.Order{AID: aid, Command: cmd}).Err, want)
		}

		kept := do(t, s, other, archive.Delete{})
		testenv.Equal(t, "purge time", kept.PurgeAt(), eventlog.Time(kept.Facts().GetTrashedAt()).Add(time.Hour))
		hasty := command.New(store, command.WithTrashLife(time.Millisecond))
		restored, expired := submit(t, s, draft()), submit(t, s, draft())
		do(t, hasty, restored, archive.Delete{})
		do(t, hasty, restored, archive.Restore{})
		do(t, hasty, expired, archive.Delete{})
		runTimers(t, s, hasty)
		testenv.Eventually(t, func() error {
			if n := countTexts(t, store, expired); n > 0 {
				return fmt.Errorf("%d texts are left", n)
			}
			return nil
		})
		testenv.Equal(t, "texts kept", countTexts(t, store, restored)+countTexts(t, store, other), 2)
	})
}

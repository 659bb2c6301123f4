package command_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// More purges wait than the timers read at once, and a schedule that comes after them all still opens.
func TestHeldPurgesWaitAndHoldUpNothing(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		store := dbproxytest.Open(t, u)
		s := command.New(store, command.WithTrashLife(time.Microsecond))
		scheduled := draft()
		scheduled.PublishAt = eventlog.TimeOf(time.Now().Add(time.Second))
		opens := submit(t, s, scheduled)
		do(t, s, opens, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})

		var trash []command.Order
		for aid := idgen.AID(1); len(trash) < 300; aid++ {
			if store.ShardOf(archive.Kind.Stream(aid)) == store.ShardOf(archive.Kind.Stream(opens)) {
				row := archive.Import{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: "old"}}, State: apiv1.State_STATE_DELETED}
				trash = append(trash, command.Order{Call: command.Call{Actor: "admin:ann", Origin: eventlog.OriginImport}, AID: aid, Command: row})
			}
		}
		for _, result := range s.ExecuteAll(t.Context(), trash) {
			testenv.OK(t, result.Err)
		}
		locked, unlocked := trash[0].AID, trash[len(trash)-1].AID
		do(t, s, locked, archive.Lock{Reason: "evidence"})
		testenv.OK(t, store.ShardOf(archive.Kind.Stream(opens)).ReportLoss(t.Context(), 0))

		ctx, stop := context.WithCancel(t.Context())
		var timers sync.WaitGroup
		defer timers.Wait()
		defer stop()
		timers.Go(func() { _ = s.RunTimers(ctx, testenv.Logger(t)) })
		exists := func(aid idgen.AID) bool {
			_, _, err := reads(s).Get(ctx, 0, aid)
			return err == nil
		}
		eventually := func(what string, holds func() bool) {
			testenv.Eventually(t, func() error {
				if !holds() {
					return fmt.Errorf("still waiting for %s", what)
				}
				return nil
			})
		}

		eventually("the schedule", func() bool {
			a, _, _ := reads(s).Get(ctx, 0, opens)
			return a.Shown() != 0
		})
		testenv.Equal(t, "the trash is kept in a new era", exists(unlocked), true)
		testenv.OK(t, store.Control().Switches().Set(ctx, control.PurgesOff, false, "admin:ann"))
		eventually("the purge", func() bool { return !exists(unlocked) })
		testenv.Equal(t, "the locked archive is kept", exists(locked), true)
		do(t, s, locked, archive.Unlock{})
		eventually("the purge after the unlock", func() bool { return !exists(locked) })
	})
}

func TestAPurgeWaitsForTheSalvage(t *testing.T) {
	t.Parallel()
	store := dbproxytest.Open(t, testenv.SQLite(t))
	s, pending := command.New(store), errors.New("the salvage is under way")
	aid := submit(t, s, draft())
	store.SetSalvage(func(context.Context, *dbproxy.Shard, eventlog.Era, dbproxy.Witness) error { return pending })
	do(t, s, aid, archive.Delete{})
	testenv.Is(t, s.Execute(t.Context(), command.Order{Call: creator, AID: aid, Command: archive.Purge{}}).Err, pending)
}

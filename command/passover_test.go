package command_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestWhatLegacyHoldsBackStarvesNothing(t *testing.T) {
	store := dbproxytest.Open(t, testenv.SQLite(t))
	s := command.New(store, withFlows(t))
	setMaster := func(master dbproxy.AdmissionMode) {
		for _, shard := range store.Shards() {
			testenv.OK(t, shard.SetAdmission(t.Context(), dbproxy.Admission{Mode: master}))
		}
	}
	ownTask, ownTimer := submit(t, s, through("web", 1)), draft()
	ownTimer.PublishAt = eventlog.TimeOf(time.Now().Add(time.Second))
	own := submit(t, s, ownTimer)
	do(t, s, own, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	setMaster(command.WeAreMaster)
	sharedTask := submit(t, s, through("tv", 1))
	setMaster(command.LegacyMaster)

	var overdue []command.Order
	for aid := idgen.AID(1); len(overdue) < 300; aid++ {
		if store.ShardOf(archive.Kind.Stream(aid)) == store.ShardOf(archive.Kind.Stream(own)) {
			row := archive.Import{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: "due"}, PublishAt: 1}, State: apiv1.State_STATE_SCHEDULED, Master: true}
			overdue = append(overdue, command.Order{Call: command.Call{Actor: "legacy", Origin: eventlog.OriginLegacy}, AID: aid, Command: row})
		}
	}
	for _, result := range s.ExecuteAll(t.Context(), overdue) {
		testenv.OK(t, result.Err)
	}

	ctx, stop := context.WithCancel(t.Context())
	var timers sync.WaitGroup
	defer timers.Wait()
	defer stop()
	timers.Go(func() { _ = s.RunTimers(ctx, testenv.Logger(t)) })
	proceeds := func(task, timer idgen.AID) {
		testenv.Equal(t, "the archive claimed", claimNow(t, s, 1)[0].AID, task)
		testenv.Equal(t, "further claims", len(claimNow(t, s, 1)), 0)
		testenv.Eventually(t, func() error {
			a, _, err := reads(s).Get(ctx, 7, timer)
			if err == nil && a.Shown() == 0 {
				return fmt.Errorf("still %v", a.Status())
			}
			return err
		})
	}
	proceeds(ownTask, own)
	setMaster(command.WeAreMaster)
	proceeds(sharedTask, overdue[0].AID)
}

func TestLegacySetsOnlyTheCountersThatItNames(t *testing.T) {
	store := dbproxytest.Open(t, testenv.SQLite(t))
	s := command.New(store)
	testenv.OK(t, store.ShardOf(archive.Kind.Stream(1)).SetAdmission(t.Context(), dbproxy.Admission{Mode: command.LegacyMaster}))
	order := command.Order{
		Call: command.Call{Actor: "legacy", Origin: eventlog.OriginLegacy}, AID: 1,
		Command: archive.Import{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: "old"}}, Master: true}, Counts: &archive.Counts{archive.View: 1, archive.Like: 2},
	}
	testenv.OK(t, s.Execute(t.Context(), order).Err)
	order.Counts, order.Counters = &archive.Counts{archive.View: 9}, []archive.Counter{archive.View}
	testenv.OK(t, s.Execute(t.Context(), order).Err)
	record, _, err := command.Archives(store.ShardOf(archive.Kind.Stream(1))).Record(t.Context(), 1)
	testenv.OK(t, err)
	testenv.Equal(t, "the totals", record.Totals.Counts, archive.Counts{archive.View: 9, archive.Like: 2})
}

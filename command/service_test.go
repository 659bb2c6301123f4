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
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/query"
)

var creator = command.Call{Actor: "creator:7", Origin: eventlog.OriginAPI, Owner: 7}

func draft() archive.Submit {
	return archive.Submit{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: "第一稿"}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}}
}

func retitle(title string, revision *int32) archive.Edit {
	return archive.Edit{Input: archive.Input{Content: &storedpb.Content{Title: title}}, Mask: []archive.Field{archive.FieldTitle}, ExpectedRevision: revision}
}

func submit(t *testing.T, s *command.Service, cmd archive.Submit) idgen.AID {
	t.Helper()
	result := s.Submit(t.Context(), creator, cmd)
	testenv.OK(t, result.Err)
	return result.AID
}

func do(t *testing.T, s *command.Service, aid idgen.AID, cmd archive.Command) command.Result {
	t.Helper()
	result := s.Execute(t.Context(), command.Order{Call: creator, AID: aid, Command: cmd})
	testenv.OK(t, result.Err)
	return result
}

func TestService(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		a, b := command.New(dbproxytest.Open(t, u)), command.New(dbproxytest.Open(t, u))
		for name, test := range map[string]func(*testing.T, *command.Service, *command.Service){
			"retries": testRetries, "racing edits": testRacingEdits, "owners": testOwners,
			"history": testHistory, "timers": testTimers, "dry run": testDryRun,
		} {
			t.Run(name, func(t *testing.T) { test(t, a, b) })
		}
	})
}

func testRetries(t *testing.T, a, b *command.Service) {
	call := creator
	call.RequestID, call.Body = "once", wrapperspb.String("body")
	first := a.Submit(t.Context(), call, draft())
	testenv.OK(t, first.Err)
	do(t, a, first.AID, retitle("later", nil))

	again := b.Submit(t.Context(), call, draft())
	testenv.OK(t, again.Err)
	testenv.Equal(t, "aid", again.AID, first.AID)
	testenv.Equal(t, "the same state", again.Equal(first.State), true)
	testenv.Equal(t, "mark", again.Mark, first.Mark)
	testenv.Equal(t, "title", again.Content.GetTitle(), "第一稿")

	call.Body = wrapperspb.String("another")
	testenv.Is(t, b.Submit(t.Context(), call, draft()).Err, dbproxy.ErrRequestReused)
	call.Actor = "service:uploader"
	other := b.Submit(t.Context(), call, draft())
	testenv.OK(t, other.Err)
	testenv.Equal(t, "another actor's request created an archive", other.Created, true)
}

func testRacingEdits(t *testing.T, a, b *command.Service) {
	aid := submit(t, a, draft())
	results := make([]command.Result, 16)
	var racing sync.WaitGroup
	for i := range results {
		racing.Go(func() {
			order := command.Order{Call: creator, AID: aid, Command: retitle(fmt.Sprint(i), new(int32(1)))}
			results[i] = []*command.Service{a, b}[i%2].Execute(t.Context(), order)
		})
	}
	racing.Wait()
	winners := 0
	for _, result := range results {
		if result.Err == nil {
			winners++
		} else {
			testenv.Equal(t, "reason", fault.From(result.Err).Reason, "STALE_REVISION")
		}
	}
	testenv.Equal(t, "winners", winners, 1)
}

func testOwners(t *testing.T, s, _ *command.Service) {
	aid := submit(t, s, draft())
	stranger := command.Call{Actor: "creator:8", Origin: eventlog.OriginAPI, Owner: 8}
	testenv.Is(t, s.Execute(t.Context(), command.Order{Call: stranger, AID: aid, Command: archive.Delete{}}).Err, archive.ErrNotFound)
	_, _, err := reads(s).Get(t.Context(), 8, aid)
	testenv.Is(t, err, archive.ErrNotFound)
	_, _, err = reads(s).GetAt(t.Context(), 8, aid, 1)
	testenv.Is(t, err, archive.ErrNotFound)
	_, err = reads(s).History(t.Context(), 8, aid, 0, 0, 10)
	testenv.Is(t, err, archive.ErrNotFound)
}

func testHistory(t *testing.T, s, _ *command.Service) {
	aid := submit(t, s, draft())
	do(t, s, aid, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_REJECT, Reason: "blurred"})
	do(t, s, aid, retitle("sharp", nil))
	history, err := reads(s).History(t.Context(), 7, aid, 0, 0, 10)
	testenv.OK(t, err)
	var got string
	for _, h := range history {
		got += fmt.Sprintf("%d %s %v %s;", h.Version, h.Type, h.Fields, h.Reason)
	}
	testenv.Equal(t, "history", got, "1 submitted [] ;2 rejected [] blurred;3 edited [title] ;")

	then, _, err := reads(s).GetAt(t.Context(), 7, aid, 2)
	testenv.OK(t, err)
	testenv.Equal(t, "version 2", then.Content.GetTitle()+" "+then.Reasons.Reject, "第一稿 blurred")
	for _, version := range []eventlog.Version{-1, 0, 4} {
		_, _, err = reads(s).GetAt(t.Context(), 7, aid, version)
		testenv.Equal(t, "reason", fault.From(err).Reason, "VERSION_NOT_FOUND")
	}
}

func testTimers(t *testing.T, a, b *command.Service) {
	ctx, stop := context.WithCancel(t.Context())
	var timers sync.WaitGroup
	defer timers.Wait()
	defer stop()
	for _, s := range []*command.Service{a, b} {
		timers.Go(func() { _ = s.RunTimers(ctx, testenv.Logger(t)) })
	}
	cmd := draft()
	cmd.PublishAt = eventlog.TimeOf(time.Now().Add(600 * time.Millisecond))
	aid := submit(t, a, cmd)
	approved := do(t, a, aid, archive.Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	want := approved.Version()
	if approved.Due() != 0 { // a slow machine may approve after the time
		want++
	}
	var now archive.Archive
	testenv.Eventually(t, func() (err error) {
		if now, _, err = reads(b).Get(ctx, 7, aid); err == nil && now.Shown() == 0 {
			return fmt.Errorf("still %v", now.Status())
		}
		return err
	})
	testenv.Equal(t, "published early", now.PublishedAt() < cmd.PublishAt, false)
	testenv.Equal(t, "version", do(t, a, aid, archive.Wake{}).Version(), want)
}

func testDryRun(t *testing.T, s, _ *command.Service) {
	call := creator
	call.DryRun = true
	result := s.Submit(t.Context(), call, draft())
	testenv.OK(t, result.Err)
	_, _, err := reads(s).Get(t.Context(), 0, result.AID)
	testenv.Is(t, err, archive.ErrNotFound)
}

func TestLostCommitReply(t *testing.T) {
	u, proxy := testenv.ProxiedMySQL(t)
	s := command.New(dbproxytest.Open(t, u))
	aid := submit(t, s, draft())

	proxy.LoseNextCommit()
	result := do(t, s, aid, retitle("once", new(int32(1))))
	testenv.Equal(t, "lost replies", proxy.LostCommits(), 1)
	testenv.Equal(t, "decided again, not read from the receipt", result.Changed, false)
	testenv.Equal(t, "title", result.Content.GetTitle(), "once")
	history, err := reads(s).History(t.Context(), 7, aid, 0, 0, 10)
	testenv.OK(t, err)
	testenv.Equal(t, "entries", len(history), 2)

	proxy.Cut()
	mend := time.AfterFunc(50*time.Millisecond, proxy.Mend)
	defer mend.Stop()
	testenv.Equal(t, "version after a short outage", do(t, s, aid, archive.Delete{}).Version(), 3)
}

func reads(s *command.Service) *query.Archives { return query.NewArchives(s.Store()) }

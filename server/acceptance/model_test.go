package acceptance_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

type revision struct {
	number int32
	title  string
}

// model is an archive as docs/api.md describes it. It shares no code with the product.
type model struct {
	live, pending            revision
	revisions                int32
	verdict                  apiv1.Verdict // on the pending revision
	scheduled                bool          // for a time that never comes
	private, locked, trashed bool
}

const (
	approve = apiv1.Verdict_VERDICT_APPROVE
	reject  = apiv1.Verdict_VERDICT_REJECT
)

func (m *model) working() revision { return cmp.Or(m.pending, m.live) }

func (m *model) standing() (apiv1.State, apiv1.Tab) {
	switch {
	case m.trashed:
		return apiv1.State_STATE_DELETED, apiv1.Tab_TAB_TRASH
	case m.locked:
		return apiv1.State_STATE_LOCKED, apiv1.Tab_TAB_FAILED
	case m.verdict == reject:
		return apiv1.State_STATE_REJECTED, apiv1.Tab_TAB_FAILED
	case m.verdict == approve:
		return apiv1.State_STATE_SCHEDULED, apiv1.Tab_TAB_IN_PROGRESS
	case m.pending.number > 0:
		return apiv1.State_STATE_IN_REVIEW, apiv1.Tab_TAB_IN_PROGRESS
	}
	return apiv1.State_STATE_OPEN, apiv1.Tab_TAB_PUBLISHED
}

func (m *model) public() string {
	if m.private || m.locked || m.trashed {
		return ""
	}
	return m.live.title
}

func (m *model) summary() string {
	state, _ := m.standing()
	return fmt.Sprint(state, m.working(), m.live.number, m.private, m.scheduled)
}

func summary(a *apiv1.Archive) string {
	return fmt.Sprint(a.GetState(), revision{a.GetRevision(), a.GetTitle()}, a.GetLiveRevision(), a.GetVisibility() == apiv1.Visibility_VISIBILITY_PRIVATE, a.GetPublishAt() != nil)
}

func (m *model) edit(title string, expected int32) codes.Code {
	switch {
	case m.trashed:
		return codes.FailedPrecondition
	case expected != m.working().number:
		return codes.Aborted
	case title != m.working().title:
		m.revisions++
		m.pending, m.verdict = revision{m.revisions, title}, 0
	}
	return codes.OK
}

func (m *model) review(verdict apiv1.Verdict, number int32) codes.Code {
	given := m.verdict
	if m.pending.number == 0 {
		given = approve
	}
	switch {
	case number != m.working().number:
		return codes.Aborted
	case m.trashed:
		return codes.FailedPrecondition
	case given == 0:
		m.verdict = verdict
		m.openIfDue()
	case given != verdict:
		return codes.Aborted
	}
	return codes.OK
}

func (m *model) schedule(later bool) codes.Code {
	if m.trashed || later && m.pending.number == 0 {
		return codes.FailedPrecondition
	}
	m.scheduled = later
	m.openIfDue()
	return codes.OK
}

func (m *model) openIfDue() {
	if m.verdict == approve && !m.scheduled {
		m.live, m.pending, m.verdict = m.pending, revision{}, 0
	}
}

func (m *model) discard() codes.Code {
	if m.trashed || m.live.number == 0 {
		return codes.FailedPrecondition
	}
	m.pending, m.verdict, m.scheduled = revision{}, 0, false
	return codes.OK
}

func (m *model) hide(private bool) codes.Code {
	if m.trashed {
		return codes.FailedPrecondition
	}
	m.private = private
	return codes.OK
}

// subject is a real archive beside its model.
type subject struct {
	model
	bvid    string
	version int64
	token   string
}

type call func() (*apiv1.ArchiveChange, error)

// play applies a random command to the model, and returns the same command for the server, and its expected code.
func (a *subject) play(random *rand.Rand, api apiv1.ArchiveServiceClient, owner, staff context.Context, requestID string) (call, codes.Code) { //nolint:revive // Two callers.
	id, heads, number := a.bvid, random.IntN(2) == 0, a.working().number
	if random.IntN(8) == 0 {
		number = 1 + random.Int32N(a.revisions+1)
	}
	edit := func(field string, changes *apiv1.ArchiveChanges, expected *int32) call {
		return func() (*apiv1.ArchiveChange, error) {
			return api.EditArchive(owner, &apiv1.EditArchiveRequest{
				Id: id, RequestId: requestID, Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}, ExpectedRevision: expected,
			})
		}
	}

	switch n := random.IntN(20); {
	case n < 4:
		title := fmt.Sprint("title ", random.IntN(4))
		return edit("title", &apiv1.ArchiveChanges{Title: title}, &number), a.edit(title, number)
	case n < 9:
		verdict := []apiv1.Verdict{approve, approve, reject}[random.IntN(3)]
		return func() (*apiv1.ArchiveChange, error) {
			return api.ReviewArchive(staff, &apiv1.ReviewArchiveRequest{Id: id, RequestId: requestID, Revision: number, Verdict: verdict})
		}, a.review(verdict, number)
	case n < 11:
		changes := new(apiv1.ArchiveChanges)
		if heads {
			changes.PublishAt = timestamppb.New(time.Date(2999, time.January, 1, 0, 0, 0, 0, time.UTC))
		}
		return edit("publish_at", changes, nil), a.schedule(heads)
	case n < 13:
		visibility := apiv1.Visibility_VISIBILITY_PUBLIC
		if heads && n == 12 {
			visibility = apiv1.Visibility_VISIBILITY_PRIVATE
		}
		return edit("visibility", &apiv1.ArchiveChanges{Visibility: visibility}, nil), a.hide(heads && n == 12)
	case n < 14:
		return func() (*apiv1.ArchiveChange, error) {
			return api.DiscardEdit(owner, &apiv1.DiscardEditRequest{Id: id, RequestId: requestID})
		}, a.discard()
	case n < 17:
		a.locked = n == 14
		return func() (*apiv1.ArchiveChange, error) {
			if n == 14 {
				return api.LockArchive(staff, &apiv1.LockArchiveRequest{Id: id, RequestId: requestID})
			}
			return api.UnlockArchive(staff, &apiv1.UnlockArchiveRequest{Id: id, RequestId: requestID})
		}, codes.OK
	default:
		a.trashed = n == 17
		return func() (*apiv1.ArchiveChange, error) {
			if n == 17 {
				return api.DeleteArchive(owner, &apiv1.DeleteArchiveRequest{Id: id, RequestId: requestID})
			}
			return api.RestoreArchive(owner, &apiv1.RestoreArchiveRequest{Id: id, RequestId: requestID})
		}, codes.OK
	}
}

func TestRandomCommandsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		s := servertest.Start(t, store, twoShards)
		for seed := range size(4, 40) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				t.Parallel()
				playModel(t, s.Client, int64(seed+1))
			})
		}
	})
}

// playModel runs one creator's life. The mid is the seed.
func playModel(t *testing.T, c *servertest.Client, mid int64) {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(mid), 0))
	owner, staff := c.Creator(idgen.MID(mid)), c.As(auth.Reviewer)
	var (
		subjects []*subject
		done     []call
		replies  []string
	)
	for step := range 160 {
		if step%20 == 0 {
			change := must(t)(c.Archives.SubmitArchive(owner, draft("title 0")))
			subjects = append(subjects, &subject{
				model: model{pending: revision{1, "title 0"}, revisions: 1},
				bvid:  change.GetArchive().GetBvid(), version: 1, token: change.GetConsistencyToken(),
			})
		}
		a := subjects[random.IntN(len(subjects))]
		before := a.model
		send, want := a.play(random, c.Archives, owner, staff, fmt.Sprint(step))
		change, err := send()
		if status.Code(err) != want || err == nil && summary(change.GetArchive()) != a.summary() {
			t.Fatalf("step %d on %+v: got %s (%v), want %s (%v)", step, before, summary(change.GetArchive()), err, a.summary(), want)
		}
		if err == nil {
			testenv.Equal(t, fmt.Sprint("the version rose at step ", step), change.GetArchive().GetVersion() > a.version, a.model != before)
			a.version, a.token = change.GetArchive().GetVersion(), change.GetConsistencyToken()
			done, replies = append(done, send), append(replies, a.summary())
		}
		if len(done) > 0 && step%5 == 0 {
			i := random.IntN(len(done))
			testenv.Equal(t, "the reply to a late retry", summary(must(t)(done[i]()).GetArchive()), replies[i])
		}
		if step%20 == 19 {
			compare(owner, t, c, mid, subjects)
		}
	}
	c.Verify()
}

// compare holds the store and both read models to the model.
func compare(ctx context.Context, t *testing.T, c *servertest.Client, mid int64, subjects []*subject) {
	t.Helper()
	var tokens []string
	tabs := map[apiv1.Tab][]string{}
	for _, a := range subjects {
		stored, err := c.Archives.GetArchive(ctx, &apiv1.GetArchiveRequest{Id: a.bvid})
		testenv.OK(t, err)
		testenv.Equal(t, "the store's "+a.bvid, summary(stored), a.summary())
		testenv.Eventually(t, func() error { return shows(ctx, c, a.bvid, a.public()) })

		_, tab := a.standing()
		tokens, tabs[tab] = append(tokens, a.token), append(tabs[tab], a.bvid+a.summary())
		if !a.trashed {
			tabs[apiv1.Tab_TAB_ALL] = append(tabs[apiv1.Tab_TAB_ALL], a.bvid+a.summary())
		}
	}
	for tab := apiv1.Tab_TAB_ALL; tab <= apiv1.Tab_TAB_TRASH; tab++ {
		listed, err := listAll(ctx, c, &apiv1.ListArchivesRequest{Mid: mid, Tab: tab, OrderBy: "created_at", PageSize: 3, ConsistencyToken: tokens})
		testenv.OK(t, err)
		var got []string
		for _, a := range listed {
			got = append(got, a.GetBvid()+summary(a))
		}
		if !slices.Equal(got, tabs[tab]) {
			t.Fatalf("%v lists %q, want %q", tab, got, tabs[tab])
		}
	}
}

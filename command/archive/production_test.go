package archive_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

const studio = `
flows:
  - name: studio
    steps:
      - {name: encode, per: part, retries: 2, backoff: 10s, lease: 1m, timeout: 90s}
      - {name: thumb, per: part, after: [encode], retries: 0, on_failure: skip}
      - {name: review}
      - {name: ship, after: [thumb, review], inputs: [cover_url], retries: 0}`

func files(names ...string) archive.Input {
	draft := archive.Input{Content: &storedpb.Content{Title: "t"}}
	for _, name := range names {
		draft.Parts = append(draft.Parts, archive.PartInput{Filename: name})
	}
	return draft
}

func producing(t *testing.T, text string, names ...string) *life {
	t.Helper()
	l := given(t)
	l.use(text)
	l.must(archive.Submit{MID: 7, Input: files(names...)})
	return l
}

func (l *life) use(text string) {
	var err error
	l.flows, err = flow.Parse([]byte(text))
	testenv.OK(l.t, err)
}

func (l *life) must(commands ...archive.Command) {
	l.t.Helper()
	for _, cmd := range commands {
		if _, err := l.when(cmd); err != nil {
			l.t.Fatalf("%T: %v", cmd, err)
		}
	}
}

func (l *life) refuses(cmd archive.Command, reason string) {
	l.t.Helper()
	_, err := l.when(cmd)
	same(l.t, "refusal", string(reasonOf(err)), reason)
}

func (l *life) claim(step string) eventlog.Version {
	l.t.Helper()
	l.must(archive.Claim{Step: step, Tasks: 1})
	if len(l.leases) == 0 {
		l.t.Fatalf("no task of %s is waiting", step)
	}
	return l.leases[0]
}

func (l *life) pass(steps ...string) {
	l.t.Helper()
	for _, step := range steps {
		l.must(completed(l.claim(step)))
	}
}

func (l *life) after(d time.Duration) {
	l.now = l.now.Add(d)
	l.must(archive.Wake{})
}

func (l *life) stands(want string) {
	l.t.Helper()
	got := strings.TrimPrefix(l.Status().String(), "STATE_")
	for _, task := range l.Run.GetTasks() {
		got += " " + task.GetStep()[:1] + ":" + strings.TrimPrefix(task.GetStatus().String(), "TASK_STATUS_")
	}
	same(l.t, "standing", strings.ToLower(got), want)
}

func completed(lease eventlog.Version) archive.Answer {
	return archive.Answer{Lease: lease, Outcome: archive.Completed}
}

func TestAnArchiveOpensOnceEveryPartHasPassed(t *testing.T) {
	l := producing(t, studio, "a", "b")
	l.pass("encode")
	l.stands("in_review e:passed e:waiting t:waiting t:blocked r:waiting s:blocked")
	l.must(approve(1), approve(1))
	l.refuses(reject(1), "ALREADY_REVIEWED")
	l.pass("thumb", "encode")
	l.must(archive.Answer{Lease: l.claim("thumb"), Outcome: archive.FailedThisTime, Message: "no frame"})
	l.stands("processing e:passed e:passed t:passed t:skipped r:passed s:waiting")
	last := l.claim("ship")
	same(l.t, "shown early", l.Shown(), 0)
	l.must(completed(last))
	l.stands("open")
	same(t, "published", l.PublishedAt(), l.now)
	l.refuses(completed(last), "LEASE_ENDED")
}

func TestLeasesTimeoutsAndBackoff(t *testing.T) {
	l := producing(t, studio, "a")
	lease := l.claim("encode")
	l.after(50 * time.Second)
	l.must(archive.Answer{Lease: lease})
	l.after(39 * time.Second)
	l.stands("in_review e:running t:blocked r:waiting s:blocked")
	l.now = l.now.Add(time.Second) // The timeout has come, and the timer has not.
	l.refuses(completed(lease), "LEASE_ENDED")
	l.must(archive.Wake{})
	same(t, "first back-off", l.Due(), l.now.Add(10*time.Second))
	l.after(10 * time.Second)
	l.claim("encode")
	l.refuses(completed(lease), "LEASE_ENDED")
	l.after(time.Minute)
	same(t, "second back-off", l.Due(), l.now.Add(20*time.Second))
	l.refuses(archive.Retry{Selection: archive.Selection{Step: "encode"}}, "NOTHING_TO_RETRY")
	l.after(20 * time.Second)
	l.must(archive.Answer{Lease: l.claim("encode"), Outcome: archive.FailedThisTime, Message: "bad"})
	l.stands("failed e:failed t:blocked r:waiting s:blocked")
	failure := l.Facts().GetFailure()
	same(t, "the failed step", failure.GetStep(), "encode")
	same(t, "the failed part", failure.GetCid(), 101)
	same(t, "the failure's reason", l.FailureReason(), l.written-1)

	l.must(archive.Retry{})
	l.stands("in_review e:waiting t:blocked r:waiting s:blocked")
	l.refuses(archive.Skip{Selection: archive.Selection{Step: "review"}}, "INVALID_FIELD")
	l.must(archive.Skip{Selection: archive.Selection{Step: "encode"}})
	l.stands("in_review e:skipped t:waiting r:waiting s:blocked")
}

func TestAnEditRedoesOnlyWhatChanged(t *testing.T) {
	l := producing(t, studio, "a", "b")
	l.pass("encode", "thumb")
	running := l.claim("encode")
	l.use("flows: [{name: other, steps: [{name: review}]}]")
	l.must(approve(1), retitle("new"))
	l.stands("in_review e:passed e:running t:passed t:blocked r:waiting s:blocked")
	l.must(edit(archive.FieldParts, archive.Input{Parts: []archive.PartInput{{CID: 102, Filename: "c"}, {CID: 101}}}))
	l.stands("in_review e:waiting e:passed t:blocked t:passed r:waiting s:blocked")
	l.refuses(completed(running), "LEASE_ENDED")
	l.must(approve(3))
	l.pass("encode", "thumb", "ship")

	l.use(studio)
	l.must(retitle("newer"))
	l.stands("in_review e:unchanged e:unchanged t:unchanged t:unchanged r:waiting s:unchanged")
	l.must(edit(archive.FieldParts, files("a")))
	l.stands("in_review e:unchanged t:unchanged r:waiting s:blocked")
	l.must(archive.Discard{})
	l.stands("open")
}

func TestAReviewCanWaitForOtherSteps(t *testing.T) {
	l := producing(t, "flows: [{name: f, steps: [{name: review, after: [scan]}, {name: scan}]}]", "a")
	l.stands("processing s:waiting r:blocked")
	l.refuses(approve(1), "NOT_READY_FOR_REVIEW")
	l.must(archive.Delete{}, archive.Claim{Step: "scan", Tasks: 1})
	same(t, "leases and queues in the trash", len(l.leases)+len(l.Queues()), 0)
	l.must(archive.Restore{}, schedule(1000))
	l.pass("scan")
	l.must(approve(1))
	l.stands("scheduled s:passed r:passed")
	l.after(time.Millisecond)
	l.stands("open")
}

// Whatever happens, only reviewed content whose files were all encoded is shown,
// the log replays to the run, the timeline agrees with it, and nothing is left with no way on.
func TestRandomProductions(t *testing.T) {
	random, opened := rand.New(rand.NewPCG(3, 4)), 0
	for range 150 {
		l := producing(t, studio, "a", "b")
		encoded, approved, leases := map[string]bool{}, map[int32]bool{}, []eventlog.Version{0}
		for range 120 {
			lease := leases[max(len(leases)-1-random.IntN(3), 0)]
			claim := archive.Claim{Step: []string{"encode", "thumb", "ship"}[random.IntN(3)], Tasks: 2}
			commands := []archive.Command{claim, claim, completed(lease), completed(lease), approve(l.Pending().Number), archive.Wake{}}
			if random.IntN(5) == 0 {
				l.now = l.now.Add(20 * time.Second)
				commands = []archive.Command{
					retitle(fmt.Sprint(random.IntN(3))), reject(l.Pending().Number),
					archive.Discard{},
					archive.Retry{},
					archive.Delete{},
					archive.Restore{},
					archive.Restore{},
					edit(archive.FieldParts, files(fmt.Sprint(random.IntN(3)), "b")),
					archive.Answer{Lease: lease, Outcome: archive.FailedForGood, Message: "bad"},
				}
			}
			cmd, before := commands[random.IntN(len(commands))], l.Archive
			if _, err := l.when(cmd); err != nil {
				continue
			}
			leases = append(leases, l.leases...)
			if task := flow.Leased(before.Run, lease, 0); cmd == archive.Command(completed(lease)) && task.GetStep() == "encode" {
				for _, part := range before.Content.GetParts() {
					encoded[part.GetFilename()] = encoded[part.GetFilename()] || part.GetCid() == task.GetCid()
				}
			}
			if review, ok := cmd.(archive.Review); ok && review.Verdict == apiv1.Verdict_VERDICT_APPROVE {
				approved[review.Revision] = true
			}
			for _, part := range l.LiveContent.GetParts() {
				if !encoded[part.GetFilename()] || !approved[l.Live().Number] {
					t.Fatalf("%T opened revision %d early", cmd, l.Live().Number)
				}
			}
			if archive.TabOf(l.Status()) == apiv1.Tab_TAB_IN_PROGRESS && len(l.Queues()) == 0 {
				t.Fatalf("after %T nobody can find %v", cmd, l.Run)
			}
		}
		if l.Live().Exists() {
			opened++
		}
		l.replays()
	}
	if opened < 30 {
		t.Errorf("only %d archives opened", opened)
	}
}

func (l *life) replays() {
	l.t.Helper()
	var (
		run      *storedpb.Run
		timeline flow.Timeline
	)
	log := slices.Concat(l.log, []eventlog.Entry{{}})
	for i, entry := range l.log {
		testenv.OK(l.t, timeline.Add(entry, log[i+1]))
		if entry.Type == eventlog.TypeStep {
			event, err := storedpb.StepEventOf(entry)
			testenv.OK(l.t, err)
			run = flow.Evolve(run, entry, event)
		}
	}
	same(l.t, "the run replays", proto.Equal(run, l.Run), true)
	got, want := map[string]storedpb.TaskStatus{}, map[string]storedpb.TaskStatus{}
	for _, span := range timeline.Spans(l.now) {
		if span.Current {
			got[fmt.Sprint(span.Step, span.CID)] = span.Status
		}
	}
	for _, task := range run.GetTasks() {
		want[fmt.Sprint(task.GetStep(), task.GetCid())] = task.GetStatus()
	}
	same(l.t, "timeline", got, want)
}

func TestTheDefaultFlowHasATimeline(t *testing.T) {
	l := given(t, submit("a"), retitle("b"), reject(2), retitle("c"), archive.Lock{}, approve(3), retitle("d"))
	var (
		timeline flow.Timeline
		got      []string
	)
	for _, entry := range l.log {
		testenv.OK(t, timeline.Add(entry, eventlog.Entry{}))
	}
	for _, span := range timeline.Spans(10) {
		got = append(got, fmt.Sprint(span.Revision, span.Status, span.Wait, span.Current))
	}
	same(t, "reviews", got, []string{
		"1 TASK_STATUS_SUPERSEDED 1µs false", "2 TASK_STATUS_REJECTED 1µs false", "3 TASK_STATUS_PASSED 2µs false", "4 TASK_STATUS_WAITING 3µs true",
	})
}

func TestAnImportedVideoKeepsItsAge(t *testing.T) {
	row := imported("old", apiv1.State_STATE_OPEN)
	row.CreatedAt = eventlog.TimeOf(time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC))
	same(t, "published", given(t, row).PublishedAt(), row.CreatedAt)
	row.Visibility = apiv1.Visibility_VISIBILITY_PRIVATE
	same(t, "published while private", given(t, row).PublishedAt(), 0)
}

func TestAResubmitRepeatsOnlyTheReview(t *testing.T) {
	l := producing(t, studio, "a")
	l.pass("encode")
	l.must(reject(1), archive.Resubmit{})
	l.stands("in_review e:passed t:waiting r:waiting s:blocked")
	l.refuses(approve(1), "STALE_REVISION")
	l.refuses(archive.Resubmit{}, "NOT_REJECTED")
}

// The run ended when the revision went live, which must not let new files pass for the default flow's.
func TestAnEditOfAWithdrawnRevisionGoesThroughItsFlow(t *testing.T) {
	l := producing(t, studio, "a")
	l.must(show(apiv1.Visibility_VISIBILITY_PRIVATE), approve(1))
	l.pass("encode", "thumb", "ship")
	l.must(archive.Edit{
		Input: archive.Input{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC, PublishAt: l.now.Add(time.Hour)},
		Mask:  []archive.Field{archive.FieldVisibility, archive.FieldPublishAt},
	})
	l.stands("scheduled")
	l.must(edit(archive.FieldParts, files("b")))
	l.stands("in_review e:waiting t:blocked r:waiting s:blocked")
}

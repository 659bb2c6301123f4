package production_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// persist repeats a call for as long as the server is away.
func persist[Request, Reply any](ctx context.Context, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), req Request) (Reply, error) {
	for {
		reply, err := call(ctx, req, grpc.WaitForReady(true))
		if code := status.Code(err); code != codes.Unavailable && code != codes.ResourceExhausted {
			return reply, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

type job struct {
	aid, cid int64
	step     string
}

// plant is workers that crash, fail, fall silent and answer twice.
type plant struct {
	t         *testing.T
	tasks     apiv1.TaskServiceClient
	passed    sync.Map // of job, stored before the server is told
	abandoned sync.Map // of task ids
	answers   atomic.Int64
}

func (p *plant) work(ctx context.Context, step string) {
	for ctx.Err() == nil {
		claim, err := persist(ctx, p.tasks.ClaimTasks, &apiv1.ClaimTasksRequest{Step: step, MaxTasks: 32, Wait: durationpb.New(time.Second)})
		p.check(ctx, err)
		var answering sync.WaitGroup
		for _, task := range claim.GetTasks() {
			answering.Go(func() { p.check(ctx, p.answer(ctx, task)) })
		}
		answering.Wait()
	}
}

func (p *plant) check(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && client.Reason(err) != "LEASE_ENDED" {
		p.t.Error(err)
	}
}

func (p *plant) answer(ctx context.Context, task *apiv1.Task) (err error) {
	defer p.answers.Add(1)
	for _, part := range task.GetContent().GetParts() {
		if !p.has(task.GetAid(), part.GetCid(), "transcode") || !p.has(task.GetAid(), part.GetCid(), "copyright") || !p.has(task.GetAid(), 0, "review") {
			return fmt.Errorf("archive %d was handed out for distribution early", task.GetAid())
		}
	}
	luck := rand.IntN(100)
	switch {
	case task.GetPart().GetFilename() == "corrupt":
		_, err = persist(ctx, p.tasks.FailTask, &apiv1.FailTaskRequest{Id: task.GetId(), Reason: "no video stream", Permanent: true})
	case luck < 2 && task.GetAttempt() == 1:
		p.abandoned.Store(task.GetId(), true)
	case luck < 5:
		_, err = persist(ctx, p.tasks.FailTask, &apiv1.FailTaskRequest{Id: task.GetId(), Reason: "out of memory"})
	default:
		p.passed.Store(job{task.GetAid(), task.GetPart().GetCid(), task.GetStep()}, true)
		if _, err = persist(ctx, p.tasks.CompleteTask, &apiv1.CompleteTaskRequest{Id: task.GetId(), RequestId: "done"}); err == nil && luck < 15 {
			if _, err = persist(ctx, p.tasks.FailTask, &apiv1.FailTaskRequest{Id: task.GetId(), Reason: "twice", Permanent: true}); err == nil {
				return errors.New("a second answer was accepted")
			}
		}
	}
	return err
}

func (p *plant) has(aid, cid int64, step string) bool {
	_, passed := p.passed.Load(job{aid, cid, step})
	return passed
}

func (p *plant) review(ctx context.Context, c *servertest.Client) {
	for ctx.Err() == nil {
		page, err := persist(ctx, apiv1.NewProductionServiceClient(c.Conn).ListReviews, &apiv1.ListReviewsRequest{PageSize: 100})
		p.check(ctx, err)
		var reviewing sync.WaitGroup
		for _, review := range page.GetReviews() {
			reviewing.Go(func() {
				p.passed.Store(job{aid: review.GetArchive().GetAid(), step: "review"}, true)
				_, err := persist(ctx, c.Archives.ReviewArchive, approval(review.GetArchive()))
				p.check(ctx, err)
			})
		}
		reviewing.Wait()
		time.Sleep(50 * time.Millisecond)
	}
}

func inParallel(t *testing.T, n int, each func(int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(64)
	for i := range n {
		group.Go(func() error { return each(i) })
	}
	testenv.OK(t, group.Wait())
}

func TestTheExampleFlowThroughCrashesAndAMove(t *testing.T) {
	t.Parallel()
	count, lease := 200, "3s"
	if os.Getenv("GAOJIAN_TEST_LONG") != "" {
		count, lease = 10_000, "10s"
	}
	example, err := os.ReadFile("../../deploy/flows.yaml")
	testenv.OK(t, err)
	hurried := regexp.MustCompile(`backoff: .*`).ReplaceAllString(string(example), "backoff: 20ms")
	file := flowFile(t, regexp.MustCompile(`timeout: .*`).ReplaceAllString(hurried, "timeout: "+lease))
	s := servertest.Spawn(t, testenv.SQLite(t), "--shards=2", "--flows", file)
	admin, production := s.As(auth.Admin), apiv1.NewProductionServiceClient(s.Conn)

	archives := make([]*apiv1.Archive, count)
	inParallel(t, count, func(i int) error {
		req := &apiv1.SubmitArchiveRequest{Title: fmt.Sprint("第", i), CategoryId: int32(i % 3)}
		for part := range 1 + i%5 {
			req.Parts = append(req.Parts, &apiv1.PartInput{Filename: fmt.Sprint(part), DurationSeconds: new(int32(60))})
		}
		if i%49 == 0 {
			req.Parts[0].Filename = "corrupt"
		}
		change, err := persist(creatorOn(t, s.Client, int64(1+i), []string{"web", "partner"}[i%2]), s.Archives.SubmitArchive, req)
		archives[i] = change.GetArchive()
		return err
	})

	p := &plant{t: t, tasks: apiv1.NewTaskServiceClient(s.Conn)}
	working, stop := context.WithCancel(s.As(auth.Worker))
	reviewing, stopReviews := context.WithCancel(admin)
	var staff sync.WaitGroup
	defer func() { stop(); stopReviews(); staff.Wait() }()
	for _, step := range []string{"transcode", "transcode", "copyright", "copyright", "distribute"} {
		staff.Go(func() { p.work(working, step) })
	}
	staff.Go(func() { p.review(reviewing, s.Client) })

	await := func(done func() bool) {
		for seen, since := int64(0), time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
			if now := p.answers.Load(); now != seen {
				seen, since = now, time.Now()
			} else if time.Since(since) > time.Minute {
				t.Fatalf("production is stuck: %s", s.CLI("production", "backlog"))
			}
		}
	}
	await(func() bool { return p.answers.Load() > int64(count) })
	// The archives in flight must not notice that the flows have changed.
	testenv.OK(t, os.WriteFile(file, []byte("flows: [{name: other, steps: [{name: review}]}]"), 0o600))
	s.CLI("flows", "set", file)
	s.Restart()
	s.CLI("shard", "move", "0", "--to", "sqlite://"+filepath.Join(t.TempDir(), "moved.db"), "--cutover")
	t.Logf("%d tasks were handled when the shard had moved", p.answers.Load())
	await(func() bool { return p.answers.Load() > int64(4*count) })
	s.Restart()
	await(func() bool {
		stuck, err := persist(admin, production.ListStuck, &apiv1.ListStuckRequest{OlderThan: durationpb.New(0), PageSize: 1})
		testenv.OK(t, err)
		time.Sleep(200 * time.Millisecond)
		return len(stuck.GetHoldups()) == 0 && stuck.GetNextPageToken() == ""
	})
	for id := range p.abandoned.Range {
		_, err := persist(working, p.tasks.CompleteTask, &apiv1.CompleteTaskRequest{Id: fmt.Sprint(id)})
		testenv.Equal(t, "a late answer", client.Reason(err), "LEASE_ENDED")
	}

	took := make([]time.Duration, count)
	inParallel(t, count, func(i int) (err error) {
		took[i], err = p.audit(admin, s.Client, archives[i])
		return err
	})
	checkPercentiles(t, s.Client, archives, took)
	s.Verify()
}

// audit checks how an archive ended, and returns its time to first open by its history, or zero.
func (p *plant) audit(ctx context.Context, c *servertest.Client, a *apiv1.Archive) (time.Duration, error) {
	history, err := c.Archives.ListHistory(ctx, &apiv1.ListHistoryRequest{Id: a.GetBvid()})
	if err != nil {
		return 0, err
	}
	first, last := history.GetEvents()[0], history.GetEvents()[len(history.GetEvents())-1]
	if last.GetState() == apiv1.State_STATE_FAILED {
		now, err := c.Archives.GetArchive(ctx, &apiv1.GetArchiveRequest{Id: a.GetBvid()})
		if reason := now.GetFailure().GetReason(); reason == "" || reason == "twice" || now.GetPublishedAt() != nil {
			return 0, errors.Join(err, fmt.Errorf("failed as %v", now))
		}
		return 0, nil
	}
	timeline, err := apiv1.NewProductionServiceClient(c.Conn).GetTimeline(ctx, &apiv1.GetTimelineRequest{Id: a.GetBvid()})
	if last.GetState() != apiv1.State_STATE_OPEN || len(timeline.GetSteps()) != 2*len(a.GetParts())+2 {
		return 0, errors.Join(err, fmt.Errorf("ended as %v", timeline))
	}
	for _, step := range timeline.GetSteps() {
		if !p.has(a.GetAid(), step.GetCid(), step.GetStep()) || step.GetOutcome() != apiv1.StepStatus_STEP_STATUS_PASSED ||
			step.GetFinishedAt().AsTime().After(timeline.GetPublishedAt().AsTime()) {
			return 0, fmt.Errorf("opened early: %v", timeline)
		}
	}
	return last.GetTime().AsTime().Sub(first.GetTime().AsTime()), nil
}

func checkPercentiles(t *testing.T, c *servertest.Client, archives []*apiv1.Archive, took []time.Duration) {
	t.Helper()
	admin, production := c.As(auth.Admin), apiv1.NewProductionServiceClient(c.Conn)
	for _, period := range []*apiv1.Period{{}, {Channel: new("web"), CategoryId: new(int32(1)), TimeZone: "Asia/Kathmandu"}} {
		var want []time.Duration
		for i, a := range archives {
			if took[i] != 0 && (period.Channel == nil || a.GetChannel() == "web" && a.GetCategoryId() == 1) {
				want = append(want, took[i])
			}
		}
		slices.Sort(want)
		if period.Channel == nil {
			t.Logf("%d of %d opened", len(want), len(archives))
			testenv.Equal(t, "most opened and some failed", len(want) > len(archives)*9/10 && len(want) < len(archives), true)
		}
		total := awaitOpens(t, c, period, len(want)).GetTotal()
		for share, got := range map[float64]*durationpb.Duration{50: total.GetP50(), 90: total.GetP90(), 95: total.GetP95(), 99: total.GetP99()} {
			testenv.Equal(t, fmt.Sprint("p", share), got.AsDuration(), want[int(math.Ceil(share*float64(len(want))/100))-1])
		}
		slowest, err := production.ListSlowest(admin, &apiv1.ListSlowestRequest{Period: period})
		testenv.OK(t, err)
		testenv.Equal(t, "the slowest", slowest.GetArchives()[0].GetTimeToFirstOpen().AsDuration(), slices.Max(want))
	}
}

package web_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
)

// withSteps has every video pass two steps before its review.
func withSteps(t *testing.T) func(*server.Config) {
	file := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(file, []byte("flows: [{name: f, steps: [{name: probe}, {name: scan}, {name: review, after: [probe, scan]}]}]"), 0o600))
	return func(c *server.Config) { c.Flows = file }
}

// claimTasks has a worker take n tasks of a step.
func (s site) claimTasks(step string, n int) (tasks []*apiv1.Task) {
	s.t.Helper()
	for len(tasks) < n {
		claimed, err := apiv1.NewTaskServiceClient(s.Conn).ClaimTasks(s.As(auth.Worker), &apiv1.ClaimTasksRequest{Step: step, MaxTasks: int32(min(n-len(tasks), 32))})
		testenv.OK(s.t, err)
		tasks = append(tasks, claimed.GetTasks()...)
	}
	return tasks
}

func (s site) failTasks(step string, n int) {
	s.t.Helper()
	for _, task := range s.claimTasks(step, n) {
		_, err := apiv1.NewTaskServiceClient(s.Conn).FailTask(s.As(auth.Worker), &apiv1.FailTaskRequest{Id: task.GetId(), Reason: step + " broke", Permanent: true})
		testenv.OK(s.t, err)
	}
}

func TestStaffReachAndMendEveryHoldupInChromium(t *testing.T) {
	t.Parallel()
	s := start(t, withSteps(t))
	ids := s.submitMany(1, 16)
	s.failTasks("probe", 16)
	s.failTasks("scan", 16)
	staff, last := s.tabOf(startBrowser(t), reviewer), ids[15]

	staff.open("/review/" + last)
	staff.await(`!document.getElementById("approve")`)
	staff.open("/operations")
	staff.sees("#all-failed", "See all 32")
	staff.follow(click("#all-failed"))
	staff.follow(click("#last"))
	staff.sees(".pager", "31–32 of 32")
	staff.sees(".holdups li:first-child", "probe broke")
	staff.sees(".holdups li:last-child", "scan broke")

	staff.follow(click(".holdups li:last-child summary"), write(".holdups li:last-child [name=reason]", "Scanned by hand"), click(".holdups li:last-child .danger"))
	staff.sees("#notice", "The step scan was skipped.")
	staff.sees(".pager", "31–31 of 31")
	staff.follow(click(".holdups [action$=retry] button"))
	staff.sees(".pager", "1–30 of 30")

	// A worker takes the task and hangs, so staff take it back.
	s.claimTasks("probe", 1)
	staff.open("/studio/archives/" + last)
	staff.sees("#timeline", "Scanned by hand")
	staff.follow(click("#timeline [action$=retry] button"))
	staff.sees("#timeline", "Waiting")
	staff.follow(click("#timeline summary"), click("#timeline .danger"))
	testenv.Equal(t, "state", s.archive(last).GetState(), apiv1.State_STATE_IN_REVIEW)
	staff.open("/studio/archives/" + last + "/history")
	staff.sees(".events", "A step failed")
	staff.sees(".events", "Ready for review")
	s.signIn(creator(1)).get("/studio/archives/"+ids[0]).is(http.StatusOK, "Try the failed steps again").lacks("/skip")
}

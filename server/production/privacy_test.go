package production_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// everythingAbout joins all that a caller can read of one of creator 7's archives.
func everythingAbout(t *testing.T, s *servertest.Server, a *apiv1.Archive, caller auth.Principal) (all string) {
	t.Helper()
	var headers []string
	if caller.Role == auth.Gateway {
		headers = []string{"Gaojian-Mid: 7"}
	}
	s.Verify() // The list has caught up afterwards.
	path := "archives/" + a.GetBvid()
	for _, path := range []string{path, path + "/history", path + "/timeline", "creators/7/archives", "creators/7/archives.csv", "creators/7/archives.jsonl"} {
		reply := s.REST(s.Token(caller), "GET /v1/"+path, "", headers...)
		testenv.Equal(t, "the status of "+path, reply.Status, 200)
		all += reply.Body
	}
	return all
}

func lacks(t *testing.T, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is in %s", secret, text)
		}
	}
}

var owners = []auth.Principal{{Role: auth.Creator, MID: 7}, {Role: auth.Gateway}}

func TestCreatorsDoNotLearnWhoActed(t *testing.T) {
	t.Parallel()
	const reviewersTrace = "0af7651916cd43dd8448eb211c80319c"
	s, ok := start(t, testenv.SQLite(t), probing), changed(t)
	reviewer := client.WithToken(t.Context(), s.Token(auth.Principal{Role: auth.Reviewer, Subject: "zq-ann"}))
	admin := client.WithToken(t.Context(), s.Token(auth.Principal{Role: auth.Admin, Subject: "zq-bob"}))
	worker := client.WithToken(t.Context(), s.Token(auth.Principal{Role: auth.Worker, Subject: "zq-host"}))

	a, tasks := ok(s.Archives.SubmitArchive(s.Creator(7), draft("t", "f"))), apiv1.NewTaskServiceClient(s.Conn)
	claim, err := tasks.ClaimTasks(worker, &apiv1.ClaimTasksRequest{Step: "probe"})
	testenv.OK(t, err)
	_, err = tasks.FailTask(worker, &apiv1.FailTaskRequest{Id: claim.GetTasks()[0].GetId(), Reason: "no audio"})
	testenv.OK(t, err)
	ok(apiv1.NewProductionServiceClient(s.Conn).SkipStep(admin, &apiv1.SkipStepRequest{Id: a.GetBvid(), Step: "probe"}))
	ok(s.Archives.ReviewArchive(metadata.AppendToOutgoingContext(reviewer, "traceparent", "00-"+reviewersTrace+"-b7ad6b7169203331-01"), approval(a)))
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: a.GetBvid(), Reason: "a claim"}))

	for _, owner := range owners {
		seen := everythingAbout(t, s, a, owner)
		lacks(t, seen, "zq-", "reviewer", "admin", reviewersTrace)
		contains(t, seen, `"staff"`, `"worker"`, `"creator:7"`, "no audio", "a claim")
	}
	contains(t, everythingAbout(t, s, a, auth.Principal{Role: auth.Reviewer}), "reviewer:zq-ann", "admin:zq-bob", "worker:zq-host", reviewersTrace)
}

func TestOnlyAMarkedLineOfAProgramReachesTheCreator(t *testing.T) {
	t.Parallel()
	const generic = "the step could not be done"
	for name, test := range map[string]struct{ script, reason string }{
		"no mark":      {`echo password=hunter2 >&2`, generic},
		"marked lines": {`echo "$CREATOR_MARK early" >&2; echo "$CREATOR_MARK $1 has no audio" >&2; seq 2000 >&2; echo password=hunter2 >&2`, `"cat.mp4 has no audio"`},
		"no last newline": {
			`echo password=hunter2 >&2; printf '%s' "$CREATOR_MARK" >&2; printf ' too short' >&2`, `"too short"`,
		},
		"a mark within a line": {`echo "CREATOR_MARK=$CREATOR_MARK password=hunter2" >&2`, generic},
		"an empty marked line": {`echo "$CREATOR_MARK" >&2; echo password=hunter2 >&2`, generic},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, testenv.SQLite(t), probing)
			a := changed(t)(s.Archives.SubmitArchive(s.Creator(7), draft("t", "cat.mp4")))
			worked := s.TryCLI("worker", "--step=probe", "--until-idle", "--", "sh", "-c", test.script+"; exit 3", "sh", "/srv/zq-media/{filename}")
			contains(t, worked.Stderr, "hunter2", "exit status 3", a.GetBvid())

			// The store does not have it, so neither have staff's replies, the topics or a backup.
			for _, caller := range append(owners, auth.Principal{Role: auth.Admin}) {
				seen := everythingAbout(t, s, a, caller)
				lacks(t, seen, "hunter2", "zq-media")
				contains(t, seen, "STATE_FAILED", test.reason)
			}
			contains(t, s.CLI("production", "timeline", a.GetBvid()), "worker:cli")
		})
	}
}

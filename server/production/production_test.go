package production_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const probing = "flows: [{name: f, steps: [{name: probe, per: part, retries: 0}, {name: review}]}]"

func flowFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func start(t *testing.T, store sqldb.URL, flows string) *servertest.Server {
	t.Helper()
	return servertest.Start(t, store, func(c *server.Config) {
		c.Shards = 2
		if flows != "" {
			c.Flows = flowFile(t, flows)
		}
	})
}

func creatorOn(t *testing.T, c *servertest.Client, mid int64, channel string) context.Context {
	return client.WithToken(t.Context(), c.Token(auth.Principal{Role: auth.Creator, MID: idgen.MID(mid), Channel: channel}))
}

func draft(title string, files ...string) *apiv1.SubmitArchiveRequest {
	req := &apiv1.SubmitArchiveRequest{Title: title}
	for _, file := range files {
		req.Parts = append(req.Parts, &apiv1.PartInput{Filename: file, DurationSeconds: new(int32(30))})
	}
	return req
}

func approval(a *apiv1.Archive) *apiv1.ReviewArchiveRequest {
	return &apiv1.ReviewArchiveRequest{Id: a.GetBvid(), Revision: a.GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}
}

// changed returns a function that takes the archive from a mutation that must succeed.
func changed(t *testing.T) func(*apiv1.ArchiveChange, error) *apiv1.Archive {
	return func(change *apiv1.ArchiveChange, err error) *apiv1.Archive {
		t.Helper()
		testenv.OK(t, err)
		return change.GetArchive()
	}
}

func awaitOpens(t *testing.T, c *servertest.Client, period *apiv1.Period, opens int) (report *apiv1.Statistics) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		report, err = apiv1.NewProductionServiceClient(c.Conn).GetStatistics(c.As(auth.Admin), &apiv1.GetStatisticsRequest{Period: period})
		if err == nil && report.GetTotal().GetOpens() != int64(opens) {
			return fmt.Errorf("the total is %v, want %d opens", report.GetTotal(), opens)
		}
		return err
	})
	return report
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from %s", want, text)
		}
	}
}

func TestAWorkerRunsAProgramAndACreatorRetries(t *testing.T) {
	t.Parallel()
	s, ok, media := start(t, testenv.SQLite(t), probing), changed(t), t.TempDir()
	a := ok(s.Archives.SubmitArchive(s.Creator(7), draft("t", "one; $(two).mp4", "late.mp4")))
	escape := ok(s.Archives.SubmitArchive(s.Creator(8), draft("t", "../"+filepath.Base(media)+"/late.mp4")))
	work := func() string {
		return s.CLI("worker", "--step", "probe", "--until-idle", "--parallel=2", "--", "cat", "-", media+"/{filename}")
	}
	testenv.OK(t, os.WriteFile(filepath.Join(media, "one; $(two).mp4"), []byte("frames"), 0o600))
	contains(t, work(), `"bvid":"`+a.GetBvid(), "frames")

	creator, path := s.Token(auth.Principal{Role: auth.Creator, MID: 7}), " /v1/archives/"+a.GetBvid()
	contains(t, s.REST(creator, "GET"+path, "").Body, "STATE_FAILED", "the step could not be done")
	contains(t, s.CLI("production", "failed"), a.GetBvid(), "not a plain relative path")
	testenv.Equal(t, "another's timeline", s.REST(creator, "GET /v1/archives/"+escape.GetBvid()+"/timeline", "").Status, http.StatusNotFound)
	testenv.Equal(t, "another's retry", s.REST(creator, "POST /v1/archives/"+escape.GetBvid()+":retry", "{}").Status, http.StatusNotFound)

	testenv.OK(t, os.WriteFile(filepath.Join(media, "late.mp4"), nil, 0o600))
	contains(t, s.REST(creator, "POST"+path+":retry", "{}").Body, "STATE_IN_REVIEW")
	contains(t, s.CLI("production", "stuck", "--older-than=0s", "--step=probe"), a.GetBvid())
	testenv.Equal(t, "stuck for an hour", strings.Contains(s.CLI("production", "stuck"), a.GetBvid()), false)
	work()
	testenv.Equal(t, "state", ok(s.Archives.ReviewArchive(s.As(auth.Reviewer), approval(a))).GetState(), apiv1.State_STATE_OPEN)
	contains(t, s.REST(creator, "GET"+path+"/timeline", "").Body, "ATTEMPT_OUTCOME_FAILED", "the step could not be done")
	contains(t, s.CLI("production", "skip", escape.GetBvid(), "--step=probe", "--reason=checked by hand"), "in review")
	contains(t, s.CLI("production", "timeline", escape.GetBvid()), "skipped", "checked by hand")

	probe := awaitOpens(t, s.Client, nil, 1).GetSteps()[0]
	testenv.Equal(t, "video seconds", probe.GetVideoSeconds(), 60)
	testenv.Equal(t, "speed", probe.GetVideoSecondsPerWorkSecond(), 60/probe.GetWork().AsDuration().Seconds())

	ok(s.Archives.EditArchive(s.Creator(7), &apiv1.EditArchiveRequest{Id: a.GetBvid(), Changes: &apiv1.ArchiveChanges{Title: "u"}}))
	queue, err := apiv1.NewProductionServiceClient(s.Conn).ListReviews(s.As(auth.Reviewer), new(apiv1.ListReviewsRequest))
	testenv.OK(t, err)
	edit := queue.GetReviews()[1]
	testenv.Equal(t, "the edit", fmt.Sprint(edit.GetLive().GetTitle(), edit.GetChangedFields(), edit.GetArchive().GetTitle()), "t[title]u")
	s.Verify()
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	store, ok := testenv.SQLite(t), changed(t)
	s := start(t, store, "")
	creator, reviewer := s.Creator(7), s.As(auth.Reviewer)
	scheduled := func(in time.Duration) *apiv1.Archive {
		req := draft("t", "f")
		req.PublishAt = timestamppb.New(time.Now().Add(in))
		return ok(s.Archives.SubmitArchive(creator, req))
	}
	move := func(a *apiv1.Archive, to *timestamppb.Timestamp) *apiv1.Archive {
		return ok(s.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{
			Id: a.GetBvid(), Changes: &apiv1.ArchiveChanges{PublishAt: to}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"publish_at"}},
		}))
	}
	unapproved, cancelled, moved, distant := scheduled(time.Millisecond), scheduled(time.Hour), scheduled(time.Hour), scheduled(time.Hour)
	for _, a := range []*apiv1.Archive{cancelled, moved, distant, ok(s.Archives.SubmitArchive(creator, draft("plain", "f")))} {
		ok(s.Archives.ReviewArchive(reviewer, approval(a)))
	}
	_, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{{Mid: 7, Title: "imported"}}})
	testenv.OK(t, err)
	testenv.Equal(t, "once cancelled", move(cancelled, nil).GetState(), apiv1.State_STATE_OPEN)
	due := time.Now().Add(time.Second).Truncate(time.Microsecond)
	move(moved, timestamppb.New(due))
	s.Stop()
	time.Sleep(time.Until(due))

	s = start(t, store, "")
	start(t, store, "")
	total := awaitOpens(t, s.Client, nil, 3).GetTotal()
	testenv.Equal(t, "submits and measured opens", [2]int64{total.GetSubmits(), total.GetMeasured()}, [2]int64{5, 1})
	for a, want := range map[*apiv1.Archive]string{unapproved: "submitted ", distant: "submitted approved ", moved: "submitted approved rescheduled released "} {
		history, err := s.Archives.ListHistory(s.Creator(7), &apiv1.ListHistoryRequest{Id: a.GetBvid()})
		testenv.OK(t, err)
		var got string
		for _, event := range history.GetEvents() {
			got += event.GetType() + " "
			if event.GetType() == "released" {
				now, err := s.Archives.GetArchive(s.Creator(7), &apiv1.GetArchiveRequest{Id: a.GetBvid()})
				testenv.OK(t, err)
				testenv.Equal(t, "published_at", now.GetPublishedAt().AsTime(), event.GetTime().AsTime())
				testenv.Equal(t, "early", event.GetTime().AsTime().Before(due), false)
			}
		}
		testenv.Equal(t, "history", got, want)
	}
}

// filesHolding fails if a file goes away under it, as a running broker's may.
func filesHolding(dir, text string) (names []string, err error) {
	err = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(name)
		if bytes.Contains(data, []byte(text)) {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func TestAPurgedTitleIsNowhere(t *testing.T) {
	t.Parallel()
	const secret = "zq-secret-title"
	s, ok := start(t, sqldb.URL{}, probing), changed(t)
	creator, admin, worker := s.Creator(7), s.Token(auth.Principal{Role: auth.Admin}), s.As(auth.Worker)
	a := ok(s.Archives.SubmitArchive(creator, draft(secret, secret+".mp4")))
	tasks := apiv1.NewTaskServiceClient(s.Conn)
	claim, err := tasks.ClaimTasks(worker, &apiv1.ClaimTasksRequest{Step: "probe"})
	testenv.OK(t, err)
	_, err = tasks.FailTask(worker, &apiv1.FailTaskRequest{Id: claim.GetTasks()[0].GetId(), Reason: "cannot read " + secret})
	testenv.OK(t, err)
	s.CLI("production", "skip", a.GetBvid(), "--step=probe", "--reason", secret)
	ok(s.Archives.ReviewArchive(s.As(auth.Reviewer), approval(a)))
	ok(s.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: a.GetBvid(), Changes: &apiv1.ArchiveChanges{Description: secret}}))

	subscriber := s.Token(auth.Principal{Role: auth.Subscriber, Topics: []string{"archive.public.v1", "archive.production.v1"}})
	showing := func(want bool) error {
		for path, token := range map[string]string{
			"archives/" + a.GetBvid(): admin, "archives/" + a.GetBvid() + "/history": admin, "archives/" + a.GetBvid() + "/timeline": admin,
			"archives/" + a.GetBvid() + "?version=1": admin, "public/archives/" + a.GetBvid(): "", "creators/7/archives?query=secret": admin,
			"reviews": admin, "production/slowest": admin, "events?topic=archive.public.v1": subscriber, "events?topic=archive.production.v1": subscriber,
		} {
			if reply := s.REST(token, "GET /v1/"+path, ""); strings.Contains(reply.Body, secret) != want || reply.Status >= http.StatusInternalServerError {
				return fmt.Errorf("%s: %v", path, reply)
			}
		}
		return nil
	}
	testenv.Eventually(t, func() error { return showing(true) })
	inBroker := func(want bool) error {
		held, err := filesHolding(s.Config.DataDir, secret)
		if err != nil {
			return err
		}
		if found := strings.Contains(strings.Join(held, " "), ".blk"); found != want {
			return fmt.Errorf("it is in %v", held)
		}
		return nil
	}
	testenv.Eventually(t, func() error { return inBroker(true) })

	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: a.GetBvid()}))
	testenv.Equal(t, "the purge's reply", ok(s.Archives.PurgeArchive(creator, &apiv1.PurgeArchiveRequest{Id: a.GetBvid()})).GetTitle(), "")
	testenv.Eventually(t, func() error { return showing(false) })
	testenv.Eventually(t, func() error { return inBroker(false) })
	s.Verify()
	s.CLI("rebuild", "list")
	s.Verify()
	s.Stop()
	held, err := filesHolding(s.Config.DataDir, secret)
	testenv.OK(t, err)
	testenv.Equal(t, "files that hold it", fmt.Sprint(held), "[]")
}

func TestSpansJoinTheClientsTrace(t *testing.T) {
	const traceID, clientSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	var ids sync.Map // by the span's name and its parent's id
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &export) != nil {
			t.Error("an export cannot be decoded")
			return
		}
		for _, span := range export.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			if fmt.Sprintf("%x", span.GetTraceId()) == traceID {
				ids.Store(fmt.Sprintf("%s under %x", span.GetName(), span.GetParentSpanId()), fmt.Sprintf("%x", span.GetSpanId()))
			}
		}
	}))
	t.Cleanup(sink.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	s := start(t, testenv.SQLite(t), probing)

	traced := metadata.AppendToOutgoingContext(s.Creator(7), "traceparent", "00-"+traceID+"-"+clientSpan+"-01")
	a := changed(t)(s.Archives.SubmitArchive(traced, draft("t", "f")))
	contains(t, s.CLI("worker", "--step=probe", "--until-idle", "--", "printenv", "TRACEPARENT"), traceID)
	timeline, err := apiv1.NewProductionServiceClient(s.Conn).GetTimeline(s.Creator(7), &apiv1.GetTimelineRequest{Id: a.GetBvid()})
	testenv.OK(t, err)
	testenv.Equal(t, "traces", timeline.GetSteps()[0].GetTraceId()+timeline.GetSteps()[0].GetAttempts()[0].GetTraceId(), traceID+traceID)
	testenv.Eventually(t, func() error {
		submit, _ := ids.Load("command Submit under " + clientSpan)
		for _, name := range []string{"command Answer", "project list", "publish archive.production.v1"} {
			if _, found := ids.Load(fmt.Sprint(name, " under ", submit)); !found {
				return fmt.Errorf("the submit's span %v has no child %q", submit, name)
			}
		}
		return nil
	})
}

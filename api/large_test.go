package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// stock has a call refuse a reply that a gRPC client with its default settings would.
var stock = grpc.MaxCallRecvMsgSize(4 << 20)

// widest returns text that takes four bytes for each character.
func widest(characters int) string { return strings.Repeat("𠀀", characters) }

// submitLarge submits an archive of about 0.8 KB a part, or 2.8 KB with the longest filenames.
func submitLarge(t *testing.T, s *servertest.Server, parts, filename int) *apiv1.Archive {
	t.Helper()
	part := &apiv1.PartInput{Filename: widest(filename), Title: new(widest(content.MaxTitle))}
	saved, err := s.Archives.SubmitArchive(s.Creator(7), &apiv1.SubmitArchiveRequest{Title: "large", Parts: slices.Repeat([]*apiv1.PartInput{part}, parts)}, stock)
	testenv.OK(t, err)
	return saved.GetArchive()
}

func approveFirst(t *testing.T, s *servertest.Server, id string) {
	t.Helper()
	_, err := s.Archives.ReviewArchive(s.As(auth.Reviewer), &apiv1.ReviewArchiveRequest{Id: id, Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	testenv.OK(t, err)
}

func withFlow(t *testing.T, steps string) func(*server.Config) {
	file := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(file, []byte("flows: [{name: f, steps: ["+steps+", {name: review}]}]"), 0o600))
	return func(c *server.Config) { c.Flows = file }
}

// allPages follows a list's tokens, and returns its items.
func allPages[Page interface{ GetNextPageToken() string }, Item any](t *testing.T, items func(Page) []Item, get func(token string) (Page, error)) (all []Item) {
	t.Helper()
	for token := ""; ; {
		page, err := get(token)
		testenv.OK(t, err)
		all, token = append(all, items(page)...), page.GetNextPageToken()
		if token == "" {
			return all
		}
	}
}

func sortedIDs[Item interface{ GetArchive() *apiv1.Archive }](items []Item) string {
	var ids []string
	for _, item := range items {
		ids = append(ids, item.GetArchive().GetBvid())
	}
	return fmt.Sprint(slices.Sorted(slices.Values(ids)))
}

func TestEveryPageOfLargeArchivesFitsAStockClient(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		s := servertest.Start(t, store, twoShards, withFlow(t, "{name: probe, retries: 0}"))
		production, tasks, admin := apiv1.NewProductionServiceClient(s.Conn), apiv1.NewTaskServiceClient(s.Conn), s.As(auth.Admin)
		var ids []string
		for range 9 {
			ids = append(ids, submitLarge(t, s, 600, 1).GetBvid())
		}
		slices.Sort(ids)
		want := fmt.Sprint(ids)

		testenv.Equal(t, "the reviews", sortedIDs(allPages(t, (*apiv1.ListReviewsResponse).GetReviews, func(token string) (*apiv1.ListReviewsResponse, error) {
			return production.ListReviews(admin, &apiv1.ListReviewsRequest{PageToken: token}, stock)
		})), want)
		testenv.Equal(t, "the stuck", sortedIDs(allPages(t, (*apiv1.ListHoldupsResponse).GetHoldups, func(token string) (*apiv1.ListHoldupsResponse, error) {
			return production.ListStuck(admin, &apiv1.ListStuckRequest{Step: "probe", OlderThan: durationpb.New(0), PageToken: token}, stock)
		})), want)

		for claimed := 0; claimed < len(ids); {
			claim, err := tasks.ClaimTasks(s.As(auth.Worker), &apiv1.ClaimTasksRequest{Step: "probe", MaxTasks: archive.MaxClaim}, stock)
			testenv.OK(t, err)
			if len(claim.GetTasks()) == 0 {
				t.Fatalf("a claim got nothing after %d tasks", claimed)
			}
			for _, task := range claim.GetTasks() {
				_, err := tasks.FailTask(s.As(auth.Worker), &apiv1.FailTaskRequest{Id: task.GetId(), Reason: "no"})
				testenv.OK(t, err)
				claimed++
			}
		}
		testenv.Equal(t, "the failed", sortedIDs(allPages(t, (*apiv1.ListHoldupsResponse).GetHoldups, func(token string) (*apiv1.ListHoldupsResponse, error) {
			return production.ListFailed(admin, &apiv1.ListFailedRequest{PageToken: token}, stock)
		})), want)

		for _, id := range ids {
			_, err := production.SkipStep(admin, &apiv1.SkipStepRequest{Id: id, Step: "probe"})
			testenv.OK(t, err)
			approveFirst(t, s, id)
		}
		testenv.Eventually(t, func() error {
			got := sortedIDs(allPages(t, (*apiv1.ListSlowestResponse).GetArchives, func(token string) (*apiv1.ListSlowestResponse, error) {
				return production.ListSlowest(admin, &apiv1.ListSlowestRequest{PageToken: token}, stock)
			}))
			if got != want {
				return fmt.Errorf("the slowest are %s, want %s", got, want)
			}
			return nil
		})

		s.Verify() // The C side has caught up afterwards.
		refusal := s.REST("", "GET /v1/public/archives:batchGet?ids="+strings.Join(ids, ","), "")
		testenv.Equal(t, "the status of too large a batch", refusal.Status, http.StatusBadRequest)
		testenv.Equal(t, "its reason", client.Reason(errorOf(t, refusal)), "REPLY_TOO_LARGE")
		batch, err := s.Viewers.BatchGetPublicArchives(t.Context(), &apiv1.BatchGetPublicArchivesRequest{Ids: ids[1:]}, stock)
		testenv.OK(t, err)
		testenv.Equal(t, "the archives of a batch that fits", len(batch.GetArchives()), len(ids)-1)
	})
}

func TestAReviewOfTwoOfTheLargestRevisionsFitsAStockClient(t *testing.T) {
	t.Parallel()
	s := start(t)
	id := submitLarge(t, s, archive.MaxParts, archive.MaxFilename).GetBvid()
	approveFirst(t, s, id)
	_, err := s.Archives.EditArchive(s.Creator(7), &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: "edited"}}, stock)
	testenv.OK(t, err)
	page, err := apiv1.NewProductionServiceClient(s.Conn).ListReviews(s.As(auth.Reviewer), new(apiv1.ListReviewsRequest), stock)
	testenv.OK(t, err)
	review := page.GetReviews()[0]
	testenv.Equal(t, "the review",
		fmt.Sprintln(len(review.GetArchive().GetParts()), review.GetLive().GetTitle(), review.GetLivePartsOmitted(), review.GetChangedFields()), "1000 large true [title]\n")
}

func TestATimelineOfLongReasonsComesInPages(t *testing.T) {
	t.Parallel()
	const parts = 1000
	s := servertest.Start(t, testenv.SQLite(t), twoShards, withFlow(t, "{name: probe, per: part}"))
	production, id := apiv1.NewProductionServiceClient(s.Conn), submitLarge(t, s, parts, 1).GetBvid()
	reason := widest(archive.MaxReason)
	// With its attempt, each of these steps has the reason twice.
	for range 10 {
		_, err := apiv1.NewTaskServiceClient(s.Conn).ClaimTasks(s.As(auth.Worker), &apiv1.ClaimTasksRequest{Step: "probe", MaxTasks: archive.MaxClaim})
		testenv.OK(t, err)
	}
	_, err := production.SkipStep(s.As(auth.Admin), &apiv1.SkipStepRequest{Id: id, Step: "probe", Reason: reason})
	testenv.OK(t, err)

	explained := map[int64]bool{}
	steps := allPages(t, (*apiv1.Timeline).GetSteps, func(token string) (*apiv1.Timeline, error) {
		page, err := production.GetTimeline(s.Creator(7), &apiv1.GetTimelineRequest{Id: id, PageToken: token}, stock)
		testenv.Equal(t, "the progress", [2]int32{page.GetTasksDone(), page.GetTasks()}, [2]int32{parts, parts + 1})
		return page, err
	})
	for _, step := range steps {
		if step.GetReason() == reason {
			explained[step.GetCid()] = true
		}
	}
	testenv.Equal(t, "the steps, and the parts that have the reason", [2]int{len(steps), len(explained)}, [2]int{parts + 1, parts})
}

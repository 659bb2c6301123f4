package api_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestReviewsAreCountedSkippedAndClaimed(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		const waiting, reviewers = 2100, 6 // More wait than one read of the shards passes over.
		s := servertest.Start(t, store, func(c *server.Config) { c.Shards = 2 })
		production, staff := apiv1.NewProductionServiceClient(s.Conn), s.As(auth.Admin)
		for some := range slices.Chunk(make([]struct{}, waiting), 700) {
			req := new(apiv1.ImportArchivesRequest)
			for range some {
				req.Rows = append(req.Rows, &apiv1.ImportRow{Aid: rand.Int64N(1<<50) + 1, Mid: 1, Title: "A", State: apiv1.State_STATE_IN_REVIEW})
			}
			_, err := s.Imports.ImportArchives(staff, req)
			testenv.OK(t, err)
		}
		req := &apiv1.ListReviewsRequest{PageSize: 100}
		queue, err := rpc.All(staff, production.ListReviews, req, &req.PageToken, (*apiv1.ListReviewsResponse).GetReviews)
		testenv.OK(t, err)
		at := func(i int) string { return queue[i].GetArchive().GetBvid() }
		for _, skip := range []int{1, 2000, 2001, waiting - 1} {
			page, err := production.ListReviews(staff, &apiv1.ListReviewsRequest{Skip: int32(skip), WithTotal: true})
			testenv.OK(t, err)
			testenv.Equal(t, fmt.Sprint("after skipping ", skip), fmt.Sprint(page.GetReviews()[0].GetArchive().GetBvid(), page.GetTotalSize()), fmt.Sprint(at(skip), waiting))
		}

		var claiming sync.WaitGroup
		numbers := make([]int64, reviewers)
		for i := range numbers {
			reviewer := client.WithToken(t.Context(), s.Token(auth.Principal{Role: auth.Reviewer, Subject: fmt.Sprint(i)}))
			claiming.Go(func() {
				claim, err := production.ClaimReview(reviewer, &apiv1.ClaimReviewRequest{})
				if numbers[i] = claim.GetNumber(); err != nil {
					t.Error(err)
				}
			})
		}
		claiming.Wait()
		testenv.Equal(t, "claimed at once", fmt.Sprint(slices.Sorted(slices.Values(numbers))), "[1 2 3 4 5 6]")

		claim := func(req *apiv1.ClaimReviewRequest) *apiv1.ReviewClaim {
			claim, err := production.ClaimReview(staff, req)
			testenv.OK(t, err)
			return claim
		}
		byID := func(i int) *apiv1.ReviewClaim {
			return claim(&apiv1.ClaimReviewRequest{Which: &apiv1.ClaimReviewRequest_Id{Id: at(i)}})
		}
		before := func(i int) string {
			return claim(&apiv1.ClaimReviewRequest{Which: &apiv1.ClaimReviewRequest_Before{Before: byID(i).GetPlace()}}).GetBvid()
		}
		testenv.Equal(t, "the first is with", byID(0).GetTakenBy(), fmt.Sprint("reviewer:", slices.Index(numbers, 1)))
		testenv.Equal(t, "before the last", before(waiting-1), at(waiting-2))
		testenv.Equal(t, "before the first that is free", before(reviewers), "")
	})
}

func TestAChangeCanExpectAVersion(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards = 2 })
	saved, err := s.Archives.SubmitArchive(s.Creator(1), &apiv1.SubmitArchiveRequest{Title: "A", Parts: []*apiv1.PartInput{{Filename: "a"}}})
	testenv.OK(t, err)
	path, admin := "/v1/archives/"+saved.GetArchive().GetBvid(), s.Token(auth.Principal{Role: auth.Admin})
	for request, body := range map[string]string{
		"PATCH " + path + "?expected_version=2":  `{"title": "B"}`,
		"DELETE " + path + "?expected_version=0": "",
	} {
		testenv.Equal(t, request, strings.Contains(s.REST(admin, request, body).Body, "STALE_VERSION"), true)
	}
	for _, verb := range []string{"discardEdit", "resubmit", "restore", "purge", "lock", "unlock", "retry"} {
		testenv.Equal(t, verb, strings.Contains(s.REST(admin, "POST "+path+":"+verb, `{"expected_version": 2}`).Body, "STALE_VERSION"), true)
	}
	for versions, want := range map[string]string{"[2]": "STALE_VERSION", "[1, 1]": "one for each id"} {
		body := fmt.Sprintf(`{"ids": [%q], "expected_versions": %s}`, saved.GetArchive().GetBvid(), versions)
		testenv.Equal(t, body, strings.Contains(s.REST(admin, "POST /v1/archives:batchDelete", body).Body, want), true)
	}
	for _, version := range []int{1, 1, 2} { // A retry gets the first reply, whatever it expects.
		reply := s.REST(admin, "POST "+path+":lock", fmt.Sprintf(`{"request_id": "once", "expected_version": %d}`, version))
		testenv.Equal(t, "status", reply.Status, http.StatusOK)
	}
}

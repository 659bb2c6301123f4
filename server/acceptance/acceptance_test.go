// Package acceptance_test holds the product to its guarantees from outside:
// whole servers on each engine, driven by the API and the command line.
package acceptance_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// long asks for the full sizes, and for the checks that need a quiet machine.
var long = os.Getenv("GAOJIAN_TEST_LONG") != ""

func size(usual, full int) int {
	if long {
		return full
	}
	return usual
}

func twoShards(c *server.Config) { c.Shards = 2 }

func draft(title string) *apiv1.SubmitArchiveRequest {
	return &apiv1.SubmitArchiveRequest{Title: title, Parts: []*apiv1.PartInput{{Filename: "a.mp4"}}}
}

func retitle(id, title string) *apiv1.EditArchiveRequest {
	return &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: title}}
}

func approval(a *apiv1.Archive) *apiv1.ReviewArchiveRequest {
	return &apiv1.ReviewArchiveRequest{Id: a.GetBvid(), Revision: a.GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}
}

// must returns a function that passes on a mutation's reply, or ends the test.
func must(t *testing.T) func(*apiv1.ArchiveChange, error) *apiv1.ArchiveChange {
	return func(change *apiv1.ArchiveChange, err error) *apiv1.ArchiveChange {
		t.Helper()
		testenv.OK(t, err)
		return change
	}
}

// listAll follows a list to its last page.
func listAll(ctx context.Context, c *servertest.Client, req *apiv1.ListArchivesRequest) (all []*apiv1.Archive, err error) {
	for {
		page, err := c.Lists.ListArchives(ctx, req)
		if err != nil {
			return nil, err
		}
		all = append(all, page.GetArchives()...)
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			if int(page.GetTotalSize()) != len(all) {
				return nil, fmt.Errorf("the pages hold %d archives, and total_size is %d", len(all), page.GetTotalSize())
			}
			return all, nil
		}
	}
}

// shows reports an error unless viewers see that title; the empty one means that they see nothing.
func shows(ctx context.Context, c *servertest.Client, id, title string) error {
	got, err := c.Viewers.GetPublicArchive(ctx, &apiv1.GetPublicArchiveRequest{Id: id})
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	if got.GetTitle() != title {
		return fmt.Errorf("viewers see %s as %q, want %q", id, got.GetTitle(), title)
	}
	return nil
}

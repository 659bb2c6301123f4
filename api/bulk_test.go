package api_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// bulkRig is a server with some archives, most of them bulkOwner's.
type bulkRig struct {
	*servertest.Server
	apiv1.BulkServiceClient
	t *testing.T
}

const bulkOwner = 7

func newBulkRig(t *testing.T, rows ...*apiv1.ImportRow) bulkRig {
	t.Helper()
	s := servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards = 2 })
	r := bulkRig{Server: s, BulkServiceClient: apiv1.NewBulkServiceClient(s.Conn), t: t}
	if len(rows) > 0 {
		loaded, err := s.Imports.ImportArchives(s.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: rows})
		testenv.OK(t, err)
		r.awaitList(loaded.GetConsistencyToken())
	}
	return r
}

func bulkRow(aid int64, tags ...string) *apiv1.ImportRow {
	return &apiv1.ImportRow{Aid: aid, Mid: bulkOwner, Title: fmt.Sprint("video ", aid), Description: "about", Tags: tags}
}

func (r bulkRig) owner() context.Context { return r.Creator(bulkOwner) }

func (r bulkRig) awaitList(token string) {
	r.t.Helper()
	_, err := r.Lists.ListArchives(r.owner(), &apiv1.ListArchivesRequest{Mid: bulkOwner, ConsistencyToken: []string{token}})
	testenv.OK(r.t, err)
}

func (r bulkRig) get(id string) *apiv1.Archive {
	r.t.Helper()
	a, err := r.Archives.GetArchive(r.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id})
	testenv.OK(r.t, err)
	return a
}

func (r bulkRig) tags(id string) string { return strings.Join(r.get(id).GetTags(), " ") }

// outcomes spells each result as changed, same or its error's reason.
func (r bulkRig) outcomes(reply *apiv1.BatchResults, err error) string {
	r.t.Helper()
	testenv.OK(r.t, err)
	var words []string
	for _, result := range reply.GetResults() {
		switch {
		case result.GetError() != nil:
			words = append(words, client.Reason(status.ErrorProto(result.GetError())))
		case result.GetChanged():
			words = append(words, "changed")
		default:
			words = append(words, "same")
		}
	}
	return strings.Join(words, " ")
}

func TestBulkEditAnswersForEachArchive(t *testing.T) {
	t.Parallel()
	foreign, trashed, full := bulkRow(3, "old"), bulkRow(4), bulkRow(5)
	foreign.Mid, trashed.State = 8, apiv1.State_STATE_DELETED
	for i := range content.MaxTags {
		full.Tags = append(full.Tags, fmt.Sprint(i))
	}
	r := newBulkRig(t, bulkRow(1, "old", "kept"), bulkRow(2, "new"), foreign, trashed, full)
	req := &apiv1.BatchEditArchivesRequest{
		Ids: []string{"1", "2", "3", "4", "5", "6", "x"}, RequestId: "r", DryRun: true, AddTags: []string{"new", "new"}, RemoveTags: []string{"old"},
	}
	const want = "changed same ARCHIVE_NOT_FOUND ARCHIVE_DELETED TOO_MANY_TAGS ARCHIVE_NOT_FOUND INVALID_ID"
	testenv.Equal(t, "a dry run", r.outcomes(r.BatchEditArchives(r.owner(), req)), want)
	testenv.Equal(t, "tags after it", r.tags("1"), "old kept")
	req.DryRun = false
	testenv.Equal(t, "results", r.outcomes(r.BatchEditArchives(r.owner(), req)), want)
	testenv.Equal(t, "tags", r.tags("1"), "kept new")
	testenv.Equal(t, "another creator's tags", r.tags("3"), "old")
	testenv.Equal(t, "the approved revision", r.get("1").GetLiveRevision(), 1)

	undo := &apiv1.BatchEditArchivesRequest{Ids: []string{"1"}, RequestId: "r", RemoveTags: []string{"new"}}
	testenv.Equal(t, "a reused request id", r.outcomes(r.BatchEditArchives(r.owner(), undo)), "REQUEST_ID_REUSED")
	undo.RequestId = "u"
	testenv.Equal(t, "undoing", r.outcomes(r.BatchEditArchives(r.owner(), undo)), "changed")
	testenv.Equal(t, "restoring", r.outcomes(r.BatchRestoreArchives(r.owner(), &apiv1.BatchRestoreArchivesRequest{Ids: []string{"4", "1"}})), "changed same")
	req.Ids = []string{"4", idgen.AID(1).BVID()}
	testenv.Equal(t, "a retry with other ids", r.outcomes(r.BatchEditArchives(r.owner(), req)), "changed same")
	testenv.Equal(t, "tags after the retry", r.tags("1"), "kept")

	remove := &apiv1.BatchDeleteArchivesRequest{Ids: []string{"2", "3"}}
	testenv.Equal(t, "the owner's delete", r.outcomes(r.BatchDeleteArchives(r.owner(), remove)), "changed ARCHIVE_NOT_FOUND")
	testenv.Equal(t, "an admin's delete, which takes over the owner's", r.outcomes(r.BatchDeleteArchives(r.As(auth.Admin), remove)), "changed changed")
	r.Verify()
}

func TestBulkTagsAddedAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	r := newBulkRig(t, bulkRow(1))
	var callers sync.WaitGroup
	for i := range 20 {
		ctx := r.owner()
		callers.Go(func() {
			_, err := r.BatchEditArchives(ctx, &apiv1.BatchEditArchivesRequest{Ids: []string{"1"}, AddTags: []string{fmt.Sprint(i)}})
			testenv.Equal(t, "error", err, nil)
		})
	}
	callers.Wait()
	testenv.Equal(t, "tags", len(r.get("1").GetTags()), 20)
}

func TestBulkEditOverREST(t *testing.T) {
	t.Parallel()
	r := newBulkRig(t, bulkRow(1, "a"))
	token := r.Token(auth.Principal{Role: auth.Creator, MID: bulkOwner})
	reply := r.REST(token, "POST /v1/archives:batchEdit",
		`{"ids": ["1", "2"], "changes": {"description": "", "categoryId": 3, "visibility": "VISIBILITY_PRIVATE"}}`)
	testenv.Equal(t, "status", reply.Status, http.StatusOK)
	testenv.Equal(t, "names the missing archive", strings.Contains(reply.Body, "ARCHIVE_NOT_FOUND"), true)
	a := r.get("1")
	testenv.Equal(t, "fields", fmt.Sprintf("%q %d %v %v", a.GetDescription(), a.GetCategoryId(), a.GetVisibility(), a.GetTags()), `"" 3 VISIBILITY_PRIVATE [a]`)

	for body, field := range map[string]string{
		`{"ids": ["1"]}`:                    "update_mask",
		`{"add_tags": ["b"]}`:               "ids",
		`{"ids": ["1"], "add_tags": [" "]}`: "add_tags[0]",

		`{"ids": ["1"], "add_tags": ["b"], "remove_tags": ["b"]}`:         "remove_tags[0]",
		`{"ids": ["1"], "add_tags": ["b"], "changes": {"tags": []}}`:      "tags",
		`{"ids": ["1"], "changes": {"parts": [{"filename": "a.mp4"}]}}`:   "parts",
		`{"ids": ["1"], "changes": {"visibility": null, "title": "new"}}`: "visibility",
	} {
		reply := r.REST(token, "POST /v1/archives:batchEdit", body)
		if reply.Status != http.StatusBadRequest || !strings.Contains(reply.Body, `"`+field+`"`) {
			t.Errorf("%s gave %d %s, want a refusal of %s", body, reply.Status, reply.Body, field)
		}
	}
	_, err := r.BatchDeleteArchives(r.owner(), &apiv1.BatchDeleteArchivesRequest{Ids: strings.Fields(strings.Repeat("1 ", 101))})
	testenv.Equal(t, "101 ids", status.Code(err), codes.InvalidArgument)
	testenv.Equal(t, "version after the refusals", r.get("1").GetVersion(), a.GetVersion())
}

func TestBulkCommandsReachEveryMatch(t *testing.T) {
	t.Parallel()
	rows := []*apiv1.ImportRow{bulkRow(1, "other")}
	for aid := range int64(130) {
		rows = append(rows, bulkRow(aid+2, "old"))
	}
	r := newBulkRig(t, rows...)
	says := func(want string, args ...string) {
		t.Helper()
		if got := r.CLI(append([]string{"bulk"}, args...)...); !strings.Contains(got, want) {
			t.Errorf("bulk %v printed %q, want %q", args, got, want)
		}
	}

	unasked := r.TryCLI("bulk", "delete", "7")
	testenv.Equal(t, "asks for --yes", unasked.Status == 1 && strings.Contains(unasked.Stderr, "--yes"), true)
	says("131 matched: 131 changed", "delete", "7", "--dry-run")
	// Each of these takes its archives out of the list that it reads.
	says("130 matched: 130 changed", "edit", "7", "--query=old", "--remove-tag=old", "--add-tag=new", "--yes")
	says("0 matched", "edit", "7", "--query=old", "--remove-tag=old")
	says(`"matched":130,"changed":130`, "delete", "7", "--query=new", "--yes", "--json")

	for _, caller := range []auth.Principal{{Role: auth.Creator, MID: bulkOwner}, {Role: auth.Gateway}} {
		says("1 matched", "visibility", "7", "private", "--yes", "--token", r.Token(caller))
	}
	testenv.Equal(t, "visibility", r.get("1").GetVisibility(), apiv1.Visibility_VISIBILITY_PRIVATE)
	refused := r.TryCLI("bulk", "edit", "7", "--tab=trash", "--query=2", "--title=t", "--yes")
	testenv.Equal(t, "lists refusals and fails", refused.Status == 1 && strings.Contains(refused.Stderr, idgen.AID(2).BVID()+": "), true)
	says("130 matched: 130 changed", "restore", "7", "--yes")
	testenv.Equal(t, "tags", r.tags("131"), "new")
}

func TestTheOperatorsCommandsAreRecordedAsTheirs(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.CreatorRate, c.CreatorBurst = 0.001, 2 })
	owner := creatorToken(s, 7)
	id := submit(t, s, owner).GetBvid()
	s.Verify() // The list has caught up afterwards.
	s.CLI("bulk", "edit", "7", "--add-tag=a", "--yes")
	s.CLI("bulk", "visibility", "7", "private", "--yes")
	s.CLI("archive", "edit", id, "--title=b")
	s.CLI("bulk", "delete", "7", "--yes")

	var actors []string
	for _, event := range history(t, s, id) {
		actors = append(actors, event.GetActor())
	}
	testenv.Equal(t, "the actors", strings.Join(actors, " "), "creator:7 admin:cli admin:cli admin:cli admin:cli")
	// Had they spent the creator's writes, this would be refused for its rate.
	testenv.Equal(t, "the creator's restore", client.Reason(errorOf(t, s.REST(owner, "POST /v1/archives/"+id+":restore", ""))), "DELETED_BY_STAFF")
}

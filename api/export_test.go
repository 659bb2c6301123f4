package api_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/query"
)

// everyStanding takes open archives through each mix of the facts that decide what viewers see.
func (r bulkRig) everyStanding() (ids []string) {
	t, owner, staff := r.t, r.owner(), r.As(auth.Admin)
	ok := func(change *apiv1.ArchiveChange, err error) {
		testenv.OK(t, err)
		r.awaitList(change.GetConsistencyToken())
	}
	for _, content := range []string{"open", "edited", "edit rejected", "edit scheduled", "edit undone", "never approved", "scheduled"} {
		for facts := range 8 {
			row := bulkRow(int64(len(ids)+1), "a|b", "稿件")
			row.Title, row.Counts, row.Parts = `=SUM(1,"2")`, &apiv1.Counts{View: 5}, []*apiv1.Part{{Filename: "a.mp4"}}
			tomorrow := timestamppb.New(time.Now().Add(24 * time.Hour))
			switch content {
			case "never approved":
				row.State = apiv1.State_STATE_IN_REVIEW
			case "scheduled":
				row.PublishAt = tomorrow
			}
			loaded, err := r.Imports.ImportArchives(staff, &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{row}})
			testenv.OK(t, err)
			id := fmt.Sprint(row.GetAid())
			ids = append(ids, id)

			if strings.HasPrefix(content, "edit") {
				ok(r.Archives.EditArchive(owner, &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: "unapproved", PublishAt: tomorrow}}))
			}
			if content == "edit undone" {
				ok(r.Archives.EditArchive(owner, &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Title: row.GetTitle()}}))
			}
			if verdict, given := map[string]apiv1.Verdict{"edit rejected": apiv1.Verdict_VERDICT_REJECT, "edit scheduled": apiv1.Verdict_VERDICT_APPROVE}[content]; given {
				testenv.Eventually(t, func() error { // production comes before review
					_, err := r.Archives.ReviewArchive(staff, &apiv1.ReviewArchiveRequest{Id: id, Revision: 2, Verdict: verdict, Reason: "because"})
					return err
				})
			}
			if facts&1 != 0 {
				ok(r.Archives.EditArchive(owner, &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}}))
			}
			if facts&2 != 0 {
				ok(r.Archives.LockArchive(staff, &apiv1.LockArchiveRequest{Id: id, Reason: []string{"", "piracy"}[facts&1]}))
			}
			if facts&4 != 0 {
				remover := owner
				if facts&1 != 0 {
					remover = staff
				}
				ok(r.Archives.DeleteArchive(remover, &apiv1.DeleteArchiveRequest{Id: id}))
			}
			r.awaitList(loaded.GetConsistencyToken())
		}
	}
	return ids
}

// facts returns what the shard holds of an archive, with each revision's title.
// An import approves no pending revision, so every stage but a rejection counts as one.
func (r bulkRig) facts(id string) string {
	r.t.Helper()
	aid, err := idgen.Parse(id)
	testenv.OK(r.t, err)
	a, _, err := query.NewArchives(r.Store).Get(r.t.Context(), 0, aid)
	testenv.OK(r.t, err)
	return fmt.Sprintf("shown %q, live %q, newest %q, pending %t, rejected %t, at %d, locked %t, removed by %v, reasons %q",
		a.PublicView().GetTitle(), a.LiveContent.GetTitle(), a.Content.GetTitle(), a.Pending().Exists(),
		a.Progress() == storedpb.Progress_PROGRESS_REJECTED, a.PublishAt(), a.Locked(), a.Remover(), a.Reasons)
}

func TestExportComesBackNoMorePublic(t *testing.T) {
	t.Parallel()
	source := newBulkRig(t)
	ids := source.everyStanding()
	for _, format := range []string{"csv", "jsonl"} {
		copied := newBulkRig(t)
		for _, tab := range []string{"all", "trash"} {
			file := filepath.Join(t.TempDir(), "export."+format)
			source.CLI("export", "7", "--tab", tab, "--output", file)
			copied.CLI("import", file)
			again := copied.CLI("import", file)
			testenv.Equal(t, again, strings.Contains(again, "0 created, 0 updated") && strings.Contains(again, " 0 kept"), true)
		}
		for _, id := range ids {
			was, is := source.get(id), copied.get(id)
			kept := func(a *apiv1.Archive) *apiv1.Archive {
				return &apiv1.Archive{
					Mid: a.GetMid(), Title: a.GetTitle(), Description: a.GetDescription(), Tags: a.GetTags(), Parts: a.GetParts(),
					Visibility: a.GetVisibility(), Counts: a.GetCounts(), CreatedAt: a.GetCreatedAt(), PublishedAt: a.GetPublishedAt(),
				}
			}
			if !proto.Equal(kept(was), kept(is)) {
				t.Errorf("%s: %v came back as %v", format, was, is)
			}
			wantState := was.GetState()
			if wantState == apiv1.State_STATE_SCHEDULED || wantState == apiv1.State_STATE_PROCESSING {
				wantState = apiv1.State_STATE_IN_REVIEW
			}
			testenv.Equal(t, format+" state of "+id, is.GetState(), wantState)
			testenv.Equal(t, format+" facts of "+id, copied.facts(id), source.facts(id))
		}
		// Viewers got nothing else in between the events of one row.
		for _, id := range ids {
			aid, err := idgen.Parse(id)
			testenv.OK(t, err)
			for version := range copied.get(id).GetVersion() {
				then, _, err := query.NewArchives(copied.Store).GetAt(t.Context(), 0, aid, eventlog.Version(version+1))
				testenv.OK(t, err)
				shown := fmt.Sprintf("shown %q", then.PublicView().GetTitle())
				testenv.Equal(t, id+" once "+shown, strings.HasPrefix(source.facts(id), shown), true)
			}
		}
		copied.CLI("verify")
	}
}

func TestLargeArchivesAreExportedInPieces(t *testing.T) {
	t.Parallel()
	large := bulkRow(1)
	for cid := range int64(archive.MaxParts) {
		large.Parts = append(large.Parts, &apiv1.Part{Cid: cid + 1, Filename: strings.Repeat("🐈", archive.MaxFilename), Title: strings.Repeat("🐈", 50)})
	}
	source, copied := newBulkRig(t, large, bulkRow(2), bulkRow(3)), newBulkRig(t)
	edited, err := source.Archives.EditArchive(source.owner(), &apiv1.EditArchiveRequest{Id: "1", Changes: &apiv1.ArchiveChanges{Title: "unapproved"}})
	testenv.OK(t, err)
	source.awaitList(edited.GetConsistencyToken())

	request := &apiv1.ExportArchivesRequest{Aids: []int64{3, 4, 1, 2}}
	reply, err := source.Imports.ExportArchives(source.owner(), request)
	testenv.OK(t, err)
	testenv.Equal(t, "rows, and what remains", fmt.Sprint(len(reply.GetRows()), reply.GetRemainingAids()), "1 [1 2]")
	reply, err = source.Imports.ExportArchives(source.Creator(bulkOwner+1), request)
	testenv.OK(t, err)
	testenv.Equal(t, "rows for another creator", len(reply.GetRows()), 0)

	file := filepath.Join(t.TempDir(), "export.csv")
	source.CLI("export", "7", "--output", file)
	testenv.Equal(t, "all are imported", strings.Contains(copied.CLI("import", file), "3 created"), true)
	live, err := copied.Archives.GetArchive(copied.owner(), &apiv1.GetArchiveRequest{Id: "1", Live: true})
	testenv.OK(t, err)
	testenv.Equal(t, "the live revision", fmt.Sprint(live.GetTitle(), len(live.GetParts())), fmt.Sprint(large.GetTitle(), archive.MaxParts))
}

func TestDownloadIsTheListUnderItsRules(t *testing.T) {
	t.Parallel()
	var rows []*apiv1.ImportRow
	for aid := range int64(250) {
		rows = append(rows, bulkRow(aid+1, []string{"odd", "even"}[aid%2]))
	}
	r := newBulkRig(t, rows...)
	owner, gate := r.Token(auth.Principal{Role: auth.Creator, MID: bulkOwner}), r.Token(auth.Principal{Role: auth.Gateway})

	whole := r.REST(gate, "GET /v1/creators/7/archives.csv", "", "Gaojian-Mid: 7")
	testenv.Equal(t, "lines", strings.Count(whole.Body, "\n"), 251)
	testenv.Equal(t, "disposition", whole.Header.Get("Content-Disposition"), `attachment; filename="archives-7.csv"`)
	testenv.Equal(t, "the same as the command's", whole.Body == r.CLI("export", "7"), true)
	testenv.Equal(t, "filtered lines", strings.Count(r.REST(owner, "GET /v1/creators/7/archives.jsonl?query=odd", "").Body, "\n"), 125)

	for _, refused := range []struct {
		token, path string
		status      int
	}{
		{"", "7/archives.csv", http.StatusUnauthorized},
		{owner, "8/archives.csv", http.StatusForbidden},
		{r.Token(auth.Principal{Role: auth.Service}), "7/archives.jsonl", http.StatusForbidden},
		{owner, "x/archives.csv", http.StatusBadRequest},
		{owner, "7/archives.csv?tabb=TAB_TRASH", http.StatusBadRequest},
		{owner, "7/archives.csv?order_by=view", http.StatusBadRequest},
		{owner, "7/archives.csv?skip=10", http.StatusBadRequest},
	} {
		testenv.Equal(t, refused.path, r.REST(refused.token, "GET /v1/creators/"+refused.path, "").Status, refused.status)
	}

	file := filepath.Join(t.TempDir(), "earlier.csv")
	testenv.OK(t, os.WriteFile(file, []byte("earlier"), 0o600))
	testenv.Equal(t, "exit status", r.TryCLI("export", "8", "--token", owner, "-o", file).Status, 1)
	text, err := os.ReadFile(file)
	testenv.OK(t, err)
	testenv.Equal(t, "the file after a failed export", string(text), "earlier")
}

// failingList answers a list's first page, and no other. The page is behind: its open archive has been locked.
type failingList struct{ grpc.ClientConnInterface }

func (failingList) Invoke(_ context.Context, _ string, req, reply any, _ ...grpc.CallOption) error {
	if rows, ok := reply.(*apiv1.ExportArchivesResponse); ok {
		rows.Rows = []*apiv1.ImportRow{{Aid: 1, State: apiv1.State_STATE_LOCKED}, {Aid: 2, State: apiv1.State_STATE_LOCKED, Description: strings.Repeat("x", 20_000)}}
		return nil
	}
	if req.(*apiv1.ListArchivesRequest).GetPageToken() != "" {
		return io.ErrClosedPipe
	}
	page := reply.(*apiv1.ListArchivesResponse)
	page.NextPageToken, page.Archives = "more", []*apiv1.Archive{{Aid: 1, State: apiv1.State_STATE_OPEN}}
	return nil
}

func TestADownloadCutShortDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	mux := gateway.NewServeMux()
	testenv.OK(t, api.Bulk(nil, nil).Routes(t.Context(), mux, failingList{}))
	server := httptest.NewServer(mux)
	defer server.Close()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/v1/creators/7/archives.csv", nil)
	testenv.OK(t, err)
	resp, err := server.Client().Do(req)
	testenv.OK(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testenv.Is(t, err, io.ErrUnexpectedEOF)
	testenv.Equal(t, "the state is the shard's", strings.Contains(string(text), "STATE_LOCKED"), true)
}

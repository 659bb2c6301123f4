// Package download sends a creator's whole list over HTTP, as a file.
//
// A download is a series of ordinary API calls, so their access rules hold and
// one page is in memory at a time. A file that is not whole ends in a broken connection.
package download

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

// PageSize is what a download's request should ask for.
const PageSize = 100

// pageTimeout is how long the reader may take over one page.
const pageTimeout = 2 * time.Minute

var contentTypes = map[rowfile.Format]string{rowfile.CSV: "text/csv; charset=utf-8", rowfile.JSONL: "application/jsonl"}

// File is a list whose first page has been read, so that a refusal could still have a status.
type File struct {
	Name    string // without the extension
	Format  rowfile.Format
	Lists   apiv1.ListServiceClient
	Rows    apiv1.ImportServiceClient
	Request *apiv1.ListArchivesRequest // newest first: in the order of a count, archives would move between pages
	First   *apiv1.ListArchivesResponse
}

// Send writes the reply.
func (f File) Send(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", contentTypes[f.Format])
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.%s"`, f.Name, f.Format))
	w.Header().Set("Cache-Control", "no-store")
	control := http.NewResponseController(w)
	pages := func(yield func(*apiv1.ListArchivesResponse, error) bool) {
		page, err := f.First, error(nil)
		for yield(page, err) && page.GetNextPageToken() != "" {
			f.Request.PageToken = page.GetNextPageToken()
			page, err = f.Lists.ListArchives(ctx, f.Request)
		}
	}
	source := func(req *apiv1.ExportArchivesRequest) (*apiv1.ExportArchivesResponse, error) {
		_ = control.SetWriteDeadline(time.Now().Add(pageTimeout)) // Only a connection that has been taken over has none.
		return f.Rows.ExportArchives(ctx, req)
	}
	if _, err := rowfile.Export(w, f.Format, pages, source); err != nil {
		panic(http.ErrAbortHandler)
	}
}

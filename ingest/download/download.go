// Package download sends a creator's whole list over HTTP, as a file.
//
// A download is a series of ordinary API calls, so their access rules hold and
// one page is in memory at a time, beside the ids of a sorted list. A file that is not whole ends in a broken connection.
package download

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/projections/list"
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
	// Order, unless it is zero, replaces the list's.
	Order list.Order
	// Zone, unless nil, adds local times for a spreadsheet.
	Zone *time.Location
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
	if f.Order != (list.Order{}) && f.Order != list.NewestFirst {
		pages = sorted(pages, f.Order)
	}
	source := func(req *apiv1.ExportArchivesRequest) (*apiv1.ExportArchivesResponse, error) {
		_ = control.SetWriteDeadline(time.Now().Add(pageTimeout)) // Only a connection that has been taken over has none.
		return f.Rows.ExportArchives(ctx, req)
	}
	if _, err := rowfile.Export(rowfile.NewWriter(w, f.Format, f.Zone), pages, source); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// sorted reads a whole list, and then yields its ids in another order.
func sorted(pages iter.Seq2[*apiv1.ListArchivesResponse, error], order list.Order) iter.Seq2[*apiv1.ListArchivesResponse, error] {
	return func(yield func(*apiv1.ListArchivesResponse, error) bool) {
		var places []list.Anchor
		for page, err := range pages {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, a := range page.GetArchives() {
				places = append(places, list.RowOf(a).Anchor(order.Key))
			}
		}
		slices.SortFunc(places, func(a, b list.Anchor) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.AID, b.AID)) })
		if order.Descending {
			slices.Reverse(places)
		}
		for some := range slices.Chunk(places, PageSize) {
			page := new(apiv1.ListArchivesResponse)
			for _, place := range some {
				page.Archives = append(page.Archives, &apiv1.Archive{Aid: int64(place.AID)})
			}
			if !yield(page, nil) {
				return
			}
		}
	}
}

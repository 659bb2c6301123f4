package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/rowfile"
	"github.com/gaojian/gaojian/query"
)

// pageTimeout is how long a download's reader may take over one page.
const pageTimeout = 2 * time.Minute

// download serves a creator's whole list as a file. It is a series of ordinary
// list calls, so their access rules hold and one page is in memory at a time.
type download struct {
	mux         *gateway.ServeMux
	lists       apiv1.ListServiceClient
	format      rowfile.Format
	contentType string
}

func addDownloads(mux *gateway.ServeMux, conn grpc.ClientConnInterface) error {
	add := func(format rowfile.Format, contentType string) error {
		d := download{mux: mux, lists: apiv1.NewListServiceClient(conn), format: format, contentType: contentType}
		return mux.HandlePath(http.MethodGet, "/v1/creators/{mid}/archives."+string(format), d.serve)
	}
	return errors.Join(add(rowfile.CSV, "text/csv; charset=utf-8"), add(rowfile.JSONL, "application/jsonl"))
}

func (d download) serve(w http.ResponseWriter, r *http.Request, path map[string]string) {
	ctx, req, err := d.parse(r, path["mid"])
	if err != nil {
		writeStatus(w, statusOf(err).Err())
		return
	}
	page, err := d.lists.ListArchives(ctx, req)
	if err != nil {
		writeStatus(w, err)
		return
	}
	w.Header().Set("Content-Type", d.contentType)
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="archives-%d.%s"`, req.GetMid(), d.format))
	w.Header().Set("Cache-Control", "no-store")

	control := http.NewResponseController(w)
	_, err = rowfile.Export(w, d.format, func(yield func(*apiv1.ListArchivesResponse, error) bool) {
		for err := error(nil); ; page, err = d.lists.ListArchives(ctx, req) {
			_ = control.SetWriteDeadline(time.Now().Add(pageTimeout)) // Only a connection that has been taken over has none.
			if req.PageToken = page.GetNextPageToken(); !yield(page, err) || req.GetPageToken() == "" {
				return
			}
		}
	})
	if err != nil {
		// The status is sent, so only a broken connection can say that the file is not whole.
		panic(http.ErrAbortHandler)
	}
}

func (d download) parse(r *http.Request, mid string) (context.Context, *apiv1.ListArchivesRequest, error) {
	req := new(apiv1.ListArchivesRequest)
	if err := gateway.PopulateQueryParameters(req, r.URL.Query(), utilities.NewDoubleArray(nil)); err != nil {
		return nil, nil, malformed(err.Error())
	}
	// In the order of a count, archives would move between pages and be missed.
	if req.GetOrderBy() != "" || req.GetPageSize() != 0 || req.GetPageToken() != "" {
		return nil, nil, malformed("a download is the whole list, newest first; leave out order_by, page_size and page_token")
	}
	var err error
	if req.Mid, err = strconv.ParseInt(mid, 10, 64); err != nil {
		return nil, nil, fault.BadField("mid", "must be a positive number")
	}
	req.PageSize = query.MaxPageSize
	ctx, err := gateway.AnnotateContext(r.Context(), d.mux, r, apiv1.ListService_ListArchives_FullMethodName)
	if err != nil {
		return nil, nil, malformed(err.Error())
	}
	return ctx, req, nil
}

package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/download"
	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/internal/fault"
)

// export is the route of a creator's whole list in one format.
type export struct {
	mux    *gateway.ServeMux
	lists  apiv1.ListServiceClient
	rows   apiv1.ImportServiceClient
	format rowfile.Format
}

func addExports(mux *gateway.ServeMux, conn grpc.ClientConnInterface) error {
	add := func(format rowfile.Format) error {
		e := export{mux: mux, lists: apiv1.NewListServiceClient(conn), rows: apiv1.NewImportServiceClient(conn), format: format}
		return mux.HandlePath(http.MethodGet, "/v1/creators/{mid}/archives."+string(format), e.serve)
	}
	return errors.Join(add(rowfile.CSV), add(rowfile.JSONL))
}

func (e export) serve(w http.ResponseWriter, r *http.Request, path map[string]string) {
	ctx, req, err := e.parse(r, path["mid"])
	if err != nil {
		writeStatus(w, statusOf(err).Err())
		return
	}
	first, err := e.lists.ListArchives(ctx, req)
	if err != nil {
		writeStatus(w, err)
		return
	}
	// The request's parameters have been checked as a list's, and are not those of the calls that follow.
	ctx = context.WithValue(ctx, restCallKey{}, (*restCall)(nil))
	download.File{Name: fmt.Sprint("archives-", req.GetMid()), Format: e.format, Lists: e.lists, Rows: e.rows, Request: req, First: first}.Send(ctx, w)
}

func (e export) parse(r *http.Request, mid string) (context.Context, *apiv1.ListArchivesRequest, error) {
	req := new(apiv1.ListArchivesRequest)
	if err := gateway.PopulateQueryParameters(req, r.URL.Query(), utilities.NewDoubleArray(nil)); err != nil {
		return nil, nil, malformed(err.Error())
	}
	if req.GetOrderBy() != "" || req.GetPageSize() != 0 || req.GetPageToken() != "" || req.GetSkip() != 0 {
		return nil, nil, malformed("a download is the whole list, newest first; leave out order_by, page_size, page_token and skip")
	}
	var err error
	if req.Mid, err = strconv.ParseInt(mid, 10, 64); err != nil {
		return nil, nil, fault.BadField("mid", "must be a positive number")
	}
	req.PageSize = download.PageSize
	ctx, err := gateway.AnnotateContext(r.Context(), e.mux, r, apiv1.ListService_ListArchives_FullMethodName)
	if err != nil {
		return nil, nil, malformed(err.Error())
	}
	return ctx, req, nil
}

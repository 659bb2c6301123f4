package web

import (
	"cmp"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/download"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

func (s *site) export(v *visit) error {
	req, badFilter := v.listRequest()
	order, badOrder := v.order()
	if err := cmp.Or(badFilter, badOrder); err != nil {
		return err
	}
	req.PageSize = download.PageSize
	first, behind, err := s.listWritten(v, req)
	if err != nil {
		return err
	}
	file := download.File{Name: fmt.Sprint("archives-", req.GetMid()), Format: rowfile.CSV, Lists: s.lists, Request: req, First: first}
	file.Rows, file.Order, file.Zone = apiv1.NewImportServiceClient(s.Conn), order, v.Zone
	if v.value("format") == string(rowfile.JSONL) {
		file.Format = rowfile.JSONL
	}
	if behind {
		file.Name += "-before-your-last-change" // A download has nowhere else to say so.
	}
	file.Send(v.ctx, v.w)
	return nil
}

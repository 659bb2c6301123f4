package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

type exportCmd struct {
	remote
	filter
	Output string         `short:"o" default:"-" placeholder:"FILE" help:"The file to write. By default, standard output."`
	Format rowfile.Format `default:"" enum:",csv,jsonl" placeholder:"FORMAT" help:"csv or jsonl. By default, as the file's name says, or else csv."`
}

func (c *exportCmd) Run(e *env) error {
	if c.Output == "-" {
		// An export's text is exact, control characters and all.
		if file, ok := e.stdout.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			return errors.New("give --output FILE, or redirect the output")
		}
		_, err := c.export(e, e.stdout, cmp.Or(c.Format, rowfile.CSV))
		return err
	}

	format := cmp.Or(c.Format, rowfile.Format(strings.ToLower(strings.TrimPrefix(filepath.Ext(c.Output), "."))))
	if format != rowfile.CSV && format != rowfile.JSONL {
		return errors.New("name the file .csv or .jsonl, or give --format")
	}
	if info, err := os.Lstat(c.Output); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; redirect the output to it instead", c.Output)
	}
	// The file gets its name only once it is whole, so a failure spares an earlier export.
	draft, err := os.CreateTemp(filepath.Dir(c.Output), filepath.Base(c.Output)+".*")
	if err != nil {
		return err
	}
	archives, err := c.export(e, draft, format)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), c.Output)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	e.printf("Wrote %d archives to %s.\n", archives, c.Output)
	return nil
}

func (c *exportCmd) export(e *env, to io.Writer, format rowfile.Format) (archives int, err error) {
	conn, err := c.dial(e, auth.Admin)
	if err != nil {
		return 0, err
	}
	bar := e.progress(-1, "exporting")
	defer bar.Close()
	ctx := c.actIfGateway(e, conn)
	source := func(req *apiv1.ExportArchivesRequest) (*apiv1.ExportArchivesResponse, error) {
		return rpc.Retrying(apiv1.NewImportServiceClient(conn).ExportArchives)(ctx, req)
	}
	return rowfile.Export(rowfile.NewWriter(to, format, nil), func(yield func(*apiv1.ListArchivesResponse, error) bool) {
		for page, err := range pages(ctx, conn, c.request()) {
			_ = bar.Add(len(page.GetArchives()))
			if !yield(page, err) {
				return
			}
		}
	}, source)
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // --timezone must work where the system has no zone files

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/server"
)

type importCmd struct {
	remote
	output
	File     string                   `arg:"" help:"The file, or - for standard input."`
	Map      map[rowfile.Field]string `mapsep:"none" placeholder:"FIELD=COLUMN" help:"Take a field from a column. May repeat."`
	Set      map[rowfile.Field]string `mapsep:"none" placeholder:"FIELD=VALUE" help:"Give a field one value in every row. May repeat."`
	Timezone string                   `default:"UTC" placeholder:"ZONE" help:"The zone of times that name none, such as Asia/Shanghai (default: ${default})."`
	Encoding string                   `placeholder:"NAME" help:"The text's encoding, such as gbk, if not UTF-8."`
	DryRun   bool                     `help:"Report what would happen, and store nothing. With no server running, only check the rows."`

	IgnoreUnread bool `help:"Go on although columns feed no field. If one of them marks archives as hidden, those are published."`
	Reopen       bool `help:"Let a row's state lift a lock that an import set, or take its archive out of staff's trash."`
}

type importReport struct {
	DryRun    bool     `json:"dry_run"`
	Rows      int      `json:"rows"`
	Created   int      `json:"created"`
	Updated   int      `json:"updated"`
	Unchanged int      `json:"unchanged"`
	Kept      int      `json:"kept"`
	Refused   int      `json:"refused"`
	BadRows   []badRow `json:"bad_rows"`
	Ignored   []string `json:"ignored_columns"`
	Unread    []string `json:"unread_columns"` // those of Ignored that stop an import
}

type badRow struct {
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}

// destination is the server that takes the rows.
type destination struct {
	conn   *grpc.ClientConn
	dryRun bool

	mu      sync.Mutex
	written eventlog.Cursor
}

func (d *destination) load(ctx context.Context, rows []*apiv1.ImportRow) ([]*apiv1.ImportResult, error) {
	resp, err := rpc.Retrying(apiv1.NewImportServiceClient(d.conn).ImportArchives)(ctx, &apiv1.ImportArchivesRequest{Rows: rows, DryRun: d.dryRun})
	if err != nil || d.dryRun {
		return resp.GetResults(), err
	}
	cursor, err := eventlog.ParseCursor(resp.GetConsistencyToken(), math.MaxInt16)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, mark := range cursor {
		d.written = d.written.Cover(mark)
	}
	return resp.GetResults(), err
}

// awaitList lets the next command see the rows. Any creator's list will do, since
// a token waits on its shards. The rows are stored whether or not the list is up.
func (d *destination) awaitList(e *env) {
	if len(d.written) == 0 || e.Err() != nil {
		return
	}
	req := &apiv1.ListArchivesRequest{Mid: 1, PageSize: 1, ConsistencyToken: []string{d.written.String()}}
	if _, err := rpc.Retrying(apiv1.NewListServiceClient(d.conn).ListArchives)(e, req); err != nil {
		fmt.Fprintln(e.stderr, "The rows are stored, but creators' lists do not show them all yet:", printable(rpc.Explain(err)))
	}
}

func (c *importCmd) Run(e *env) error {
	zone, err := time.LoadLocation(c.Timezone)
	if err != nil {
		return fmt.Errorf("--timezone: %w; give a name such as Asia/Shanghai", err)
	}
	file, err := rowfile.Open(c.File, rowfile.Options{Map: c.Map, Set: c.Set, Timezone: zone, Encoding: c.Encoding})
	if err != nil {
		return err
	}
	defer file.Close()
	defer server.ReserveHeap()()

	load := loader(checkRows)
	if conn, err := c.dial(e, auth.Admin); err == nil {
		defer conn.Close()
		to := &destination{conn: conn, dryRun: c.DryRun}
		defer to.awaitList(e)
		load = to.load
	} else if !c.DryRun || !errors.Is(err, server.ErrNotRunning) {
		return err
	}

	spool, mayPublish, err := c.read(e, file)
	if err != nil {
		return fmt.Errorf("nothing was stored: %w", err)
	}
	defer spool.Close()
	report := importReport{DryRun: c.DryRun, BadRows: []badRow{}, Ignored: append([]string{}, file.Ignored()...), Unread: append([]string{}, file.Unread()...)}
	if mayPublish && len(report.Unread) > 0 && !c.IgnoreUnread && !file.SetsState() {
		if c.JSON {
			err = e.printJSON(report)
		}
		return errors.Join(errUnread(report.Unread), err)
	}

	err = c.send(e, spool, load, &report)
	if err := errors.Join(err, c.print(e, report)); err != nil {
		return err
	}
	if report.Refused > 0 {
		return errReported
	}
	return nil
}

// errUnread names only ways on that publish nothing unseen, since people follow a message's advice without weighing it.
func errUnread(columns []string) error {
	return fmt.Errorf("nothing was stored, since rows would be public and these columns, which may say that some are hidden, feed no field: %s. "+
		"Name a column's field with --map FIELD=COLUMN, or keep every row from viewers with --set visibility=private; `gaojian import --help` has the other choices",
		strings.Join(columns, ", "))
}

// read spools the whole file, and reports whether a row may publish its archive.
// A fault of the file ends the import, since what could not be read may hide an earlier row's archive.
func (c *importCmd) read(e *env, file *rowfile.Reader) (spool *ingest.Spool, mayPublish bool, err error) {
	var fileErr error
	bar := e.progress(file.Size(), "reading", progressbar.OptionShowBytes(true))
	defer bar.Close()
	spool, err = ingest.NewSpool(e, func(yield func(rowfile.Row) bool) {
		for n := 0; ; n++ {
			var row rowfile.Row
			if row, fileErr = file.Next(); fileErr != nil {
				return
			}
			if row.Err == nil {
				row.Archive.Reopen = c.Reopen
				mayPublish = mayPublish || ingest.MayPublish(row.Archive)
			}
			if !yield(row) {
				return
			}
			if n%ingest.MaxRows == 0 {
				_ = bar.Set64(file.BytesRead())
			}
		}
	})
	if err == nil && !errors.Is(fileErr, io.EOF) {
		return nil, false, errors.Join(fileErr, spool.Close())
	}
	return spool, mayPublish, err
}

func (c *importCmd) send(e *env, spool *ingest.Spool, load loader, report *importReport) error {
	bar := e.progress(int64(spool.Len()), "importing")
	defer bar.Close()
	return sendSpool(e, spool, load, func(batch *rowBatch) {
		for _, bad := range report.add(batch) {
			if c.JSON && len(report.BadRows) < maxListed {
				report.BadRows = append(report.BadRows, bad)
				continue
			}
			_ = bar.Clear()
			fmt.Fprintf(e.stderr, "line %d: %s\n", bad.Line, printable(bad.Cause))
		}
		_ = bar.Add(len(batch.rows))
	})
}

// add counts the rows of a batch that has been answered, and returns the bad ones.
func (r *importReport) add(batch *rowBatch) (bad []badRow) {
	for row, result := range batch.outcomes {
		r.Rows++
		switch result.GetOutcome() {
		case apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED:
			r.Created++
		case apiv1.ImportOutcome_IMPORT_OUTCOME_UPDATED:
			r.Updated++
		case apiv1.ImportOutcome_IMPORT_OUTCOME_UNCHANGED:
			r.Unchanged++
		case apiv1.ImportOutcome_IMPORT_OUTCOME_KEPT:
			r.Kept++
		default:
			r.Refused++
			bad = append(bad, badRow{Line: row.Line, Cause: result.GetCause()})
		}
	}
	return bad
}

// checkRows stands in for a server with an empty store.
func checkRows(_ context.Context, rows []*apiv1.ImportRow) ([]*apiv1.ImportResult, error) {
	results := make([]*apiv1.ImportResult, len(rows))
	for i, row := range rows {
		results[i] = &apiv1.ImportResult{Outcome: apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED}
		if _, err := ingest.Order(command.Call{}, row); err != nil {
			results[i] = &apiv1.ImportResult{Outcome: apiv1.ImportOutcome_IMPORT_OUTCOME_REFUSED, Cause: err.Error()}
		}
	}
	return results, nil
}

func (c *importCmd) print(e *env, r importReport) error {
	if c.JSON {
		return e.printJSON(r)
	}
	if len(r.Ignored) > 0 {
		e.printf("Columns that feed no field (see --map): %s\n", printable(strings.Join(r.Ignored, ", ")))
	}
	if r.DryRun {
		e.printf("Dry run; nothing was stored. ")
	}
	e.printf("%d rows: %d created, %d updated, %d unchanged, %d kept as changed here, %d refused.\n", r.Rows, r.Created, r.Updated, r.Unchanged, r.Kept, r.Refused)
	return nil
}

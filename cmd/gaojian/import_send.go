package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest"
)

const (
	// A batch leaves room in the request for its framing.
	maxBatchBytes = api.MaxBody - 64<<10
	// With several batches in flight, a shard commits more rows at a time and never waits for the next.
	batchesInFlight = 4
)

// loader sends rows, and returns a result for each. It may be called concurrently.
type loader func(context.Context, []*apiv1.ImportRow) ([]*apiv1.ImportResult, error)

// rowBatch is consecutive rows of the file, good and bad.
type rowBatch struct {
	rows    []ingest.Row
	wanted  []*apiv1.ImportRow // those of the rows that go to the server
	bytes   int
	results []*apiv1.ImportResult
}

// sendSpool loads the rows, and calls answered with each batch in the file's order.
func sendSpool(ctx context.Context, spool *ingest.Spool, load loader, answered func(*rowBatch)) error {
	sending, working := errgroup.WithContext(ctx)
	sending.SetLimit(batchesInFlight)
	if spool.Ordered() {
		sending.SetLimit(1)
	}
	filling, turn := new(rowBatch), make(chan struct{})
	close(turn)
	flush := func() {
		batch, before, done := filling, turn, make(chan struct{})
		filling, turn = new(rowBatch), done
		sending.Go(func() error {
			defer close(done)
			err := batch.send(working, load)
			<-before
			if err != nil {
				return fmt.Errorf("stopped at line %d, and can be run again: %w", batch.rows[0].Line, err)
			}
			answered(batch)
			return nil
		})
	}

	err := spool.Each(working, func(row ingest.Row) error {
		if proto.Size(row.Archive) > maxBatchBytes && !row.Superseded {
			row.Err = fmt.Errorf("the row is larger than %d MiB", api.MaxBody>>20)
		}
		if row.Err != nil || row.Superseded {
			row.Archive = nil
		}
		size := proto.Size(row.Archive)
		if len(filling.rows) == ingest.MaxRows || filling.bytes+size > maxBatchBytes {
			flush()
		}
		filling.rows, filling.bytes = append(filling.rows, row), filling.bytes+size
		if row.Err == nil && !row.Superseded {
			filling.wanted = append(filling.wanted, row.Archive)
		}
		return nil
	})
	if err == nil && len(filling.rows) > 0 {
		flush()
	}
	if sendErr := sending.Wait(); sendErr != nil {
		return sendErr
	}
	return err
}

func (b *rowBatch) send(ctx context.Context, load loader) (err error) {
	if b.results, err = load(ctx, b.wanted); err == nil && len(b.results) != len(b.wanted) {
		return fmt.Errorf("the server answered %d of %d rows", len(b.results), len(b.wanted))
	}
	return err
}

// outcomes yields each row with its result.
func (b *rowBatch) outcomes(yield func(ingest.Row, *apiv1.ImportResult) bool) {
	results := b.results
	for _, row := range b.rows {
		var result *apiv1.ImportResult
		switch {
		case row.Err != nil:
			result = &apiv1.ImportResult{Outcome: apiv1.ImportOutcome_IMPORT_OUTCOME_REFUSED, Cause: row.Err.Error()}
		case row.Superseded:
			result = &apiv1.ImportResult{Outcome: apiv1.ImportOutcome_IMPORT_OUTCOME_UNCHANGED}
		default:
			result, results = results[0], results[1:]
		}
		if !yield(row, result) {
			return
		}
	}
}

package migrations

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	saveEvery = time.Second
	// Changes are committed together up to this size.
	chunkRows, chunkBytes = 4000, 4 << 20
)

// readAhead reads a part of a table, fetching each page while use has the one before.
func readAhead(ctx context.Context, from *dbproxy.Copy, part dbproxy.Patch, use func(dbproxy.Patch) error) error {
	pages := make(chan dbproxy.Patch)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(pages)
		return from.Read(ctx, part, func(page dbproxy.Patch) error {
			select {
			case pages <- page:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	both.Go(func() error {
		for page := range pages {
			if err := use(page); err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

// copy fills the target's tables in order of key. The target's head stays at the point where
// the copying began, so catching up applies whatever has changed since, copied or not.
func (mv *move) copy(ctx context.Context) error {
	if mv.State.Copied {
		return nil
	}
	mv.progress(PhaseCopying, mv.State.Rows)
	var (
		mu      sync.Mutex // for the state
		saved   = time.Now()
		resumed = mv.State.Through
	)
	mv.State.Through = map[dbproxy.Table]dbproxy.Key{}
	maps.Copy(mv.State.Through, resumed)
	record := func(page dbproxy.Patch) error {
		mu.Lock()
		defer mu.Unlock()
		mv.State.Through[page.Table] = page.Through
		mv.State.Rows += int64(len(page.Rows))
		mv.progress(PhaseCopying, mv.State.Rows)
		if time.Since(saved) < saveEvery {
			return nil
		}
		saved = time.Now()
		return mv.Save(ctx)
	}

	tables, copyCtx := errgroup.WithContext(ctx)
	tables.SetLimit(dbproxy.CopyStreams)
	for _, table := range dbproxy.Tables() {
		part := table.Bulk(mv.applied)
		if through, begun := resumed[table]; begun {
			part.After = through
		}
		tables.Go(func() error {
			return readAhead(copyCtx, mv.source, part, func(page dbproxy.Patch) error {
				// Shards that are filled into one database at once can deadlock on InnoDB's locks of the gap between their rows.
				if err := sqldb.Retry(copyCtx, time.Second, func() error { return mv.target.Fill(copyCtx, page) }); err != nil {
					return err
				}
				if err := record(page); err != nil {
					return err
				}
				mv.reached(copying)
				return mv.Pace(copyCtx, len(page.Rows))
			})
		})
	}
	if err := tables.Wait(); err != nil {
		return err
	}
	mv.State.Copied, mv.total = true, mv.State.Rows
	mv.Report(PhaseCatchUp, 0, 0)
	err := mv.Save(ctx)
	mv.reached(copied)
	return err
}

func (mv *move) progress(phase string, rows int64) {
	total := mv.total
	if rows > total { // The estimate was low.
		total = 0
	}
	mv.Report(phase, rows, total)
}

// catchUp brings the target to the source's present head at the job's pace, and
// shows each patch to seen, if that is not nil.
func (mv *move) catchUp(ctx context.Context, seen func(dbproxy.Patch)) (rows int, err error) {
	head, err := mv.source.Head(ctx)
	if err != nil {
		return 0, err
	}
	from := mv.applied.Position
	return mv.applyChanges(ctx, head, func(patches []dbproxy.Patch) error {
		rows := 0
		for _, patch := range patches {
			rows += len(patch.Rows)
			if seen != nil {
				seen(patch)
			}
		}
		if mv.Progress().Phase == PhaseCatchUp {
			mv.Report(PhaseCatchUp, int64(mv.applied.Position-from), int64(head.Position-from))
		}
		return mv.Pace(ctx, rows)
	})
}

// applyChanges brings the target up to one of the source's heads, reading each change back before it commits.
// It writes even if there are no changes, and so always finds out whether the target is still this run's standby.
func (mv *move) applyChanges(ctx context.Context, head dbproxy.Head, committed func([]dbproxy.Patch) error) (total int, err error) {
	if head.Generation != mv.active.Generation || head.Era != mv.active.Era {
		return 0, errStartOver
	}
	var (
		chunk       []dbproxy.Patch
		rows, bytes int
		target      = mv.target
	)
	target.Check = true
	commit := func(reached dbproxy.Point) error {
		if err := target.Apply(ctx, reached, chunk...); err != nil {
			return err
		}
		done := chunk
		mv.applied, total = reached, total+rows
		chunk, rows, bytes = nil, 0, 0
		return committed(done)
	}
	err = mv.source.Changes(ctx, mv.applied, head.Point(), func(patch dbproxy.Patch, reached dbproxy.Point) error {
		chunk = append(chunk, patch)
		rows += len(patch.Rows)
		bytes += patch.Size()
		if rows < chunkRows && bytes < chunkBytes {
			return nil
		}
		return commit(reached)
	})
	if err == nil {
		err = commit(head.Point())
	}
	return total, err
}

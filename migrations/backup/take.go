package backup

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	shardsAtOnce = 4
	// maxPausedChanges is the most changes that are read while a shard's writes wait.
	maxPausedChanges = 2000
	maxRounds        = 100
)

// The ways in which a backup can be overtaken.
var (
	ErrNeedsFull = fault.New(fault.Precondition, "NEEDS_FULL_BACKUP",
		"the earlier backup is of another store, or this one has been restored, upgraded or has lost history since; take a full backup")
	ErrMoved  = fault.New(fault.Unavailable, "SHARD_MOVED", "a shard was moved or restored during the backup; take it again")
	ErrOutrun = fault.New(fault.Unavailable, "BACKUP_OUTRUN", "the store changes faster than the backup is received; take it nearer to the server")
)

// Take writes a backup of all that has changed since an earlier one, or of everything if since is nil.
func Take(ctx context.Context, store *dbproxy.Store, since *Manifest, out io.Writer) error {
	ctl := store.Control()
	manifest := Manifest{ID: ID(rand.Text()), Shards: make([]ShardEnd, ctl.Shards()), Columns: map[dbproxy.Table][]string{}}
	for _, table := range dbproxy.Tables() {
		manifest.Columns[table] = table.Columns()
	}
	if since != nil {
		manifest.Parent = since.ID
		if since.Store != ctl.ID() || len(since.Shards) != ctl.Shards() || !maps.EqualFunc(since.Columns, manifest.Columns, slices.Equal) {
			return ErrNeedsFull
		}
	}
	w, err := newWriter(out)
	if err != nil {
		return err
	}

	taking, takingCtx := errgroup.WithContext(ctx)
	taking.SetLimit(shardsAtOnce)
	for i, shard := range store.Shards() {
		taking.Go(func() (err error) {
			t := taker{control: ctl, shard: shard, out: w}
			if since != nil {
				t.since = &since.Shards[i]
			}
			if manifest.Shards[i], err = t.take(takingCtx); err != nil {
				return fmt.Errorf("shard %d: %w", i, err)
			}
			return nil
		})
	}
	if err := taking.Wait(); err != nil {
		return err
	}
	// The record is read last, so that its high-water mark is above every id in the shards.
	if manifest.Record, err = ctl.Record(ctx); err != nil {
		return err
	}
	admission, err := store.Admission(ctx)
	if err != nil {
		return err
	}
	manifest.Adopting = admission.Mode != command.Unshared
	return w.finish(manifest)
}

// taker backs up one shard.
type taker struct {
	control *control.Control
	shard   *dbproxy.Shard
	since   *ShardEnd
	out     *writer

	source *dbproxy.Copy
	began  dbproxy.Head
}

func (t *taker) take(ctx context.Context) (end ShardEnd, err error) {
	if t.began, err = t.shard.EnsureOpen(ctx); err != nil {
		return end, err
	}
	place, err := t.control.Placement(ctx, t.shard.Number())
	if err != nil {
		return end, err
	}
	if t.source, err = dbproxy.OpenCopy(ctx, place.URL, place.Shard); err != nil {
		return end, err
	}
	defer t.source.Close()
	if err := t.source.CheckSchema(ctx); err != nil {
		return end, err
	}

	at, err := t.start(ctx)
	if err != nil {
		return end, err
	}
	if at, err = t.catchUp(ctx, at); err != nil {
		return end, err
	}
	check, err := t.checkAt(ctx, at.Position)
	if err != nil {
		return end, err
	}
	head, err := t.shard.Head(ctx)
	return ShardEnd{Point: at, Era: t.began.Era, Check: check, MinVersion: head.MinVersion}, err
}

func (t *taker) add(patch dbproxy.Patch) error { return t.out.add(t.shard.Number(), patch) }

// start returns the point whose changes must follow: where the earlier backup
// ended, or else where the tables stood before they were read whole.
func (t *taker) start(ctx context.Context) (dbproxy.Point, error) {
	if t.since != nil {
		check, err := t.checkAt(ctx, t.since.Position)
		if err == nil && (t.since.Era != t.began.Era || t.since.Check != check || t.since.Sequence > t.began.Sequence) {
			err = ErrNeedsFull
		}
		return t.since.Point, err
	}
	for _, table := range dbproxy.Tables() {
		if err := t.source.Read(ctx, table.Bulk(t.began.Point()), t.add); err != nil {
			return dbproxy.Point{}, err
		}
	}
	return t.began.Point(), nil
}

// catchUp follows the changes until few are left, and reads those with writes
// paused, which makes the backup exact. They go to memory first, so that no
// write ever waits for whoever receives the file.
func (t *taker) catchUp(ctx context.Context, at dbproxy.Point) (dbproxy.Point, error) {
	head, err := t.shard.Head(ctx)
	if err != nil {
		return at, err
	}
	for range maxRounds {
		if err := t.source.Changes(ctx, at, head.Point(), func(p dbproxy.Patch, _ dbproxy.Point) error { return t.add(p) }); err != nil {
			return at, err
		}
		at = head.Point()

		var last []dbproxy.Patch
		err := t.shard.PauseWrites(ctx, func(paused dbproxy.Head) error {
			head, last = paused, nil
			switch {
			case head.Generation != t.began.Generation || head.Era != t.began.Era:
				return ErrMoved
			case !near(at, head.Point()):
				return nil
			}
			return t.source.Changes(ctx, at, head.Point(), func(p dbproxy.Patch, _ dbproxy.Point) error {
				last = append(last, p)
				return nil
			})
		})
		if err != nil {
			return at, err
		}
		for _, patch := range last {
			if err := t.add(patch); err != nil {
				return at, err
			}
		}
		if near(at, head.Point()) {
			return head.Point(), nil
		}
	}
	return at, ErrOutrun
}

// near reports whether the changes between two points are few enough to be read while writes wait.
func near(from, to dbproxy.Point) bool {
	return int64(to.Position-from.Position)+int64(to.Sequence-from.Sequence) <= maxPausedChanges
}

// checkAt returns the fingerprint of an entry, or zero if there is none.
func (t *taker) checkAt(ctx context.Context, position eventlog.Position) (uint32, error) {
	entries, _, err := t.shard.Log(ctx, position-1, 1)
	if len(entries) == 0 || entries[0].Position != position {
		return 0, err
	}
	return entries[0].Check(), err
}

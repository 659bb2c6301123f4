package public

import (
	"context"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// abandonedAfter is several times the second within which a live projector stores its checkpoints.
const abandonedAfter = 5 * time.Second

// ErrOtherStore keeps a store from changing the C side of another.
var ErrOtherStore = fault.New(fault.Precondition, "PUBLIC_STORE_OF_ANOTHER",
	"the database at --public-store is another store's C side, and is left alone; give this store its own. "+
		"If this store replaces the other, stop the other's instances and restart this one; unless it was restored from the other, drop that database too")

// Owned guards a Model whose database an operator named, and may by mistake have given to two stores.
// Whatever writes to a model first asks for its builds, and Owned refuses that while they are another store's.
//
// A restored store takes over from the store whose backup it was, but only if it has never seen that store
// write to the model. Otherwise the restore is a rehearsal, which must not get the C side while the real store restarts.
type Owned struct {
	*Model
	Control *control.Control

	mu      sync.Mutex
	turns   int64     // the sum of the other store's, as last read
	foundAt time.Time // when they were first read
	moved   bool
}

// Builds implements projections.Model.
func (o *Owned) Builds(ctx context.Context) (projections.Builds, error) {
	builds, err := o.Model.Builds(ctx)
	if err != nil {
		return builds, err
	}
	var (
		other control.StoreID
		turns int64
	)
	err = o.Read(ctx, sqldb.Select(sqldb.Into(&other, &turns),
		"SELECT store, SUM(turn) FROM checkpoints WHERE build IN (?, ?, ?) AND store <> ? GROUP BY store LIMIT 1",
		builds.Served, builds.Current, builds.Next, o.Control.ID()))
	if err != nil || other == "" {
		return builds, err
	}
	if predecessor, err := o.Control.Predecessor(ctx); err != nil {
		return projections.Builds{}, err
	} else if other != predecessor || !o.abandoned(turns) {
		return projections.Builds{}, ErrOtherStore
	}
	return builds, nil
}

// abandoned reports whether the other store's turns have stood still ever since this instance found them, and for long enough.
func (o *Owned) abandoned(turns int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.foundAt.IsZero() {
		o.foundAt = time.Now()
	} else if turns > o.turns { // The sum falls when a build is discarded.
		o.moved = true
	}
	o.turns = turns
	return !o.moved && time.Since(o.foundAt) > abandonedAfter
}

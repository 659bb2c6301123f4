package dbproxy

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
)

// Shard is one logical shard, wherever it is at the moment.
type Shard struct {
	number  idgen.Shard
	control *control.Control
	log     *slog.Logger
	metrics shardMetrics
	health  health
	salvage Salvage

	conn     atomic.Pointer[connection]
	locating chan struct{} // a lock, held while conn is replaced
	retiring sync.WaitGroup
	furthest furthestHead
	losses   atomic.Int64

	queue   chan *pendingCall
	queued  atomic.Int64 // writes in queue
	stopped chan struct{}
	commits wake.Signal
	recent  recent
}

// connection is an open database that holds the copy of a shard that the map named when it was last read.
type connection struct {
	control.Placement
	db    *sqldb.DB
	inUse sync.RWMutex // calls share it, so that db is closed only after them

	fencedAt atomic.Pointer[time.Time] // when a call first found it fenced
}

func newShard(number idgen.Shard, ctl *control.Control, log *slog.Logger, m metrics) *Shard {
	s := &Shard{
		number:   number,
		control:  ctl,
		log:      log.With("shard", number),
		metrics:  m.of(number),
		locating: make(chan struct{}, 1),
		queue:    make(chan *pendingCall, maxQueued),
		stopped:  make(chan struct{}),
	}
	s.health.enter(false)
	return s
}

// Number returns which shard this is.
func (s *Shard) Number() idgen.Shard { return s.number }

// Committed returns a channel that is closed when this instance next changes the shard's
// log or totals. Take it before reading. Other instances' changes must be polled for.
func (s *Shard) Committed() <-chan struct{} { return s.commits.Next() }

// connect reads the shard map and, if the shard is not where it was, opens its new place.
func (s *Shard) connect(ctx context.Context, create bool) error {
	select {
	case s.locating <- struct{}{}:
		defer func() { <-s.locating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	placement, err := s.control.Placement(ctx, s.number)
	if err != nil {
		return err
	}
	old := s.conn.Load()
	if old != nil && old.Generation == placement.Generation {
		return nil
	}

	db, err := sqldb.Open(ctx, placement.URL, sqldb.Options{Create: create})
	if err != nil {
		return err
	}
	if err := s.prepare(ctx, db, placement, create); err != nil {
		return errors.Join(err, db.Close())
	}
	s.conn.Store(&connection{Placement: placement, db: db})
	if old != nil {
		s.log.Info("the shard has moved", "to", placement.URL.String(), "generation", placement.Generation)
		s.retiring.Go(func() { _ = old.close() })
	}
	return nil
}

// prepare makes sure that db has the present schema and holds this shard of this store.
func (s *Shard) prepare(ctx context.Context, db *sqldb.DB, placement control.Placement, create bool) error {
	if !create {
		if version, err := db.SchemaVersion(ctx, ddl.Shard.Part, int(s.number)); err != nil {
			return err
		} else if version == 0 {
			return s.errLost(placement)
		}
	}
	if err := db.Migrate(ctx, ddl.Shard, int(s.number)); err != nil {
		return err
	}
	if create {
		err := db.Write(ctx, func(tx *sqldb.Tx) error {
			tx.Insert(headTable, s.number, s.control.ID(), placement.Generation, Unfenced, 0, 0, 0)
			return nil
		})
		if err != nil && !errors.Is(err, sqldb.ErrDuplicate) {
			return err
		}
	}
	var head Head
	switch err := db.Read(ctx, selectHead(db, s.number, &head, "")); {
	case err != nil:
		return err
	case head.Store == "":
		return s.errLost(placement)
	case head.Store != s.control.ID():
		return fault.New(fault.Precondition, "FOREIGN_SHARD",
			"%s belongs to another store; was this store's control database lost or replaced?", placement.URL)
	}
	return nil
}

func (s *Shard) errLost(placement control.Placement) error {
	return sqldb.ErrMissing.Because(errors.New(placement.URL.String() + " does not hold the shard; restore it from a backup"))
}

func (s *Shard) disconnect() error {
	s.retiring.Wait()
	if at := s.conn.Load(); at != nil {
		return at.close()
	}
	return nil
}

func (at *connection) close() error {
	at.inUse.Lock() // It is never unlocked, so a late call cannot use db, and reads the map again.
	return at.db.Close()
}

// isActiveAndOpen reports whether a head shows that its copy is the one that the map names, and that it takes writes.
func (s *Shard) isActiveAndOpen(at *connection, head Head) bool {
	return head.Fence == Unfenced && head.Generation == at.Generation && head.Store == s.control.ID()
}

// CheckDatabase runs one of sqldb's checks on the shard's database, if that is open.
func (s *Shard) CheckDatabase(check func(*sqldb.DB) error) error {
	if at := s.conn.Load(); at != nil {
		return check(at.db)
	}
	return nil
}

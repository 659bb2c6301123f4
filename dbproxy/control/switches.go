package control

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
)

// Switch names something that staff can turn on while the store runs. Its text is stored.
type Switch string

// The switches.
const (
	SearchOff  Switch = "search-off"  // lists take no query
	CountsOff  Switch = "counts-off"  // interactions are neither taken nor merged
	ReadOnly   Switch = "read-only"   // no archive changes
	PurgesOff  Switch = "purges-off"  // the trash's timer purges nothing
	ShadowOpen Switch = "shadow-open" // instances keep the shadow store open
)

const switchPoll = 250 * time.Millisecond

var switchesTable = sqldb.NewTable("switches", "name", "actor")

// Switches is this instance's copy of which are on. It keeps its last reading through an outage.
type Switches struct {
	control *Control
	reading sync.Mutex // keeps an older reading from replacing a newer
	on      atomic.Pointer[[]Switch]
	changed wake.Signal
}

// Switches returns the store's switches.
func (c *Control) Switches() *Switches { return &c.switches }

// On reports whether a switch was on at the last reading. If s is nil, all are off.
func (s *Switches) On(name Switch) bool {
	return s != nil && slices.Contains(*s.on.Load(), name)
}

// Refresh reads the switches.
func (s *Switches) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, outageTimeout)
	defer cancel()
	s.reading.Lock()
	defer s.reading.Unlock()
	var on []Switch
	if err := s.control.db.Read(ctx, sqldb.Select(sqldb.Append(&on), "SELECT name FROM switches ORDER BY name")); err != nil {
		return err
	}
	if old := s.on.Swap(&on); old != nil && !slices.Equal(*old, on) {
		s.changed.Announce()
	}
	return nil
}

// Set turns a switch on or off. This instance obeys at once, and the others at their next reading.
func (s *Switches) Set(ctx context.Context, name Switch, on bool, actor string) error {
	err := s.control.write(ctx, func(tx *sqldb.Tx) error {
		if on {
			tx.Upsert(switchesTable, name, actor)
		} else {
			tx.Queue("DELETE FROM switches WHERE name = ?", name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.Refresh(ctx)
}

// Run follows other instances' changes until ctx ends.
func (s *Switches) Run(ctx context.Context) error {
	for retry.Sleep(ctx, switchPoll) == nil {
		_ = s.Refresh(ctx) // Leases.Run logs an outage of this database.
	}
	return nil
}

// While runs work whenever the switches are as wanted, and ends its context when they
// are not. It returns when ctx ends, or when work returns of its own accord.
func (s *Switches) While(ctx context.Context, wanted func(*Switches) bool, work func(context.Context) error) error {
	for s.await(ctx, wanted, true) {
		allowed, forbid := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			s.await(allowed, wanted, false)
			forbid()
		})
		err := work(allowed)
		stopped := allowed.Err() != nil
		forbid()
		watching.Wait()
		if !stopped {
			return err
		}
	}
	return nil
}

func (s *Switches) await(ctx context.Context, condition func(*Switches) bool, value bool) bool {
	for ctx.Err() == nil {
		changed := s.changed.Next()
		if condition(s) == value {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

package command

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/wake"
)

// dispatchers holds a dispatcher for each step that workers are asking this instance for.
type dispatchers struct {
	mu     sync.Mutex
	byStep map[string]*dispatcher
}

// dispatcher lets a step's workers share one look at the shards, and keeps them from
// all going for the same task.
type dispatcher struct {
	step    string
	workers int // under dispatchers.mu

	queued   wake.Signal
	queuedAt atomic.Pointer[time.Time] // when queued was last announced

	looking   chan struct{} // a lock on what follows
	looked    time.Time     // when the last look began
	found     []dbproxy.Queued[idgen.AID]
	mayBeMore bool
	err       error // of a shard that the last look missed

	mu     sync.Mutex
	picked map[idgen.AID]int32 // tasks whose claims are under way
}

func (ds *dispatchers) join(step string) *dispatcher {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.byStep == nil {
		ds.byStep = map[string]*dispatcher{}
	}
	d := ds.byStep[step]
	if d == nil {
		d = &dispatcher{step: step, looking: make(chan struct{}, 1), picked: map[idgen.AID]int32{}}
		ds.byStep[step] = d
	}
	d.workers++
	return d
}

func (ds *dispatchers) leave(d *dispatcher) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d.workers--; d.workers == 0 {
		delete(ds.byStep, d.step)
	}
}

func (ds *dispatchers) wake(step string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.byStep[step]; d != nil {
		d.queuedAt.Store(new(time.Now()))
		d.queued.Announce()
	}
}

// pick reserves up to n tasks, from a look at the queues that began no earlier than since.
// mayBeMore means that the look was cut off at its limit or met claims under way, so it is worth trying again soon.
func (d *dispatcher) pick(ctx context.Context, s *Service, n int, since time.Time) (picks []*storedpb.Pick, mayBeMore bool, err error) {
	select {
	case d.looking <- struct{}{}:
		defer func() { <-d.looking }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if d.looked.Before(since) || len(d.found) == 0 && d.mayBeMore && time.Since(d.looked) > claimRetry {
		d.look(context.WithoutCancel(ctx), s) // Other workers share this look, so one caller must not cancel it.
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for left := int32(n); left > 0 && len(d.found) > 0; {
		aid, tasks := d.found[0].ID, min(d.found[0].Tasks, left)
		if d.found[0].Tasks -= tasks; d.found[0].Tasks == 0 {
			d.found = d.found[1:]
		}
		d.picked[aid] += tasks
		picks, left = append(picks, &storedpb.Pick{Aid: int64(aid), Tasks: tasks}), left-tasks
	}
	return picks, d.mayBeMore, d.err
}

func (d *dispatcher) look(ctx context.Context, s *Service) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	d.mu.Lock()
	limit := archive.MaxClaim + min(len(d.picked), 1000)
	d.mu.Unlock()

	d.looked = time.Now()
	rows, err := dbproxy.Gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Queued[idgen.AID], error) {
		return s.passedOver.next(ctx, shard, d.step, limit)
	})
	slices.SortFunc(rows, func(a, b dbproxy.Queued[idgen.AID]) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Since, b.Since), cmp.Compare(a.ID, b.ID))
	})
	// Only the first limit rows are surely in order: each shard gave no more than that.
	rows = rows[:min(len(rows), limit)]

	d.mu.Lock()
	defer d.mu.Unlock()
	d.found, d.mayBeMore, d.err = nil, len(rows) == limit, err
	for _, row := range rows {
		d.mayBeMore = d.mayBeMore || d.picked[row.ID] > 0
		if row.Tasks -= d.picked[row.ID]; row.Tasks > 0 {
			d.found = append(d.found, row)
		}
	}
}

func (d *dispatcher) release(picks []*storedpb.Pick) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pick := range picks {
		aid := idgen.AID(pick.GetAid())
		if d.picked[aid] -= pick.GetTasks(); d.picked[aid] == 0 {
			delete(d.picked, aid)
		}
	}
}

package command

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/wake"
)

// lines holds a line for each step that workers are asking this instance for.
type lines struct {
	mu     sync.Mutex
	byStep map[string]*line
}

// line lets a step's workers share one look at the shards, and keeps them from
// all going for the same task.
type line struct {
	step    string
	workers int // under lines.mu

	queued   wake.Signal
	queuedAt atomic.Pointer[time.Time] // when queued was last announced

	looking chan struct{} // a lock on what follows
	looked  time.Time     // when the last look began
	ahead   []dbproxy.Queued
	hidden  bool
	err     error // of a shard that the last look missed

	mu     sync.Mutex
	picked map[idgen.AID]int32 // tasks whose claims are under way
}

func (ls *lines) join(step string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byStep == nil {
		ls.byStep = map[string]*line{}
	}
	l := ls.byStep[step]
	if l == nil {
		l = &line{step: step, looking: make(chan struct{}, 1), picked: map[idgen.AID]int32{}}
		ls.byStep[step] = l
	}
	l.workers++
	return l
}

func (ls *lines) leave(l *line) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.workers--; l.workers == 0 {
		delete(ls.byStep, l.step)
	}
}

func (ls *lines) wake(step string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byStep[step]; l != nil {
		l.queuedAt.Store(new(time.Now()))
		l.queued.Announce()
	}
}

// pick reserves up to n tasks, from a look that began no earlier than since.
// If hidden, finding none does not show that there are none.
func (l *line) pick(ctx context.Context, s *Service, n int, since time.Time) (picks []*events.Pick, hidden bool, err error) {
	select {
	case l.looking <- struct{}{}:
		defer func() { <-l.looking }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if l.looked.Before(since) || len(l.ahead) == 0 && l.hidden && time.Since(l.looked) > claimRetry {
		l.look(context.WithoutCancel(ctx), s) // It is the others' look too.
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for left := int32(n); left > 0 && len(l.ahead) > 0; {
		aid, tasks := l.ahead[0].AID, min(l.ahead[0].Tasks, left)
		if l.ahead[0].Tasks -= tasks; l.ahead[0].Tasks == 0 {
			l.ahead = l.ahead[1:]
		}
		l.picked[aid] += tasks
		picks, left = append(picks, &events.Pick{Aid: int64(aid), Tasks: tasks}), left-tasks
	}
	return picks, l.hidden, l.err
}

func (l *line) look(ctx context.Context, s *Service) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	l.mu.Lock()
	limit := archive.MaxClaim + min(len(l.picked), 1000)
	l.mu.Unlock()

	l.looked = time.Now()
	rows, err := gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Queued, error) {
		return unheld(ctx, &s.held, shard, limit, func(q dbproxy.Queued) idgen.AID { return q.AID },
			func(limit int) ([]dbproxy.Queued, error) { return shard.Waiting(ctx, l.step, limit) })
	})
	slices.SortFunc(rows, func(a, b dbproxy.Queued) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Since, b.Since), cmp.Compare(a.AID, b.AID))
	})
	// Beyond this, a shard may have earlier rows that it was not asked for.
	rows = rows[:min(len(rows), limit)]

	l.mu.Lock()
	defer l.mu.Unlock()
	l.ahead, l.hidden, l.err = nil, len(rows) == limit, err
	for _, row := range rows {
		l.hidden = l.hidden || l.picked[row.AID] > 0
		if row.Tasks -= l.picked[row.AID]; row.Tasks > 0 {
			l.ahead = append(l.ahead, row)
		}
	}
}

func (l *line) release(picks []*events.Pick) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pick := range picks {
		aid := idgen.AID(pick.GetAid())
		if l.picked[aid] -= pick.GetTasks(); l.picked[aid] == 0 {
			delete(l.picked, aid)
		}
	}
}

package command

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

const (
	claimPoll   = 200 * time.Millisecond // for tasks that other instances queue
	claimRetry  = 2 * time.Millisecond   // when claims under way hide what is left
	lookTimeout = 5 * time.Second        // so that one silent shard does not hold up the others
)

// Knows reports whether a flow that new revisions can take has a step of that name.
func (s *Service) Knows(step string) bool { return s.flows.Has(step) }

// Claim leases some of a step's tasks: the highest priority first, then the
// oldest, over all shards. If there are none it waits, until giveUp ends.
//
// The index only says where to ask. Each lease is decided under its shard's
// lock, so workers on any number of instances never get the same attempt.
func (s *Service) Claim(ctx, giveUp context.Context, call Call, claim archive.Claim) ([]Result, error) {
	if err := claim.Validate(); err != nil {
		return nil, err
	}
	l := s.lines.join(claim.Step)
	defer s.lines.leave(l)
	for since := time.Now(); ; {
		woken := s.lines.woken(l)
		picks, hidden, err := l.pick(ctx, s, claim.Tasks, since)
		if len(picks) > 0 {
			if claimed, err := s.claim(ctx, call, l, picks); len(claimed) > 0 || err != nil {
				return claimed, err
			}
			since = time.Now()
			continue
		}
		if err != nil {
			return nil, err
		}

		pause, over := claimPoll, giveUp.Done()
		if hidden {
			pause, over = claimRetry, nil
		}
		select {
		case <-woken.done:
			since = woken.at
		case <-time.After(pause):
			since = time.Now().Add(-pause)
		case <-over:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Service) claim(ctx context.Context, call Call, l *line, picks []dbproxy.Queued) (claimed []Result, err error) {
	defer l.release(picks)
	orders := make([]Order, len(picks))
	for i, pick := range picks {
		orders[i] = Order{Call: call, AID: pick.AID, Command: archive.Claim{Step: l.step, Tasks: int(pick.Tasks)}}
	}
	for i, result := range s.ExecuteAll(ctx, orders) {
		switch {
		case len(result.Leases) > 0:
			claimed = append(claimed, result)
		case errors.Is(result.Err, ErrLegacyMaster):
			s.held.add(s.store.ShardOf(picks[i].AID), picks[i].AID)
		case !errors.Is(result.Err, archive.ErrNotFound):
			err = cmp.Or(err, result.Err)
		}
	}
	if len(claimed) > 0 {
		return claimed, nil
	}
	return nil, err
}

// lines holds a line for each step that workers are asking this instance for.
type lines struct {
	mu     sync.Mutex
	byStep map[string]*line
}

// line lets a step's workers share one look at the shards, and keeps them from
// all going for the same task.
type line struct {
	step    string
	workers int     // under lines.mu
	signal  *signal // under lines.mu

	looking chan struct{} // a lock on what follows
	looked  time.Time     // when the last look began
	ahead   []dbproxy.Queued
	hidden  bool
	err     error // of a shard that the last look missed

	mu     sync.Mutex
	picked map[idgen.AID]int32 // tasks whose claims are under way
}

type signal struct {
	done chan struct{}
	at   time.Time // set before done is closed
}

func (ls *lines) join(step string) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byStep == nil {
		ls.byStep = map[string]*line{}
	}
	l := ls.byStep[step]
	if l == nil {
		l = &line{step: step, signal: &signal{done: make(chan struct{})}, looking: make(chan struct{}, 1), picked: map[idgen.AID]int32{}}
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

func (ls *lines) woken(l *line) *signal {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return l.signal
}

func (ls *lines) wake(step string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byStep[step]; l != nil {
		l.signal.at = time.Now()
		close(l.signal.done)
		l.signal = &signal{done: make(chan struct{})}
	}
}

// pick reserves up to n tasks, from a look that began no earlier than since.
// If hidden, finding none does not show that there are none.
func (l *line) pick(ctx context.Context, s *Service, n int, since time.Time) (picks []dbproxy.Queued, hidden bool, err error) {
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
		pick := l.ahead[0]
		pick.Tasks = min(pick.Tasks, left)
		if l.ahead[0].Tasks -= pick.Tasks; l.ahead[0].Tasks == 0 {
			l.ahead = l.ahead[1:]
		}
		l.picked[pick.AID] += pick.Tasks
		picks, left = append(picks, pick), left-pick.Tasks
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

func (l *line) release(picks []dbproxy.Queued) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pick := range picks {
		if l.picked[pick.AID] -= pick.Tasks; l.picked[pick.AID] == 0 {
			delete(l.picked, pick.AID)
		}
	}
}

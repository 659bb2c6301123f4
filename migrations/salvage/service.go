package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	answerTimeout = 3 * time.Second
	retryPause    = time.Second
)

// Service consults an instance's witnesses whenever a shard is in an era that they have not been consulted for.
type Service struct {
	store     *dbproxy.Store
	commands  *command.Service
	log       *slog.Logger
	witnesses []Witness
	shards    dbproxy.PerShard[shardState]
}

type shardState struct {
	wanted   atomic.Int64 // the latest era that a follower waits for
	asked    wake.Signal
	outcome  atomic.Pointer[outcome] // nil before the first round
	finished wake.Signal
	released sync.Map // by dbproxy.Witness, the last eventlog.Era in which its follower was let go on
}

// outcome is how the last round ended. It never changes once it is stored.
type outcome struct {
	era       eventlog.Era
	failures  map[dbproxy.Witness]error
	explained bool
}

// New returns a service that consults witnesses in the order given, so those that know why an archive was closed should come first.
// The store's followers wait for it from now on, so Run must follow.
func New(store *dbproxy.Store, commands *command.Service, log *slog.Logger, witnesses ...Witness) *Service {
	s := &Service{store: store, commands: commands, log: log, witnesses: witnesses}
	store.SetSalvage(s.await)
	return s
}

// Run consults witnesses until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	return s.store.OnEach(func(shard *dbproxy.Shard) error {
		s.watch(ctx, shard)
		return nil
	})
}

// watch runs a round whenever the shard is in a new era, and again for as long as a witness fails.
func (s *Service) watch(ctx context.Context, shard *dbproxy.Shard) {
	s.noticeLoss(ctx, shard)
	state, last := s.shards.Of(shard.Number()), new(outcome)
	for ctx.Err() == nil {
		asked := state.asked.Next()
		if era := max(shard.Era(), eventlog.Era(state.wanted.Load()), last.era); era > last.era || len(last.failures) > 0 {
			last = s.round(ctx, shard, era, last)
		}
		state.outcome.Store(last)
		state.finished.Announce()
		select {
		case <-asked:
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}

// noticeLoss begins an era if the shard lost history while this instance was stopped. A projector would notice
// too, but by then a timer could have purged or opened something. Whatever fails here is left to the projectors.
func (s *Service) noticeLoss(ctx context.Context, shard *dbproxy.Shard) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, witness := range s.witnesses {
		if witness.Reached == nil {
			continue
		}
		asking.Go(func() {
			if mark, err := witness.Reached(ctx, shard); err == nil {
				_ = follow.ReportLoss(ctx, shard, mark, follow.Check(ctx, shard, mark))
			}
		})
	}
	asking.Wait()
}

// round consults the witnesses that have not been consulted for an era.
func (s *Service) round(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, last *outcome) *outcome {
	next := &outcome{era: era, failures: map[dbproxy.Witness]error{}}
	salvage := &shardSalvage{control: s.store.Control(), shard: shard, era: era, commands: s.commands, explained: last.era == era && last.explained}
	for _, witness := range s.witnesses {
		if last.era == era && last.failures[witness.Name] == nil {
			continue
		}
		err := salvage.consult(ctx, witness)
		if err == nil {
			continue
		}
		next.failures[witness.Name] = err
		if last.era != era && ctx.Err() == nil {
			s.log.Warn("cannot yet look for lost changes, and will keep trying", "shard", shard.Number(), "in", witness.Name, "error", err)
		}
	}
	next.explained = salvage.explained
	return next
}

var errPending = fault.New(fault.Unavailable, "SALVAGE_PENDING", "the shard has lost history, and what was closed before has not been found yet")

// await implements dbproxy.Salvage.
func (s *Service) await(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, needed dbproxy.Witness) error {
	if err := s.awaitShard(ctx, shard, era, needed); err != nil || era == 0 {
		return err
	}
	released := &s.shards.Of(shard.Number()).released
	if last, _ := released.Load(needed); last == era {
		return nil
	}
	for _, witness := range s.witnesses {
		if witness.Name == needed && witness.Inherited != nil {
			if err := s.awaitAllIfInherited(ctx, shard, witness); err != nil {
				return err
			}
		}
	}
	released.Store(needed, era)
	return nil
}

// awaitAllIfInherited waits for every shard's salvage if another store filled the witness,
// because its follower is then about to drop all the shards' parts at once.
func (s *Service) awaitAllIfInherited(ctx context.Context, shard *dbproxy.Shard, witness Witness) error {
	if inherited, err := witness.Inherited(ctx, shard); err != nil || !inherited {
		return err
	}
	for _, other := range s.store.Shards() {
		head, err := other.Head(ctx)
		if err != nil {
			return err
		}
		if err := s.awaitShard(ctx, other, head.Era, witness.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) awaitShard(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, needed dbproxy.Witness) error {
	state := s.shards.Of(shard.Number())
	for {
		finished := state.finished.Next()
		era = max(era, shard.Era())
		if last := state.outcome.Load(); last != nil && last.era >= era {
			for name, failure := range last.failures {
				// A witness that does not answer holds up only its own follower. One that has failed part of the way holds up all.
				if name == needed || !errors.Is(failure, errNoAnswer) {
					return errPending.Because(failure)
				}
			}
			return nil
		}
		state.wanted.Store(int64(era))
		state.asked.Announce()
		select {
		case <-finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Stopped says which witnesses cannot be consulted.
func (s *Service) Stopped(context.Context) (err error) {
	for _, shard := range s.store.Shards() {
		failures := cmp.Or(s.shards.Of(shard.Number()).outcome.Load(), new(outcome)).failures
		for _, name := range slices.Sorted(maps.Keys(failures)) {
			err = errors.Join(err, fmt.Errorf("shard %d has lost history, and %s cannot be asked what was closed before: %w", shard.Number(), name, failures[name]))
		}
	}
	return err
}

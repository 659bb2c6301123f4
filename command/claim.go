package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

const (
	claimPoll   = 200 * time.Millisecond // for tasks that other instances queue
	claimRetry  = 2 * time.Millisecond   // when a look may have missed tasks
	lookTimeout = 5 * time.Second        // so that one silent shard does not delay the others
)

// Knows reports whether a flow that new revisions can take has a step of that name.
func (s *Service) Knows(step string) bool { return s.flows.Has(step) }

// Claim leases some of a step's tasks: the highest priority first, then the
// oldest, over all shards. If there are none it waits, until giveUp ends.
//
// The index only says where to ask. Each lease is decided under its shard's
// lock, so workers on any number of instances never get the same attempt.
func (s *Service) Claim(ctx, giveUp context.Context, call Call, claim archive.Claim) ([]Result, error) {
	if err := call.validate(claim); err != nil {
		return nil, err
	}
	d := s.dispatchers.join(claim.Step)
	defer s.dispatchers.leave(d)
	// If other workers win every task that a round picked, another round follows.
	for round := 0; ; round++ {
		call.Within = fmt.Sprintf("claim %d/", round)
		// A retry must find its first attempt's tasks without waiting for others.
		picks, err := s.await(ctx, d, claim.Tasks, nil)
		plan, failed := s.plan(ctx, call, picks)
		if len(plan) == 0 && err == nil && failed == nil && giveUp.Err() == nil {
			if picks, err = s.await(ctx, d, claim.Tasks, giveUp.Done()); len(picks) > 0 {
				plan, failed = s.plan(ctx, call, picks)
			}
		}
		var claimed []Result
		if len(plan) > 0 {
			claimed, err = s.claim(ctx, call, claim.Step, plan)
		}
		d.release(picks)
		if len(plan) == 0 || len(claimed) > 0 || err != nil {
			return claimed, cmp.Or(failed, err)
		}
	}
}

// await reserves up to n tasks. If there are none it waits for one until over is closed, unless that is nil.
func (s *Service) await(ctx context.Context, d *dispatcher, n int, over <-chan struct{}) ([]*storedpb.Pick, error) {
	for since := time.Now(); ; {
		queued := d.queued.Next()
		picks, mayBeMore, err := d.pick(ctx, s, n, since)
		if len(picks) > 0 {
			return picks, nil
		} else if err != nil || over == nil && !mayBeMore {
			return nil, err
		}
		pause, over := claimPoll, over
		if mayBeMore {
			pause, over = claimRetry, nil
		}
		select {
		case <-queued:
			since = *d.queuedAt.Load()
		case <-time.After(pause):
			since = time.Now().Add(-pause)
		case <-over:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// plan returns the picks to claim: as many as fit in one reply, since each task carries its archive's content.
func (s *Service) plan(ctx context.Context, call Call, picks []*storedpb.Pick) ([]*storedpb.Pick, error) {
	if len(picks) > 0 {
		aids := make([]idgen.AID, len(picks))
		for i, pick := range picks {
			aids[i] = idgen.AID(pick.GetAid())
		}
		count, err := AwaitPage(ctx, s.store, aids)
		if err != nil {
			return nil, err
		}
		picks = picks[:count]
	}
	return s.firstPicks(ctx, call, picks)
}

var errNoPicks = errors.New("there is nothing to claim")

// firstPicks makes a retried call claim the same tasks. It stores the first attempt's picks in a receipt on one shard,
// and returns those. The retry then goes to the same archives, whose own receipts return the leases.
func (s *Service) firstPicks(ctx context.Context, call Call, picks []*storedpb.Pick) ([]*storedpb.Pick, error) {
	if call.RequestID == "" {
		return picks, nil
	}
	request := call.request(archive.Kind.Number, 0)
	shard := shardFor(s.store, request)
	outcome := shard.Write(ctx, dbproxy.Write{Request: request, MakeChange: func(dbproxy.Moment, dbproxy.Stored) (change dbproxy.Change, err error) {
		if len(picks) == 0 {
			return change, errNoPicks
		}
		change.Result, err = proto.Marshal(&storedpb.Picks{Picks: picks})
		return change, err
	}})[0]
	if errors.Is(outcome.Err, errNoPicks) {
		return nil, nil
	}
	var first storedpb.Picks
	err := cmp.Or(outcome.Err, proto.Unmarshal(outcome.Result, &first))
	return first.GetPicks(), err
}

func (s *Service) claim(ctx context.Context, call Call, step string, picks []*storedpb.Pick) (claimed []Result, err error) {
	orders := make([]Order, len(picks))
	for i, pick := range picks {
		orders[i] = Order{Call: call, AID: idgen.AID(pick.GetAid()), Command: archive.Claim{Step: step, Tasks: int(pick.GetTasks())}}
	}
	for i, result := range s.ExecuteAll(ctx, orders) {
		switch {
		case len(result.Leases) > 0:
			claimed = append(claimed, result)
		case errors.Is(result.Err, ErrLegacyMaster):
			s.passedOver.add(s.store.ShardOf(archive.Kind.Stream(orders[i].AID)), orders[i].AID)
		case !errors.Is(result.Err, archive.ErrNotFound):
			err = cmp.Or(err, result.Err)
		}
	}
	if len(claimed) > 0 {
		return claimed, nil
	}
	return nil, err
}

package projections

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

const (
	batchSize = 1000
	// A checkpoint that moved past nothing of interest is stored only this often.
	// That also tells readers that the model is still fresh.
	heartbeat = time.Second
)

// Runner keeps one model in step with every shard.
type Runner struct {
	Store *dbproxy.Store
	Model Model
	Pace  Pace
	Log   *slog.Logger
	// Leases, for a model that instances share, give each shard to one of them.
	// They only save work: the model's check of the turn is what keeps it right.
	Leases *control.Leases
}

// Run projects until ctx ends.
func (r Runner) Run(ctx context.Context) error {
	log := r.Log.With("projector", r.Model.Name())
	var shards sync.WaitGroup
	for _, shard := range r.Store.Shards() {
		follow := func(ctx context.Context, _ control.Token) error {
			p := &projector{shard: shard, model: r.Model, log: log}
			Follow(ctx, shard, r.Pace, log, p.step)
			return nil
		}
		shards.Go(func() {
			// Both return only when ctx ends.
			if r.Leases == nil {
				_ = follow(ctx, 0)
			} else {
				_ = r.Leases.Hold(ctx, fmt.Sprintf("project/%s/%d", r.Model.Name(), shard.Number()), follow)
			}
		})
	}
	shards.Wait()
	return nil
}

// projector is a model's progress on one shard.
type projector struct {
	shard *dbproxy.Shard
	model Model
	log   *slog.Logger

	at     *Checkpoint // nil until read; may be ahead of the stored one
	stored time.Time
}

func (p *projector) step(ctx context.Context) (more bool, err error) {
	if p.at == nil {
		at, err := p.model.Checkpoint(ctx, p.shard.Number())
		if err != nil {
			return false, err
		}
		p.at = &at
	}
	if more, err = p.advance(ctx); err != nil {
		p.at = nil
	}
	if errors.Is(err, ErrOvertaken) {
		return false, nil
	}
	return more, err
}

func (p *projector) advance(ctx context.Context) (more bool, err error) {
	head, err := p.shard.Head(ctx)
	switch {
	case err != nil:
		return false, err
	case p.at.Store != head.Store || p.at.Era != head.Era:
		return true, p.refill(ctx, head)
	}

	batch := p.at.Next()
	aids, err := p.changed(ctx, head, &batch.Checkpoint)
	if errors.Is(err, ErrHistoryLost) {
		p.log.Error("the shard has lost changes that the read model includes; refilling", "shard", head.Shard, "position", p.at.Position)
		return true, p.refill(ctx, head)
	} else if err != nil {
		return false, err
	}
	if batch.Items, err = ReadItems(ctx, p.shard, aids); err != nil {
		return false, err
	}
	if more = batch.Position < head.Position || batch.Totals < head.Sequence; !more {
		batch.Fresh = head.Now
	}

	if len(batch.Items) == 0 && time.Since(p.stored) < heartbeat {
		batch.Turn = p.at.Turn
	} else if err := p.model.Apply(ctx, batch); err != nil {
		return false, err
	} else {
		p.stored = time.Now()
	}
	p.at = &batch.Checkpoint
	return more, nil
}

// changed moves at toward head, and returns the archives that changed on the way.
func (p *projector) changed(ctx context.Context, head dbproxy.Head, at *Checkpoint) (aids []idgen.AID, err error) {
	if head.Sequence < at.Totals {
		return nil, ErrHistoryLost
	}
	if head.Position != at.Position {
		page, err := ReadLog(ctx, p.shard, at.Mark, batchSize)
		if err != nil {
			return nil, err
		}
		if len(page.Entries) == 0 {
			return nil, fmt.Errorf("the log ends at position %d, before its head at %d", at.Position, head.Position)
		}
		for _, entry := range page.Entries {
			if wanted, err := p.wants(entry); err != nil {
				return nil, err
			} else if wanted {
				aids = append(aids, entry.AID)
			}
		}
		at.Mark, at.Fresh = page.Next, max(at.Fresh, page.Entries[len(page.Entries)-1].Time)
	}

	if head.Sequence != at.Totals {
		changes, _, err := p.shard.ChangedTotals(ctx, at.Totals, batchSize)
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			aids, at.Totals = append(aids, change.AID), change.Sequence
		}
		if len(changes) < batchSize {
			at.Totals = max(at.Totals, head.Sequence)
		}
	}
	slices.Sort(aids)
	return slices.Compact(aids), nil
}

func (p *projector) wants(entry events.Entry) (bool, error) {
	if entry.Kind != events.KindArchive {
		return false, nil
	}
	event, err := entry.Event()
	return err == nil && p.model.Wants(event), err
}

// refill empties the model's part of the shard, to project it from the start.
// The checkpoint names no store until that is done, so a crash resumes here.
func (p *projector) refill(ctx context.Context, head dbproxy.Head) error {
	turn := p.at.Turn
	for more := true; more; {
		turn++
		var err error
		if more, err = p.model.Clear(ctx, Batch{Checkpoint: Checkpoint{Mark: events.Mark{Shard: head.Shard}, Turn: turn, Refill: turn}}); err != nil {
			return err
		}
	}
	p.at, p.stored = &Checkpoint{Mark: head.Mark(0), Store: head.Store, Turn: turn, Refill: turn}, time.Time{}
	return nil
}

package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/tracing"
)

const (
	batchSize = 1000
	// CopySize is the most snapshots that a step should copy.
	CopySize = 2000
	// A checkpoint with no documents to go with it is stored this often while it
	// moves, and every heartbeat while it does not, to tell readers that it is fresh.
	quietStore = 50 * time.Millisecond
	heartbeat  = time.Second
)

// Projector moves one build along one shard. Several may work on the same one,
// since each batch takes a turn, but only one of them is of use.
type Projector struct {
	Shard *dbproxy.Shard
	Model Model
	Build Build // zero for whichever is current
	Log   *slog.Logger

	at     Checkpoint // blank until read; may be ahead of the stored one
	saved  events.Mark
	stored time.Time
}

// Step applies a batch of the shard's changes. If the build is not full, it also
// copies up to quota snapshots. It reports whether there is more to do at once.
func (p *Projector) Step(ctx context.Context, quota int) (more bool, err error) {
	if p.at.Build == 0 {
		if p.Build == 0 {
			p.at, err = CheckpointOf(ctx, p.Model, p.Shard.Number())
		} else {
			p.at, err = checkpointIn(ctx, p.Model, p.Build, p.Shard.Number())
		}
	}
	if err == nil && p.at.Build != 0 {
		more, err = p.advance(ctx, quota)
	}
	if errors.Is(err, ErrNewEra) || errors.Is(err, ErrHistoryLost) {
		p.Log.Error("the read model does not match the shard's history, and will be filled anew", "shard", p.Shard.Number(), "cause", err)
		err = cmp.Or(Discard(ctx, p.Model, p.at.Build), error(ErrOvertaken))
	}
	if err != nil {
		p.at, p.stored = Checkpoint{}, time.Time{}
	}
	if errors.Is(err, ErrOvertaken) {
		return false, nil
	}
	return more, err
}

func (p *Projector) advance(ctx context.Context, quota int) (more bool, err error) {
	began := time.Now()
	head, err := p.Shard.Head(ctx)
	if err != nil {
		return false, err
	}
	batch := p.at.Next()
	if batch.Store == "" {
		// The snapshots that are copied from now on include the log so far.
		batch.Mark, batch.Totals, batch.Store = head.Mark(head.Position), head.Sequence, head.Store
	}
	aids, entries, err := p.changed(ctx, head, &batch.Checkpoint)
	if errors.Is(err, ErrHistoryLost) || head.Store == batch.Store && head.Era < batch.Era {
		// The checkpoint is the evidence, so it stays until the report is in.
		err = cmp.Or(p.Shard.ReportLoss(ctx, batch.Era), err)
	}
	if err != nil {
		return false, err
	}
	if batch.Items, err = ReadItems(ctx, p.Shard, aids); err != nil {
		return false, err
	}
	if more = batch.Position < head.Position || batch.Totals < head.Sequence; !more {
		batch.Fresh = head.Now
	}
	if !batch.Full() && quota > 0 {
		if err := p.copy(ctx, &batch, quota); err != nil {
			return false, err
		}
		more = more || !batch.Full()
	}

	patience := heartbeat
	if batch.Mark != p.saved {
		patience = quietStore
	}
	if len(batch.Items) == 0 && batch.Filled == p.at.Filled && began.Sub(p.stored) < patience {
		batch.Turn = p.at.Turn
	} else if err := p.Model.Apply(ctx, batch); err != nil {
		return false, err
	} else {
		p.saved, p.stored = batch.Mark, time.Now()
	}
	p.at = batch.Checkpoint
	tracing.Followed("project "+string(p.Model.Name()), entries)
	return more, nil
}

// copy adds the next snapshots to a batch.
func (p *Projector) copy(ctx context.Context, batch *Batch, quota int) error {
	records, _, err := p.Shard.Scan(ctx, batch.Filled, quota)
	if err != nil {
		return err
	}
	if batch.Filled = idgen.MaxAID; len(records) == quota {
		batch.Filled = records[quota-1].AID
	}
	items, err := itemsOf(records)
	batch.Items, batch.Copied = append(batch.Items, items...), batch.Copied+int64(len(items))
	return err
}

// At returns how far the last step came. It is blank after one that failed or lost its turn.
func (p *Projector) At() Checkpoint { return p.at }

// changed moves at toward head, and returns the archives that changed on the way, with the entries that it read.
func (p *Projector) changed(ctx context.Context, head dbproxy.Head, at *Checkpoint) (aids []idgen.AID, entries []events.Entry, err error) {
	if head.Store != at.Store || head.Era != at.Era {
		return nil, nil, ErrNewEra
	}
	if head.Sequence < at.Totals {
		return nil, nil, ErrHistoryLost
	}
	// A log may have lost entries and grown back to the same length, so an idle one is checked too.
	if head.Position != at.Position || time.Since(p.stored) >= heartbeat {
		page, err := ReadLog(ctx, p.Shard, at.Mark, batchSize)
		if err != nil {
			return nil, nil, err
		}
		if page.Next.Position < head.Position && len(page.Entries) == 0 {
			return nil, nil, fmt.Errorf("the log ends at position %d, before its head at %d", at.Position, head.Position)
		}
		for _, entry := range page.Entries {
			if wanted, err := p.wants(entry); err != nil {
				return nil, nil, err
			} else if wanted {
				aids = append(aids, entry.AID)
			}
			at.Fresh = max(at.Fresh, entry.Time)
		}
		at.Mark, entries = page.Next, page.Entries
	}

	if head.Sequence != at.Totals {
		changes, _, err := p.Shard.ChangedTotals(ctx, at.Totals, batchSize)
		if err != nil {
			return nil, nil, err
		}
		for _, change := range changes {
			aids, at.Totals = append(aids, change.AID), change.Sequence
		}
		if len(changes) < batchSize {
			at.Totals = max(at.Totals, head.Sequence)
		}
	}
	// The rest are yet to be copied, and will be as they are by then.
	aids = slices.DeleteFunc(aids, func(aid idgen.AID) bool { return aid > at.Filled })
	slices.Sort(aids)
	return slices.Compact(aids), entries, nil
}

func (p *Projector) wants(entry events.Entry) (bool, error) {
	if entry.Kind != events.KindArchive {
		return false, nil
	}
	event, err := entry.Event()
	return err == nil && p.Model.Wants(event), err
}

package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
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
	saved  eventlog.Mark
	stored time.Time
	wrote  int // documents, in the last step
}

// Step applies a batch of the shard's changes. If the build is not full, it also
// copies up to quota snapshots. It reports whether there is more to do at once.
func (p *Projector) Step(ctx context.Context, quota int) (more bool, err error) {
	p.wrote = 0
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
	if err != nil {
		p.forget()
	}
	if errors.Is(err, ErrOvertaken) || errors.Is(err, ErrNewEra) {
		return false, nil
	}
	return more, err
}

// forget has the next step begin from the stored checkpoint.
func (p *Projector) forget() { p.at, p.stored = Checkpoint{}, time.Time{} }

func (p *Projector) advance(ctx context.Context, quota int) (more bool, err error) {
	began := time.Now()
	head, err := p.Shard.Head(ctx)
	if err != nil {
		return false, err
	}
	if err := p.Shard.AwaitSalvage(ctx, head.Era, dbproxy.Witness(p.Model.Name())); err != nil {
		return false, err
	}
	batch := Batch{Checkpoint: p.at}
	if err := p.align(ctx, head, &batch.Checkpoint); err != nil {
		return false, err
	}
	aids, entries, err := p.changed(ctx, head, &batch)
	if errors.Is(err, ErrHistoryLost) {
		// The checkpoint is the evidence, so it stays until the report has begun a new era.
		err = cmp.Or(p.Shard.ReportLoss(ctx, batch.Era), error(ErrNewEra))
	}
	if err != nil {
		return false, err
	}
	if batch.Items, err = p.read(ctx, aids); err != nil {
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
	if batch.Mending {
		batch.Fresh = p.at.Fresh
	}

	patience := heartbeat
	if batch.Mark != p.saved {
		patience = quietStore
	}
	if len(batch.Items)+len(batch.Recounts) == 0 && batch.Filled == p.at.Filled && began.Sub(p.stored) < patience {
		p.at = batch.Checkpoint
	} else if err := p.apply(ctx, batch); err != nil {
		return false, err
	}
	command.TraceFollowed("project "+string(p.Model.Name()), entries)
	return more, nil
}

// align gives a checkpoint that is blank, or of an era that has ended, a new start at the head.
func (p *Projector) align(ctx context.Context, head dbproxy.Head, at *Checkpoint) error {
	switch {
	case at.Store == "":
	case at.Store != head.Store:
		p.Log.Error("the read model is another store's, and will be filled anew")
		return cmp.Or(Discard(ctx, p.Model, at.Build), error(ErrOvertaken))
	case at.Era < head.Era:
		p.Log.Error("the shard has lost history, so its part of the read model will be mended", "shard", head.Shard)
		at.Mending, at.Filled, at.Copied = true, 0, 0
	default:
		return nil
	}
	// The snapshots that are copied from now on include the log so far.
	at.Mark, at.Totals, at.Store = head.Mark(head.Position), head.Sequence, head.Store
	return nil
}

func (p *Projector) apply(ctx context.Context, batch Batch) error {
	batch.Turn = p.at.Turn + 1
	if err := p.Model.Apply(ctx, batch); err != nil {
		return err
	}
	p.at, p.saved, p.stored = batch.Checkpoint, batch.Mark, time.Now()
	p.wrote += len(batch.Items) + len(batch.Recounts)
	return nil
}

// read returns the last page of the archives, whose aids ascend. It applies those before, without moving the checkpoint.
func (p *Projector) read(ctx context.Context, aids []idgen.AID) ([]Item, error) {
	for len(aids) > 0 {
		page, err := command.Archives(p.Shard).PageOf(ctx, aids)
		if err != nil {
			return nil, err
		}
		items, err := appendItems(nil, page)
		if aids = slices.DeleteFunc(aids, func(aid idgen.AID) bool { return aid <= page.Through }); err != nil || len(aids) == 0 {
			return items, err
		}
		if err := p.apply(ctx, Batch{Checkpoint: p.at, Items: items}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// copy adds the next snapshots to a batch.
func (p *Projector) copy(ctx context.Context, batch *Batch, quota int) error {
	page, err := command.Archives(p.Shard).PageAfter(ctx, batch.Filled, quota)
	if err == nil && batch.Mending {
		err = p.dropLost(ctx, batch, &page)
	}
	if err != nil {
		return err
	}
	batch.Filled, batch.Copied = page.Through, batch.Copied+int64(len(page.Records))
	batch.Mending = batch.Mending && !batch.Full()
	batch.Items, err = appendItems(batch.Items, page)
	return err
}

// dropLost removes the documents within a page whose archives the shard no longer has. If they are many, it shortens the page.
func (p *Projector) dropLost(ctx context.Context, batch *Batch, page *dbproxy.Page[idgen.AID]) error {
	limit := len(page.Records) + batchSize
	keys, err := p.Model.Keys(ctx, batch.Checkpoint, batch.Filled, page.Through, limit)
	if err != nil {
		return err
	}
	if len(keys) == limit {
		page.Through = keys[limit-1].AID
		page.Records = slices.DeleteFunc(page.Records, func(r dbproxy.Record[idgen.AID]) bool { return r.ID > page.Through })
	}
	for _, key := range keys {
		_, kept := slices.BinarySearchFunc(page.Records, key.AID, func(r dbproxy.Record[idgen.AID], aid idgen.AID) int { return cmp.Compare(r.ID, aid) })
		if !kept {
			lost := Item{Era: batch.Era}
			lost.AID, lost.State = key.AID, archive.StateOf(&storedpb.Facts{Mid: int64(key.MID)})
			batch.Items = append(batch.Items, lost)
		}
	}
	return nil
}

// At returns how far the last step came. It is blank after one that failed or lost its turn.
func (p *Projector) At() Checkpoint { return p.at }

// changed moves a batch toward head, and returns the archives that must be written whole, with the entries that it read.
func (p *Projector) changed(ctx context.Context, head dbproxy.Head, at *Batch) (aids []idgen.AID, entries []eventlog.Entry, err error) {
	if head.Era < at.Era || head.Sequence < at.Totals {
		return nil, nil, ErrHistoryLost
	}
	// The rest are yet to be copied, and will be as they are by then.
	held := func(aid idgen.AID) bool { return aid <= at.Filled || at.Mending }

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
			} else if wanted && held(archive.AIDOf(entry)) {
				aids = append(aids, archive.AIDOf(entry))
			}
			at.Fresh = max(at.Fresh, entry.Time)
		}
		at.Mark, entries = page.Next, page.Entries
	}

	if head.Sequence != at.Totals {
		changes, _, err := command.Archives(p.Shard).ChangedTotals(ctx, at.Totals, batchSize)
		if err != nil {
			return nil, nil, err
		}
		for _, change := range changes {
			switch at.Totals = change.Sequence; {
			case !held(change.ID):
			case p.Model.CountsApart():
				at.Recounts = append(at.Recounts, change)
			default:
				aids = append(aids, change.ID)
			}
		}
		if len(changes) < batchSize {
			at.Totals = max(at.Totals, head.Sequence)
		}
	}
	slices.Sort(aids)
	return slices.Compact(aids), entries, nil
}

func (p *Projector) wants(entry eventlog.Entry) (bool, error) {
	if archive.AIDOf(entry) == 0 {
		return false, nil
	}
	switch entry.Type {
	case eventlog.TypeChange:
		event, err := storedpb.EventOf(entry)
		return err == nil && p.Model.Wants(event), err
	case eventlog.TypeRepair:
		return true, nil
	default:
		return false, nil
	}
}

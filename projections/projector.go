package projections

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	batchSize = 1000
	// CopySize is the most snapshots that a step should copy.
	CopySize = 2000
	// A checkpoint with no documents to go with it is stored every quietStore while it
	// moves, and every heartbeat while it does not, to tell readers that it is fresh.
	quietStore = 50 * time.Millisecond
	heartbeat  = time.Second
)

// Projector moves one build along one shard. Several may work on the same one,
// since the model accepts only one batch for each Turn, but the others then waste their work.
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
	if errors.Is(err, ErrOvertaken) || errors.Is(err, follow.ErrNewEra) {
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
	page, err := p.nextPage(ctx, batch.Mark, head)
	if err != nil {
		return false, follow.ReportLoss(ctx, p.Shard, batch.Mark, err)
	}
	aids, err := p.take(page, &batch)
	if err != nil {
		return false, err
	}
	if batch.Items, err = p.read(ctx, aids); err != nil {
		return false, err
	}
	more = !batch.Includes(head.End())
	if !more {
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
	if batch.LogOnly() != p.saved.LogOnly() {
		patience = quietStore
	}
	if len(batch.Items)+len(batch.Recounts) == 0 && batch.Filled == p.at.Filled && began.Sub(p.stored) < patience {
		p.at = batch.Checkpoint
	} else if err := p.apply(ctx, batch); err != nil {
		return false, err
	}
	command.TraceFollowed("project "+string(p.Model.Name()), page.Entries)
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
	at.Mark, at.Store = head.End(), head.Store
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
		aids = slices.DeleteFunc(aids, func(aid idgen.AID) bool { return aid <= page.Through })
		if err != nil || len(aids) == 0 {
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

// nextPage reads the changes that follow a mark.
func (p *Projector) nextPage(ctx context.Context, from eventlog.Mark, head dbproxy.Head) (follow.Page, error) {
	if head.Era < from.Era {
		return follow.Page{}, follow.ErrHistoryLost
	}
	// A log may have lost entries and grown back to the same length, so an idle one is checked now and then.
	if head.Position == from.Position && time.Since(p.stored) >= heartbeat {
		page, _, err := follow.ReadLog(ctx, p.Shard, from, 0)
		if err != nil {
			return page, err
		}
		from = page.Next // A mark that was taken from the head gains its Check here.
	}
	return follow.Read(ctx, p.Shard, from, head.End(), batchSize)
}

// take moves a batch past a page of changes, and returns, in order, the archives that must be written whole.
func (p *Projector) take(page follow.Page, batch *Batch) (aids []idgen.AID, err error) {
	// The other archives are yet to be copied, and their snapshots will include these changes.
	held := func(aid idgen.AID) bool { return aid <= batch.Filled || batch.Mending }
	for aid, entry := range page.Archives() {
		wanted, err := p.wants(entry)
		if err != nil {
			return nil, err
		}
		if wanted && held(aid) {
			aids = append(aids, aid)
		}
		batch.Fresh = max(batch.Fresh, entry.Time)
	}
	for _, change := range page.Totals {
		switch {
		case !held(change.ID):
		case p.Model.CountsApart():
			batch.Recounts = append(batch.Recounts, change)
		default:
			aids = append(aids, change.ID)
		}
	}
	batch.Mark = page.Next
	slices.Sort(aids)
	return slices.Compact(aids), nil
}

// wants reports whether an archive's entry can change its document.
func (p *Projector) wants(entry eventlog.Entry) (bool, error) {
	if entry.Type != eventlog.TypeChange {
		return entry.Type == eventlog.TypeRepair, nil
	}
	event, err := storedpb.EventOf(entry)
	return err == nil && p.Model.Wants(event), err
}

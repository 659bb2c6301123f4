package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/projections"
)

const (
	// A model whose checkpoint stands still for this long is stalled, not lagging.
	stallAfter  = 10 * time.Second
	catchUpPoll = 20 * time.Millisecond
)

// scan is some of a model's documents, with the checkpoint that it had before they were read.
type scan struct {
	model projections.Model
	at    projections.Checkpoint
	docs  []projections.Document
}

func (c *check) scan(ctx context.Context, model projections.Model, after idgen.AID, limit int) (s scan, err error) {
	s.model = model
	if s.at, err = model.Checkpoint(ctx, c.shard.Number()); err == nil {
		s.docs, err = model.Scan(ctx, c.shard.Number(), after, limit)
	}
	return s, err
}

func (s scan) within(last idgen.AID, unsound map[idgen.AID]bool) scan {
	s.docs = slices.DeleteFunc(s.docs, func(d projections.Document) bool { return d.AID > last || unsound[d.AID] })
	return s
}

// mismatch is a document that is not what its archive renders to.
type mismatch struct {
	item    projections.Item
	problem apiv1.Problem
	fields  []string
}

// compare returns the mismatches that the checkpoint vouches for, and those that may be lag.
func (s scan) compare(items []projections.Item) (wrong, lagging []mismatch) {
	for item, doc := range diff.Pairs(items, func(i projections.Item) idgen.AID { return i.AID }, s.docs, func(d projections.Document) idgen.AID { return d.AID }) {
		if item == nil {
			item = &projections.Item{Archive: archive.Archive{AID: doc.AID}}
		}
		m := mismatch{item: *item}
		switch want := s.model.Render(*item); {
		case want == nil && doc == nil:
			continue
		case want == nil:
			m.problem = apiv1.Problem_PROBLEM_EXTRA
		case doc == nil:
			m.problem = apiv1.Problem_PROBLEM_MISSING
		default:
			if m.problem, m.fields = apiv1.Problem_PROBLEM_DIFFERS, append(differing(want, doc.View), doc.Damage...); len(m.fields) == 0 {
				continue
			}
		}
		if s.at.Covers(*item) {
			wrong = append(wrong, m)
		} else {
			lagging = append(lagging, m)
		}
	}
	return wrong, lagging
}

// model compares a scan with the items. Where the model may only be behind, it
// waits for the model and looks once more.
func (c *check) model(ctx context.Context, s scan, items []projections.Item) error {
	wrong, lagging := s.compare(items)
	if len(lagging) > 0 {
		if caughtUp, err := c.await(ctx, s.model, lagging); err != nil {
			return err
		} else if !caughtUp {
			lagging = nil
		}
	}
	for _, m := range lagging {
		again, err := c.scan(ctx, s.model, m.item.AID-1, 1)
		if err != nil {
			return err
		}
		now, err := projections.ReadItems(ctx, c.shard, []idgen.AID{m.item.AID})
		if err != nil {
			return err
		}
		stillWrong, stillLagging := again.within(m.item.AID, nil).compare(now)
		wrong, c.InFlux = append(wrong, stillWrong...), c.InFlux+int32(len(stillLagging))
	}

	if c.repair && len(wrong) > 0 {
		if err := c.mend(ctx, s.model, wrong); err != nil {
			return err
		}
	}
	for _, m := range wrong {
		c.report(string(s.model.Name()), m.item.AID, m.problem, "", m.fields...).Repaired = c.repair
	}
	return nil
}

// await waits for as long as the model makes progress toward including the mismatches.
func (c *check) await(ctx context.Context, model projections.Model, mismatches []mismatch) (bool, error) {
	var last projections.Checkpoint
	for moved := time.Now(); time.Since(moved) < stallAfter; {
		at, err := model.Checkpoint(ctx, c.shard.Number())
		if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(mismatches, func(m mismatch) bool { return !at.Covers(m.item) }) {
			return true, nil
		}
		if at.Mark != last.Mark || at.Totals != last.Totals {
			last, moved = at, time.Now()
		}
		select {
		case <-time.After(catchUpPoll):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	c.report(string(model.Name()), 0, apiv1.Problem_PROBLEM_STALLED, fmt.Sprintf("its checkpoint has stood at position %d for %s", last.Position, stallAfter))
	return false, nil
}

// mend writes the documents anew. It takes a turn as the projector does, and reads
// the archives after the checkpoint, so it cannot put back an older state.
func (c *check) mend(ctx context.Context, model projections.Model, wrong []mismatch) error {
	aids := make([]idgen.AID, len(wrong))
	for i, m := range wrong {
		aids[i] = m.item.AID
	}
	for ctx.Err() == nil {
		at, err := model.Checkpoint(ctx, c.shard.Number())
		if err != nil {
			return err
		}
		items, err := projections.ReadItems(ctx, c.shard, aids)
		if err != nil {
			return err
		}
		for _, aid := range aids {
			if !slices.ContainsFunc(items, func(i projections.Item) bool { return i.AID == aid }) {
				items = append(items, projections.Item{Archive: archive.Archive{AID: aid}})
			}
		}
		if err := model.Apply(ctx, at.Next(items...)); !errors.Is(err, projections.ErrOvertaken) {
			return err
		}
	}
	return ctx.Err()
}

// differing names the fields in which two messages of one type differ.
func differing(a, b proto.Message) (names []string) {
	if proto.Equal(a, b) {
		return nil
	}
	left, right := a.ProtoReflect(), b.ProtoReflect()
	fields := left.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); left.Has(field) != right.Has(field) || !left.Get(field).Equal(right.Get(field)) {
			names = append(names, string(field.Name()))
		}
	}
	return names
}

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

// scan reads again if a rebuild has swapped the build meanwhile, since the old one is being erased.
func (c *check) scan(ctx context.Context, model projections.Model, after idgen.AID, limit int) (s scan, err error) {
	for s.model = model; ; {
		s.at, err = projections.CheckpointOf(ctx, model, c.shard.Number())
		if s.docs = nil; err == nil && s.at.Build != 0 {
			s.docs, err = model.Scan(ctx, s.at, after, limit)
		}
		if errors.Is(err, projections.ErrOvertaken) {
			continue
		} else if err != nil {
			return s, err
		}
		if builds, err := model.Builds(ctx); err != nil || builds.Current == s.at.Build {
			return s, err
		}
	}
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
	// inTheWay marks a document that claims to be newer than its archive, so that no write would replace it.
	inTheWay bool
}

// compare returns the mismatches that the checkpoint vouches for, and those that may be lag.
func (s scan) compare(items []projections.Item) (wrong, lagging []mismatch) {
	for item, doc := range diff.Pairs(items, func(i projections.Item) idgen.AID { return i.AID }, s.docs, func(d projections.Document) idgen.AID { return d.AID }) {
		if item == nil {
			item = &projections.Item{Archive: archive.Archive{AID: doc.AID}}
		}
		m := mismatch{item: *item, inTheWay: doc != nil && doc.Stamp > item.Stamp()}
		switch want := s.model.Render(*item); {
		case want == nil && doc == nil:
			continue
		case want == nil:
			m.problem = apiv1.Problem_PROBLEM_EXTRA
		case doc == nil:
			m.problem = apiv1.Problem_PROBLEM_MISSING
		default:
			if m.problem, m.fields = apiv1.Problem_PROBLEM_DIFFERS, append(differing(want, doc.View), doc.Damage...); len(m.fields) == 0 {
				if !m.inTheWay {
					continue
				}
				m.fields = []string{"external version"}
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
		caughtUp, err := c.await(ctx, s.model, lagging)
		if err != nil {
			return err
		}
		if caughtUp {
			stillWrong, stillLagging, err := c.lookAgain(ctx, s.model, lagging)
			if err != nil {
				return err
			}
			wrong, c.InFlux = append(wrong, stillWrong...), c.InFlux+int32(len(stillLagging))
		}
	}

	left := wrong
	if c.repair {
		var err error
		if left, err = c.mend(ctx, s.model, wrong); err != nil {
			return err
		}
	}
	unrepaired := aidsOf(left)
	for _, m := range wrong {
		_, stays := slices.BinarySearch(unrepaired, m.item.AID)
		c.report(string(s.model.Name()), m.item.AID, m.problem, "", m.fields...).Repaired = !stays
	}
	return nil
}

// lookAgain compares the mismatches' archives anew.
func (c *check) lookAgain(ctx context.Context, model projections.Model, mismatches []mismatch) (wrong, lagging []mismatch, err error) {
	aids := aidsOf(mismatches)
	var all scan
	for after, more := aids[0]-1, true; more; {
		s, err := c.scan(ctx, model, after, archivePage)
		if err != nil {
			return nil, nil, err
		}
		if all.model == nil {
			all.model, all.at = model, s.at
		}
		if more = len(s.docs) == archivePage; more {
			after = s.docs[archivePage-1].AID
			more = after < aids[len(aids)-1]
		}
		all.docs = append(all.docs, slices.DeleteFunc(s.docs, func(d projections.Document) bool {
			_, wanted := slices.BinarySearch(aids, d.AID)
			return !wanted
		})...)
	}
	items, err := c.itemsOf(ctx, mismatches)
	if err != nil {
		return nil, nil, err
	}
	wrong, lagging = all.compare(items)
	return wrong, lagging, nil
}

// await waits for as long as the model makes progress toward including the mismatches.
func (c *check) await(ctx context.Context, model projections.Model, mismatches []mismatch) (bool, error) {
	var last projections.Checkpoint
	for moved := time.Now(); time.Since(moved) < stallAfter; {
		at, err := projections.CheckpointOf(ctx, model, c.shard.Number())
		if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(mismatches, func(m mismatch) bool { return !at.Covers(m.item) }) {
			return true, nil
		}
		if at.Mark != last.Mark || at.Totals != last.Totals || at.Filled != last.Filled {
			last, moved = at, time.Now()
		}
		if err := pause(ctx, catchUpPoll); err != nil {
			return false, err
		}
	}
	c.report(string(model.Name()), 0, apiv1.Problem_PROBLEM_STALLED, fmt.Sprintf("its checkpoint has stood at position %d for %s", last.Position, stallAfter))
	return false, nil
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

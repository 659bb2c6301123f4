package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/internal/retry"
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
func (c *check) scan(ctx context.Context, model projections.Model, after, through idgen.AID) (s scan, err error) {
	for s.model = model; ; {
		s.at, err = projections.CheckpointOf(ctx, model, c.shard.Number())
		s.docs = nil
		if err == nil && s.at.Build != 0 {
			s.docs, err = model.Scan(ctx, s.at, after, through, scanPage)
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
			if m.problem, m.fields = apiv1.Problem_PROBLEM_DIFFERS, append(diff.Fields(want, doc.View), doc.Damage...); len(m.fields) == 0 {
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

// model compares a scan with the items, which were read before it. So what does not match
// may be newer, or behind. It is blamed only if it still does not once the model has caught up.
func (c *check) model(ctx context.Context, s scan, items []projections.Item) error {
	suspects := slices.Concat(s.compare(items))
	if len(suspects) == 0 {
		return nil
	}
	caughtUp, err := c.await(ctx, s.model, suspects)
	if err != nil {
		return err
	}
	wrong, lagging, err := c.lookAgain(ctx, s.model, suspects)
	if err != nil {
		return err
	} else if caughtUp {
		c.InFlux += int32(len(lagging))
	}

	if wrong, err = c.withoutLostSnapshots(ctx, wrong); err != nil {
		return err
	}
	left := wrong
	if c.repair {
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

// lookAgain compares the mismatches' archives anew. It reads the model first, so that whatever that holds, the shard has too.
func (c *check) lookAgain(ctx context.Context, model projections.Model, mismatches []mismatch) (wrong, lagging []mismatch, err error) {
	aids := aidsOf(mismatches)
	var all scan
	for after, more := aids[0]-1, true; more; {
		s, err := c.scan(ctx, model, after, aids[len(aids)-1])
		if err != nil {
			return nil, nil, err
		}
		if all.model == nil {
			all.model, all.at = model, s.at
		}
		if more = len(s.docs) == scanPage; more {
			after = s.docs[scanPage-1].AID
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
		if at.Mark != last.Mark || at.Filled != last.Filled {
			last, moved = at, time.Now()
		}
		if err := retry.Sleep(ctx, catchUpPoll); err != nil {
			return false, err
		}
	}
	c.report(string(model.Name()), 0, apiv1.Problem_PROBLEM_STALLED, fmt.Sprintf("its checkpoint has stood at position %d for %s", last.Position, stallAfter))
	return false, nil
}

package verify

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/projections"
)

const (
	mendAttempts = 5
	evictAllAt   = 2 // the attempt that first removes every wrong document, since something unseen, such as a false tombstone, may block the writes
	mendPause    = 250 * time.Millisecond
)

// mend writes documents anew until they read back right, and returns those that never did.
func (c *check) mend(ctx context.Context, model projections.Model, wrong []mismatch) ([]mismatch, error) {
	for attempt := 0; attempt < mendAttempts && len(wrong) > 0; attempt++ {
		if err := retry.Sleep(ctx, time.Duration(attempt)*mendPause); err != nil {
			return nil, err
		}
		if err := c.rewrite(ctx, model, wrong, attempt == evictAllAt); err != nil {
			return nil, err
		}
		stillWrong, lagging, err := c.lookAgain(ctx, model, wrong)
		if err != nil {
			return nil, err
		}
		// One that has changed since is the projector's to write, unless something is in its way.
		wrong = slices.Concat(stillWrong, slices.DeleteFunc(lagging, func(m mismatch) bool { return !m.inTheWay }))
	}
	return wrong, nil
}

// rewrite takes a turn as the projector does, and reads the archives after the
// checkpoint, so it cannot put back an older state.
func (c *check) rewrite(ctx context.Context, model projections.Model, wrong []mismatch, evictAll bool) error {
	var obstacles []idgen.AID
	for _, m := range wrong {
		if m.inTheWay || evictAll {
			obstacles = append(obstacles, m.item.AID)
		}
	}
	for {
		at, err := projections.CheckpointOf(ctx, model, c.shard.Number())
		if err != nil {
			return err
		} else if !at.Full() {
			return projections.ErrFilling
		}
		if evicter, ok := model.(projections.Evicter); ok && len(obstacles) > 0 {
			if err := evicter.Evict(ctx, at.Build, obstacles); err != nil {
				return err
			}
			obstacles = nil
		}
		items, err := c.itemsOf(ctx, wrong)
		if err != nil {
			return err
		}
		if err := model.Apply(ctx, at.Next(items...)); !errors.Is(err, projections.ErrOvertaken) {
			return err
		}
	}
}

// itemsOf reads the mismatches' archives as they are now, in order of aid, with a blank for any that does not exist.
func (c *check) itemsOf(ctx context.Context, mismatches []mismatch) ([]projections.Item, error) {
	aids := aidsOf(mismatches)
	found, err := projections.ReadItems(ctx, c.shard, aids)
	items := make([]projections.Item, len(aids))
	for i, aid := range aids {
		items[i] = (projections.Item{Archive: archive.Archive{AID: aid}})
		if len(found) > 0 && found[0].AID == aid {
			items[i], found = found[0], found[1:]
		}
	}
	return items, err
}

func aidsOf(mismatches []mismatch) []idgen.AID {
	aids := make([]idgen.AID, len(mismatches))
	for i, m := range mismatches {
		aids[i] = m.item.AID
	}
	slices.Sort(aids)
	return aids
}

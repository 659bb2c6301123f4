package legacy

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

const (
	pageTime = 3 * time.Second // after which a page takes no more chunks
	rechecks = 4
	// roundTimeout is how long a job may take to catch up before it counts as standing still.
	roundTimeout = 5 * time.Second
)

// Difference is an archive on which the two sides disagree.
type Difference struct {
	AID          idgen.AID
	Fields       []mapping.Field
	Legacy, Here bool // whether that side has it
}

// Page is the result of comparing one range of aids.
type Page struct {
	Compared, Waived int
	// Busy counts the archives that the master changed every time they were looked at.
	Busy        int
	Differences []Difference
	Next        *idgen.AID // to go on after; nil at the end
}

// Verify compares every mapped field in both directions, from the first archive
// or else after an aid, and changes nothing. It is right under writes: a difference
// counts only if both sides stood still while the job caught up.
func (a *Adopter) Verify(ctx context.Context, after *idgen.AID) (page Page, err error) {
	_, state, err := a.load(ctx)
	switch {
	case err != nil:
		return page, err
	case state.Phase == Backfilling, state.Phase == Abandoned:
		return page, refusal("NOT_COMPARABLE", "the adoption is %s, so the two sides are not meant to agree", state.Phase)
	}
	src, err := a.openSource(ctx, state, mapping.Bind)
	if err != nil {
		return page, err
	}
	defer src.Close()

	v := verifier{adopter: a, sides: sides{store: a.store, source: src}, page: &page}
	var suspects []mapping.Pair
	last := firstAID
	if after != nil {
		last = *after
	}
	for began := time.Now(); last != lastAID && len(suspects) < chunkSize && time.Since(began) < pageTime; {
		var pairs []mapping.Pair
		if pairs, last, err = v.after(ctx, last, chunkSize); err != nil {
			return page, err
		}
		page.Compared += len(pairs)
		suspects = append(suspects, v.differing(pairs)...)
	}
	if last != lastAID {
		page.Next = &last
	}
	err = v.confirm(ctx, suspects)
	return page, err
}

type verifier struct {
	sides
	adopter *Adopter
	page    *Page
}

func (v verifier) differing(pairs []mapping.Pair) []mapping.Pair {
	return slices.DeleteFunc(pairs, func(p mapping.Pair) bool { return len(v.differences(p)) == 0 })
}

func (v verifier) confirm(ctx context.Context, suspects []mapping.Pair) error {
	for try := 0; len(suspects) > 0 && try < rechecks; try++ {
		if err := v.adopter.awaitRound(ctx); err != nil {
			return err
		}
		before := map[idgen.AID]mapping.Pair{}
		for _, p := range suspects {
			before[p.AID] = p
		}
		pairs, err := v.among(ctx, aidsOf(suspects))
		if err != nil {
			return err
		}
		listed, err := v.adopter.problemsIn(ctx, scope{aids: aidsOf(suspects)})
		if err != nil {
			return err
		}
		suspects = nil
		for _, p := range v.differing(pairs) {
			switch old := before[p.AID]; {
			case listed[p.AID].Waived:
				v.page.Waived++
			case p.Ours.Version() == old.Ours.Version() && p.Counts == old.Counts && p.Row.Equal(old.Row):
				v.page.Differences = append(v.page.Differences, Difference{
					AID: p.AID, Fields: v.differences(p), Legacy: p.Row != nil, Here: p.Ours.Exists() && !p.Ours.Purged(),
				})
			default:
				suspects = append(suspects, p)
			}
		}
	}
	v.page.Busy = len(suspects)
	return nil
}

// awaitRound waits until the job has carried every change made so far, unless it stands still.
func (a *Adopter) awaitRound(ctx context.Context) error {
	// It takes two saves with a new count, since the first may be of a round that began before this call.
	seen, saves := int64(-1), -1
	for began := time.Now(); time.Since(began) < roundTimeout; {
		j, state, err := a.load(ctx)
		if err != nil || j.Status != job.Active || j.Steering.Pause {
			return err
		}
		if state.Rounds != seen {
			seen = state.Rounds
			saves++
		}
		if saves == 2 {
			return nil
		}
		if err := retry.Sleep(ctx, idlePoll/2); err != nil {
			return err
		}
	}
	return nil
}

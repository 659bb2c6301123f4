package verify

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// Texts can be megabytes each, so few are read at once.
const textsAtOnce = 32

// log checks that the positions after one have no gap.
func (c *check) log(ctx context.Context, after events.Position) (last events.Position, more bool, err error) {
	positions, head, err := c.shard.Positions(ctx, after, logPage)
	if err != nil {
		return 0, false, err
	}
	c.Entries, last, more = int32(len(positions)), after, len(positions) == logPage

	gap := func(until events.Position) {
		if until > last {
			c.logHasGap = true
			c.report(subjectLog, 0, apiv1.Problem_PROBLEM_MISSING, fmt.Sprintf("positions %d to %d", last+1, until))
		}
	}
	for _, position := range positions {
		gap(position - 1)
		last = position
	}
	if !more {
		gap(c.began.Position)
	}
	if last > head.Position {
		c.report(subjectLog, 0, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("position %d is beyond the head at %d", last, head.Position))
	}
	return last, more, nil
}

// replay is what an archive's entries have come to so far.
type replay struct {
	dbproxy.Record
	stored projections.Item
	state  archive.State
	run    *events.Run
	last   events.Position
	// unsound marks an archive with a finding, which ends its replay.
	unsound bool
}

// text is an entry's text, which must be readable content or, after a purge, gone.
type text struct {
	of       *replay
	position events.Position
}

// snapshots replays the archives that a page covers. It returns those whose
// snapshots agree with their logs, and the aids of the others.
func (c *check) snapshots(ctx context.Context, after idgen.AID, page dbproxy.Page) (items []projections.Item, unsound map[idgen.AID]bool, err error) {
	replays, aids := make(map[idgen.AID]*replay, len(page.Records)), make([]idgen.AID, len(page.Records))
	for i, record := range page.Records {
		r := &replay{Record: record}
		if r.stored, err = projections.ItemOf(record, page.Head.Era); err != nil {
			c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
		}
		replays[r.AID], aids[i] = r, r.AID
	}
	if !c.onlyModels {
		if err := c.replayAll(ctx, after, page.Through, replays); err != nil {
			return nil, nil, err
		}
		if err := c.compareAll(ctx, aids, replays); err != nil {
			return nil, nil, err
		}
	}

	items, unsound = make([]projections.Item, 0, len(aids)), map[idgen.AID]bool{}
	for _, aid := range aids {
		if r := replays[aid]; r.unsound {
			unsound[aid] = true
		} else {
			items = append(items, r.stored)
		}
	}
	return items, unsound, nil
}

func (c *check) blame(r *replay, subject string, problem apiv1.Problem, detail string, fields ...string) {
	if r.unsound = true; !c.onlyModels {
		c.report(subject, r.AID, problem, detail, fields...)
	}
}

// replayAll holds only a page of entries at a time, however long the histories are.
func (c *check) replayAll(ctx context.Context, after, through idgen.AID, replays map[idgen.AID]*replay) error {
	for entries, err := range c.shard.Histories(ctx, after, through) {
		if err != nil {
			return err
		}
		var texts []text
		for _, entry := range entries {
			// A snapshot must include what the log had before it was read.
			switch r := replays[entry.AID]; {
			case r == nil && entry.Position <= c.began.Position:
				r = &replay{Record: dbproxy.Record{AID: entry.AID}}
				replays[r.AID] = r
				c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_MISSING, "")
			case r == nil, r.unsound, entry.Position > max(r.Position, c.began.Position):
			case c.replay(r, entry) && !slices.Contains(r.Refs, entry.Position), r.stored.Purged:
				texts = append(texts, text{r, entry.Position})
			}
		}
		for some := range slices.Chunk(texts, textsAtOnce) {
			if err := c.texts(ctx, some); err != nil {
				return err
			}
		}
	}
	return nil
}

// replay takes in an entry, and reports whether that brought content. An archive's two streams do not depend on each other.
func (c *check) replay(r *replay, entry events.Entry) (content bool) {
	var err error
	switch r.last = max(r.last, entry.Position); entry.Kind {
	case events.KindPurge, events.KindRepair:
	case events.KindStep:
		var step *events.StepEvent
		if step, err = entry.StepEvent(); err == nil {
			r.run = flow.Evolve(r.run, entry, step)
		}
	default:
		var event *events.Event
		if event, err = entry.Event(); err != nil {
			break
		}
		if r.state = archive.Evolve(r.state, entry, event.GetChange()); r.state != archive.StateOf(event.GetAfter()) {
			c.blame(r, subjectLog, apiv1.Problem_PROBLEM_DIFFERS,
				fmt.Sprintf("the entry at position %d does not follow from those before it", entry.Position), differing(r.state.Facts(), event.GetAfter())...)
		}
		return r.state.Working().Text == entry.Position
	}
	if err != nil {
		c.blame(r, subjectLog, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
	}
	return false
}

func (c *check) texts(ctx context.Context, texts []text) error {
	positions := make([]events.Position, len(texts))
	for i, t := range texts {
		positions[i] = t.position
	}
	bodies, err := c.shard.Texts(ctx, positions)
	if err != nil {
		return err
	}
	for _, t := range texts {
		body := bodies[t.position]
		if t.of.stored.Purged {
			if body != nil {
				c.report(subjectLog, t.of.AID, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("the text at position %d outlived its archive's purge", t.position))
			}
		} else if _, damage := archive.DecodeContent(body); damage != nil || body == nil {
			record, _, err := c.shard.Record(ctx, t.of.AID)
			if err != nil {
				return err
			}
			if now, _ := archive.DecodeState(record.State); !now.Purged { // It may have been, a moment ago.
				c.report(subjectLog, t.of.AID, apiv1.Problem_PROBLEM_DAMAGED, fmt.Sprintf("the content at position %d is missing or unreadable", t.position))
			}
		}
	}
	return nil
}

// compareAll holds each snapshot, and the queues that follow from it, to its finished replay.
func (c *check) compareAll(ctx context.Context, aids []idgen.AID, replays map[idgen.AID]*replay) error {
	queues, err := c.shard.QueuesOf(ctx, aids)
	if err != nil {
		return err
	}
	for _, aid := range aids {
		r := replays[aid]
		if r.unsound {
			continue
		} else if r.last == 0 {
			c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_EXTRA, "the log has no such archive")
			continue
		}

		replayed := archive.Archive{State: r.state, Run: r.run}
		var fields []string
		if r.state != r.stored.State {
			fields = differing(r.state.Facts(), r.stored.Facts())
		}
		if r.Position != r.last {
			fields = append(fields, "position")
		}
		if r.Due != replayed.Due() {
			fields = append(fields, "due")
		}
		if run, err := flow.Decode(r.Run); err != nil || !proto.Equal(run, r.run) {
			fields = append(fields, "run")
		}
		if !slices.Equal(queues[aid], replayed.Queues()) {
			// They were read after the record, and may be of a later moment.
			if again, _, err := c.shard.Record(ctx, aid); err != nil {
				return err
			} else if again.Position == r.Position {
				fields = append(fields, "queues")
			}
		}
		if len(fields) > 0 {
			c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_DIFFERS, "", fields...)
		}
	}
	return nil
}

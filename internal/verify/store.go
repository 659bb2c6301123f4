package verify

import (
	"cmp"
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

// log checks that the entries after a position have no gap, have their content,
// and belong to archives that have a snapshot.
func (c *check) log(ctx context.Context, after events.Position) (last events.Position, more bool, err error) {
	before, err := c.shard.Head(ctx)
	if err != nil {
		return 0, false, err
	}
	entries, head, err := c.shard.Log(ctx, after, logPage)
	if err != nil {
		return 0, false, err
	}
	c.Entries, last, more = int32(len(entries)), after, len(entries) == logPage

	gap := func(until events.Position) {
		if until > last {
			c.report(subjectLog, 0, apiv1.Problem_PROBLEM_MISSING, fmt.Sprintf("positions %d to %d", last+1, until))
		}
	}
	var aids []idgen.AID
	var contents []events.Position
	for _, entry := range entries {
		gap(entry.Position - 1)
		last, aids = entry.Position, append(aids, entry.AID)
		// An entry that cannot be decoded is reported with its archive.
		if event, err := entry.Event(); entry.Kind == events.KindArchive && err == nil && archive.StateOf(event.GetAfter()).Working().Text == last {
			contents = append(contents, last)
		}
	}
	if !more {
		gap(before.Position)
	}
	if last > head.Position {
		c.report(subjectLog, 0, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("position %d is beyond the head at %d", last, head.Position))
	}

	texts, err := c.shard.Texts(ctx, contents)
	if err != nil {
		return 0, false, err
	}
	// Read after the texts, so that a purge that erased one is seen.
	purged, err := c.haveSnapshots(ctx, aids)
	if err != nil {
		return 0, false, err
	}
	for _, entry := range entries {
		if _, has := slices.BinarySearch(contents, entry.Position); has && !purged[entry.AID] {
			if _, err := archive.DecodeContent(texts[entry.Position]); err != nil || texts[entry.Position] == nil {
				c.report(subjectLog, entry.AID, apiv1.Problem_PROBLEM_DAMAGED, fmt.Sprintf("the content at position %d is missing or unreadable", entry.Position))
			}
		}
	}
	return last, more, c.erased(ctx, entries, purged)
}

// erased checks that the entries of purged archives have no text.
func (c *check) erased(ctx context.Context, entries []events.Entry, purged map[idgen.AID]bool) error {
	var positions []events.Position
	for _, entry := range entries {
		if purged[entry.AID] {
			positions = append(positions, entry.Position)
		}
	}
	texts, err := c.shard.Texts(ctx, positions)
	for _, entry := range entries {
		if texts[entry.Position] != nil {
			c.report(subjectLog, entry.AID, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("the text at position %d outlived its archive's purge", entry.Position))
		}
	}
	return err
}

// haveSnapshots checks that the archives have snapshots, and returns those that are purged.
func (c *check) haveSnapshots(ctx context.Context, aids []idgen.AID) (purged map[idgen.AID]bool, err error) {
	slices.Sort(aids)
	aids = slices.Compact(aids)
	records, _, err := c.shard.Records(ctx, aids)
	if err != nil {
		return nil, err
	}
	purged = map[idgen.AID]bool{}
	for _, aid := range aids {
		if len(records) > 0 && records[0].AID == aid {
			state, _ := archive.DecodeState(records[0].State) // One that is damaged is reported with its archive.
			purged[aid], records = state.Purged, records[1:]
		} else {
			c.report(subjectSnapshot, aid, apiv1.Problem_PROBLEM_MISSING, "")
		}
	}
	return purged, nil
}

// snapshots replays each record's log. It returns the records that agree with it, and the aids of the others.
func (c *check) snapshots(ctx context.Context, records []dbproxy.Record) (items []projections.Item, unsound map[idgen.AID]bool, err error) {
	aids := make([]idgen.AID, len(records))
	for i, record := range records {
		aids[i] = record.AID
	}
	// Whatever lies beyond this head was written after the records were read.
	head, err := c.shard.Head(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, err := c.shard.Streams(ctx, aids)
	if err != nil {
		return nil, nil, err
	}
	streams := make(map[idgen.AID][]events.Entry, len(records))
	for _, entry := range entries {
		if entry.Kind != events.KindPurge && entry.Position <= head.Position {
			streams[entry.AID] = append(streams[entry.AID], entry)
		}
	}

	queues, err := c.shard.QueuesOf(ctx, aids)
	if err != nil {
		return nil, nil, err
	}

	unsound = map[idgen.AID]bool{}
	for _, record := range records {
		findings := len(c.Findings)
		item, err := c.snapshot(ctx, record, streams[record.AID], queues[record.AID])
		if err != nil {
			return nil, nil, err
		}
		if len(c.Findings) == findings {
			items = append(items, item)
		} else {
			unsound[record.AID] = true
		}
	}
	return items, unsound, nil
}

func (c *check) snapshot(ctx context.Context, record dbproxy.Record, stream []events.Entry, queues []flow.Queue) (projections.Item, error) {
	item, err := projections.ItemOf(record)
	if err != nil {
		c.report(subjectSnapshot, record.AID, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
		return item, nil
	}
	if len(stream) == 0 {
		c.report(subjectSnapshot, record.AID, apiv1.Problem_PROBLEM_EXTRA, "the log has no such archive")
		return item, nil
	}

	slices.SortFunc(stream, func(a, b events.Entry) int { return cmp.Compare(a.Position, b.Position) })
	var (
		replayed archive.Archive
		last     events.Position
	)
	for _, entry := range stream {
		if entry.Position > record.Position {
			// Either it was written a moment ago, or the snapshot has fallen behind its log.
			again, _, err := c.shard.Record(ctx, record.AID)
			if err != nil {
				return item, err
			}
			if again.Position >= entry.Position {
				break
			}
		}
		last = entry.Position
		if entry.Kind == events.KindStep {
			step, err := entry.StepEvent()
			if err != nil {
				c.report(subjectLog, record.AID, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
				return item, nil
			}
			replayed.Run = flow.Evolve(replayed.Run, entry, step)
			continue
		}
		event, err := entry.Event()
		if err != nil {
			c.report(subjectLog, record.AID, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
			return item, nil
		}
		if replayed.State = archive.Evolve(replayed.State, entry, event.GetChange()); replayed.State != archive.StateOf(event.GetAfter()) {
			c.report(subjectLog, record.AID, apiv1.Problem_PROBLEM_DIFFERS,
				fmt.Sprintf("the entry at position %d does not follow from those before it", entry.Position), differing(replayed.Facts(), event.GetAfter())...)
			return item, nil
		}
	}

	var fields []string
	if replayed.State != item.State {
		fields = differing(replayed.Facts(), item.Facts())
	}
	if replayed.Purged {
		last++ // the entry that erases its texts
	}
	if record.Position != last {
		fields = append(fields, "position")
	}
	if record.Due != replayed.Due() {
		fields = append(fields, "due")
	}
	if run, err := flow.Decode(record.Run); err != nil || !proto.Equal(run, replayed.Run) {
		fields = append(fields, "run")
	}
	if !slices.Equal(queues, replayed.Queues()) {
		// They were read after the record, and may be of a later moment.
		again, _, err := c.shard.Record(ctx, record.AID)
		if err != nil {
			return item, err
		}
		if again.Position == record.Position {
			fields = append(fields, "queues")
		}
	}
	if len(fields) > 0 {
		c.report(subjectSnapshot, record.AID, apiv1.Problem_PROBLEM_DIFFERS, "", fields...)
	}
	return item, nil
}

package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/diff"
)

// Texts can be megabytes each, so few are read at once.
const textsAtOnce = 32

// streamCheck holds a page of one kind's snapshots to their logs.
type streamCheck struct {
	*check
	kind    decider.Untyped
	streams dbproxy.Streams[eventlog.StreamID]
	replays map[eventlog.StreamID]*replay
}

// replay is one stream as it is stored, and what its entries have come to so far.
type replay struct {
	dbproxy.Record[eventlog.StreamID]
	stored   decider.State
	replayed decider.State
	last     eventlog.Position
	// unsound marks a stream with a finding, which ends its replay.
	unsound bool
}

// text is an entry's text, which must pass its check or, after a purge, be gone.
type text struct {
	of       *replay
	position eventlog.Position
	check    func([]byte) error
}

func (c *check) streamsOf(kind decider.Untyped) *streamCheck {
	return &streamCheck{check: c, kind: kind, streams: dbproxy.StreamsOf(kind.Kind, c.shard), replays: map[eventlog.StreamID]*replay{}}
}

// run replays the streams that a page covers. Afterwards, replays says which of them are sound.
func (c *streamCheck) run(ctx context.Context, after eventlog.StreamID, page dbproxy.Page[eventlog.StreamID]) error {
	ids := make([]eventlog.StreamID, len(page.Records))
	for i, record := range page.Records {
		r := &replay{Record: record}
		c.replays[r.ID], ids[i] = r, r.ID
		var damage error
		if r.stored, damage = c.kind.Load(r.ID, r.Snapshot, r.Texts); damage != nil {
			c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_DAMAGED, damage.Error())
		}
	}
	if c.onlyModels {
		return nil
	}
	if err := c.replayAll(ctx, after, page.Through); err != nil {
		return err
	}
	return c.compareAll(ctx, ids)
}

func (c *streamCheck) blame(r *replay, subject string, problem apiv1.Problem, detail string, fields ...string) {
	r.unsound = true
	if c.onlyModels {
		return
	}
	finding := c.reportStream(r.ID, subject, problem, detail, fields...)
	if subject == subjectSnapshot {
		c.wrongSnapshots = append(c.wrongSnapshots, wrongSnapshot{r.ID, finding})
	}
}

// reportStream names an archive by the finding's aid, and a stream of another kind in its detail.
func (c *streamCheck) reportStream(id eventlog.StreamID, subject string, problem apiv1.Problem, detail string, fields ...string) *apiv1.Finding {
	aid, isArchive := archive.Kind.IDOf(c.kind.Stream(id))
	if !isArchive {
		detail = strings.TrimSuffix(fmt.Sprintf("%s %d: %s", c.kind.Name, id, detail), ": ")
	}
	return c.report(subject, aid, problem, detail, fields...)
}

// replayAll holds only a page of entries at a time, however long the histories are.
func (c *streamCheck) replayAll(ctx context.Context, after, through eventlog.StreamID) error {
	for entries, err := range c.streams.Histories(ctx, after, through) {
		if err != nil {
			return err
		}
		var texts []text
		for _, entry := range entries {
			if t := c.takeIn(entry); t.of != nil {
				texts = append(texts, t)
			}
		}
		for some := range slices.Chunk(texts, textsAtOnce) {
			if err := c.checkTexts(ctx, some); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeIn replays an entry, and returns its text if that must be looked at.
func (c *streamCheck) takeIn(entry eventlog.Entry) text {
	// A snapshot must include what the log had before it was read.
	r := c.replays[entry.Stream.ID]
	if r == nil && entry.Position <= c.began.Position {
		r = &replay{Record: dbproxy.Record[eventlog.StreamID]{ID: entry.Stream.ID}}
		c.replays[r.ID] = r
		c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_MISSING, "")
	}
	if r == nil || r.unsound || entry.Position > max(r.Position, c.began.Position) {
		return text{}
	}
	err := r.apply(c.kind, entry)
	if mismatch, ok := errors.AsType[*decider.MismatchError](err); ok {
		c.blame(r, subjectLog, apiv1.Problem_PROBLEM_DIFFERS, err.Error(), mismatch.Fields...)
	} else if err != nil {
		c.blame(r, subjectLog, apiv1.Problem_PROBLEM_DAMAGED, err.Error())
	}
	if r.stored.Erased() {
		return text{of: r, position: entry.Position}
	}
	// Loading the snapshot has checked the texts that it names.
	if err != nil || entry.Type == eventlog.TypeRepair || slices.Contains(r.Refs, entry.Position) {
		return text{}
	}
	if check := r.replayed.TextCheck(entry.Position); check != nil {
		return text{r, entry.Position, check}
	}
	return text{}
}

func (r *replay) apply(kind decider.Untyped, entry eventlog.Entry) (err error) {
	if r.replayed == nil {
		if r.replayed, err = kind.Decode(r.ID, eventlog.Snapshot{}); err != nil {
			return err
		}
	}
	r.last = max(r.last, entry.Position)
	if entry.Type == eventlog.TypePurge || entry.Type == eventlog.TypeRepair {
		return nil
	}
	return r.replayed.Replay(entry)
}

func (c *streamCheck) checkTexts(ctx context.Context, texts []text) error {
	positions := make([]eventlog.Position, len(texts))
	for i, t := range texts {
		positions[i] = t.position
	}
	bodies, err := c.shard.Texts(ctx, positions)
	if err != nil {
		return err
	}
	for _, t := range texts {
		switch body, erased := bodies[t.position], t.of.stored.Erased(); {
		case erased && body != nil:
			c.reportStream(t.of.ID, subjectLog, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("the text at position %d outlived its %s's purge", t.position, c.kind.Name))
		case !erased && (body == nil || t.check(body) != nil):
			record, _, err := c.streams.Record(ctx, t.of.ID)
			if err != nil {
				return err
			}
			// It may have been purged a moment ago.
			if present, err := c.kind.Decode(record.ID, record.Snapshot); err != nil || !present.Erased() {
				c.reportStream(t.of.ID, subjectLog, apiv1.Problem_PROBLEM_DAMAGED, fmt.Sprintf("the content at position %d is missing or unreadable", t.position))
			}
		}
	}
	return nil
}

// compareAll holds each snapshot, and the queues that follow from it, to its finished replay.
func (c *streamCheck) compareAll(ctx context.Context, ids []eventlog.StreamID) error {
	queues, err := c.streams.QueuesOf(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		r := c.replays[id]
		if r.unsound {
			continue
		} else if r.last == 0 {
			c.blame(r, subjectSnapshot, apiv1.Problem_PROBLEM_EXTRA, "the log has no such "+c.kind.Name)
			continue
		}
		fields := r.differences()
		if !slices.Equal(queues[id], r.replayed.Queues()) {
			// They were read after the record, and may be of a later moment.
			if again, _, err := c.streams.Record(ctx, id); err != nil {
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

// differences names what the stored snapshot has otherwise than the replay.
func (r *replay) differences() []string {
	want, have := r.replayed.Snapshot(), r.stored.Snapshot()
	fields := diff.Fields(want.State, have.State)
	if r.Position != r.last {
		fields = append(fields, "position")
	}
	if r.Due != want.Due {
		fields = append(fields, "due")
	}
	if r.Owner != want.Owner {
		fields = append(fields, "owner")
	}
	if len(diff.Fields(want.Run, have.Run)) > 0 {
		fields = append(fields, "run")
	}
	return fields
}

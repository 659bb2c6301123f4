package feed

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	// A page ends with the event that takes it past this, so it fits gRPC's usual 4 MiB.
	pageBytes = 512 << 10
	// Texts can be megabytes each, so a few events' are read before many are.
	firstTexts = 32
	// A text above this size is read only once it is known to fit in the page.
	smallText = 4 << 10
	// minEntries is the least of the log to read at once, since a topic may skip most of it.
	minEntries = 64
)

// Page is a run of one shard's part of a topic.
type Page struct {
	Events []Event
	// Erased are the archives whose earlier events a holder of the topic must drop.
	Erased []idgen.AID
	// Entries are those that the events tell of, on a topic with a history.
	Entries []eventlog.Entry
	Next    eventlog.Mark
	More    bool // the shard may have more at once

	bytes int
}

// Event is an event with the position of its entry, or zero on a topic with no history.
type Event struct {
	topicv1.Event
	Position eventlog.Position

	redacted bool // a purge has taken its texts
}

func (p *Page) add(event Event) {
	p.Events = append(p.Events, event)
	p.bytes += proto.Size(event.Data)
}

// Read returns up to limit of the topic's events that follow a mark. The page may be empty though there
// is More. If the shard's history no longer leads on from the mark, follow.Lost is true of the error.
func Read(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, from eventlog.Mark, limit int) (Page, error) {
	return readThrough(ctx, shard, topic, from, eventlog.Mark{Position: math.MaxInt64, Sequence: math.MaxInt64}, limit)
}

// readThrough is Read that goes no further than a mark.
func readThrough(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, from, through eventlog.Mark, limit int) (Page, error) {
	log, head, err := follow.ReadLog(ctx, shard, from, int(min(eventlog.Position(max(limit, minEntries)), through.Position-from.Position)))
	if err != nil {
		return Page{}, err
	}
	// This holds even at position zero, since a snapshot may have shown the reader what the earlier era lost.
	if head.Era != from.Era {
		return Page{}, follow.ErrNewEra
	}
	if err := shard.AwaitSalvage(ctx, from.Era, dbproxy.NoWitness); err != nil {
		return Page{}, err
	}
	changes, err := topics.Decode(from, log.Entries)
	if err != nil {
		return Page{}, err
	}
	page := Page{Next: from}
	if topic.HasHistory() {
		err = page.addChanges(ctx, shard, topic, changes, nil, limit)
	} else {
		err = page.addCounts(ctx, shard, changes, head.Sequence, through.Sequence, limit)
	}
	page.More = page.More || page.Next.Position < min(head.Position, through.Position)
	return page, err
}

// ReadRecent is like Read, but does without the database while it keeps up with
// this instance's commits. It may then miss that others' follow, and tell of text that
// one of those purged a moment ago, so it is for a reader who polls and obeys Erased.
func ReadRecent(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, from eventlog.Mark, limit int) (Page, error) {
	if !topic.HasHistory() {
		return Read(ctx, shard, topic, from, limit)
	}
	entries, texts := shard.Recent(from)
	changes, err := topics.Decode(from, entries)
	if err != nil || len(changes) == 0 || slices.ContainsFunc(changes, func(c topics.Change) bool { return c.On(topic) && c.Lacks(topic, texts) }) {
		return Read(ctx, shard, topic, from, limit)
	}
	page := Page{Next: from}
	err = page.addChanges(ctx, shard, topic, changes, texts, limit)
	page.More = page.Next != changes[len(changes)-1].Mark
	return page, err
}

// addChanges reads the changes' texts as it goes, unless it is given them.
func (p *Page) addChanges(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, changes []topics.Change, texts eventlog.Texts, limit int) error {
	loaded, chunk := 0, firstTexts
	if texts != nil {
		loaded = len(changes)
	}
	for i, c := range changes {
		if c.On(topic) {
			if len(p.Events) == limit || p.bytes >= pageBytes {
				return nil
			}
			var err error
			if i >= loaded {
				if p.bytes > 0 {
					chunk = min(4*chunk, 1+(pageBytes-p.bytes)*len(p.Events)/p.bytes)
				}
				var n int
				if texts, n, err = readTexts(ctx, shard, topic, changes[i:], min(chunk, limit-len(p.Events))); err != nil {
					return err
				}
				loaded = i + n
			}
			event, err := render(ctx, shard, topic, c, texts)
			if err != nil {
				return err
			}
			p.Entries = append(p.Entries, c.Entry)
			p.add(event)
			if c.Purges() {
				p.Erased = append(p.Erased, c.AID)
			}
		}
		p.Next = c.Mark
	}
	return nil
}

// readTexts reads the texts of the topic's next few events, or of fewer if those
// fill a page, and says how many changes that covers.
func readTexts(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, changes []topics.Change, few int) (_ eventlog.Texts, covered int, err error) {
	var positions []eventlog.Position
	for ; covered < len(changes) && few > 0; covered++ {
		if c := changes[covered]; c.On(topic) {
			positions, few = append(positions, c.Texts(topic)...), few-1
		}
	}
	slices.Sort(positions)
	texts, sizes, err := shard.SmallTexts(ctx, slices.Compact(positions), smallText)
	if err != nil || len(sizes) == 0 {
		return texts, covered, err
	}

	var large []eventlog.Position
	bytes := 0
	for i, c := range changes[:covered] {
		if bytes >= pageBytes {
			covered = i
			break
		}
		if !c.On(topic) {
			continue
		}
		for _, at := range c.Texts(topic) {
			if size, unread := sizes[at]; unread {
				large, bytes = append(large, at), bytes+size
				delete(sizes, at)
			}
		}
	}
	rest, err := shard.Texts(ctx, large)
	maps.Copy(texts, rest)
	return texts, covered, err
}

// render makes a change's event. A missing text is expected after a purge. Otherwise it is damage, which stops the topic.
func render(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, c topics.Change, texts eventlog.Texts) (Event, error) {
	redacted := c.Lacks(topic, texts)
	if redacted {
		record, _, err := command.Archives(shard).Record(ctx, c.AID)
		if err != nil {
			return Event{}, err
		}
		if now, err := archive.DecodeState(record.State); err != nil || !now.Purged() {
			return Event{}, fmt.Errorf("shard %d lacks a text of its entry at position %d", shard.Number(), c.Position)
		}
	}
	event, err := c.Event(topic, texts)
	return Event{Event: event, Position: c.Position, redacted: redacted}, err
}

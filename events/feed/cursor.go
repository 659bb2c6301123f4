package feed

import (
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
)

// Place is how far a topic has been read on one shard.
type Place struct {
	eventlog.Mark
	Totals dbproxy.Sequence // only for the counts topic
}

// Cursor is a place on each shard, in the order in which they take their turns.
type Cursor struct {
	Topic  topicv1.Topic
	Places []Place
}

// String encodes the cursor as URL-safe text.
func (c Cursor) String() string {
	var marks eventlog.Cursor
	for _, p := range c.Places {
		if marks = append(marks, p.Mark); !c.Topic.HasHistory() {
			marks = append(marks, eventlog.Mark{Shard: p.Shard, Position: eventlog.Position(p.Totals)})
		}
	}
	return string(c.Topic) + "~" + marks.String()
}

// ParseCursor decodes a cursor of a topic, in a store of the given number of shards.
func ParseCursor(topic topicv1.Topic, text string, shards int) (Cursor, error) {
	of, text, _ := strings.Cut(text, "~")
	marks, err := eventlog.ParseCursor(text, shards)
	width := 1
	if !topic.HasHistory() {
		width = 2
	}
	if err == nil && topicv1.Topic(of) != topic {
		return Cursor{}, fault.BadField("cursor", "belongs to another topic")
	} else if err != nil || len(marks) == 0 || len(marks)%width != 0 {
		return Cursor{}, eventlog.ErrBadCursor
	}
	c, seen := Cursor{Topic: topic}, make([]bool, shards)
	for pair := range slices.Chunk(marks, width) {
		place := Place{Mark: pair[0]}
		if width == 2 {
			place.Totals = dbproxy.Sequence(pair[1].Position)
		}
		if seen[place.Shard] {
			return Cursor{}, eventlog.ErrBadCursor
		}
		c.Places, seen[place.Shard] = append(c.Places, place), true
	}
	return c, nil
}

// End returns the place after everything that the shard holds now.
func End(ctx context.Context, shard *dbproxy.Shard) (Place, error) {
	head, err := shard.Head(ctx)
	if err != nil {
		return Place{}, err
	}
	page, err := projections.ReadLog(ctx, shard, head.Mark(head.Position), 0) // for the mark's check
	return Place{Mark: page.Next, Totals: head.Sequence}, err
}

// Since returns the place that the topic's events from a time on follow. Zero is
// the beginning. The counts topic has no history, and starts with every total.
func Since(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, t eventlog.Time) (Place, error) {
	end, err := End(ctx, shard)
	if err != nil || !topic.HasHistory() {
		return Place{Mark: end.Mark}, err
	}
	place := Place{Mark: eventlog.Mark{Shard: end.Shard, Era: end.Era}}
	if t > 0 {
		place.Position = eventlog.Position(sort.Search(int(end.Position), func(after int) bool {
			var entries []eventlog.Entry
			if err == nil {
				entries, _, err = shard.Log(ctx, eventlog.Position(after), 1)
			}
			return len(entries) == 0 || entries[0].Time >= t
		}))
	}
	return place, err
}

package feed

import (
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/follow"
)

// encodeNumber returns the mark that stands for a shard's sequence or aid in the text of a cursor or a token. The
// text has such a number in the place of a position. The mark is no point in any log, so only decodeNumber may read it.
func encodeNumber[N eventlog.Sequence | idgen.AID](shard idgen.Shard, n N) eventlog.Mark {
	return eventlog.Mark{Shard: shard, Position: eventlog.Position(n)}
}

func decodeNumber[N eventlog.Sequence | idgen.AID](encoded eventlog.Mark) N {
	return N(encoded.Position)
}

// FormatCursor encodes a topic's cursor as URL-safe text. Only the counts topic
// reads totals, and in its text each shard's mark is followed by its sequence.
func FormatCursor(topic topicv1.Topic, cursor eventlog.Cursor) string {
	var marks eventlog.Cursor
	for _, mark := range cursor {
		marks = append(marks, mark.LogOnly())
		if !topic.HasHistory() {
			marks = append(marks, encodeNumber(mark.Shard, mark.Sequence))
		}
	}
	return string(topic) + "~" + marks.String()
}

// ParseCursor decodes a cursor of a topic, in a store of the given number of shards.
func ParseCursor(topic topicv1.Topic, text string, shards int) (cursor eventlog.Cursor, err error) {
	of, text, _ := strings.Cut(text, "~")
	marks, err := eventlog.ParseCursor(text, shards)
	width := 1
	if !topic.HasHistory() {
		width = 2
	}
	if err == nil && topicv1.Topic(of) != topic {
		return nil, fault.BadField("cursor", "belongs to another topic")
	} else if err != nil || len(marks) == 0 || len(marks)%width != 0 {
		return nil, eventlog.ErrBadCursor
	}
	seen := make([]bool, shards)
	for pair := range slices.Chunk(marks, width) {
		mark := pair[0].LogOnly()
		if width == 2 {
			mark.Sequence = decodeNumber[eventlog.Sequence](pair[1])
		}
		if seen[mark.Shard] {
			return nil, eventlog.ErrBadCursor
		}
		cursor, seen[mark.Shard] = append(cursor, mark), true
	}
	return cursor, nil
}

// forTopic drops the part of a mark that a topic does not follow, so that equal marks mean the same events.
func forTopic(topic topicv1.Topic, mark eventlog.Mark) eventlog.Mark {
	if topic.HasHistory() {
		return mark.LogOnly()
	}
	return mark
}

// Since returns the mark that the topic's events from a time on follow. Zero is
// the beginning. The counts topic has no history, and starts with every total.
func Since(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, t eventlog.Time) (eventlog.Mark, error) {
	end, err := follow.End(ctx, shard)
	if err != nil || !topic.HasHistory() {
		return end.LogOnly(), err
	}
	mark := eventlog.Mark{Shard: end.Shard, Era: end.Era}
	if t > 0 {
		mark.Position = eventlog.Position(sort.Search(int(end.Position), func(after int) bool {
			var entries []eventlog.Entry
			if err == nil {
				entries, _, err = shard.Log(ctx, eventlog.Position(after), 1)
			}
			return len(entries) == 0 || entries[0].Time >= t
		}))
	}
	return mark, err
}

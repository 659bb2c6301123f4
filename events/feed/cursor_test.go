package feed

import (
	"slices"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
)

func FuzzParseCursor(f *testing.F) {
	counts := eventlog.Cursor{{Shard: 1, Era: 175_000, Position: 9, Check: 7, Sequence: 1 << 60}, {}}
	text := FormatCursor(topicv1.CountsTopic, counts)
	if got, err := ParseCursor(topicv1.CountsTopic, text, 2); err != nil || !slices.Equal(got, counts) {
		f.Fatalf("%v came back as %v, %v", counts, got, err)
	}
	f.Add(text)
	f.Add(FormatCursor(topicv1.PublicTopic, eventlog.Cursor{{}, {}}))
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range topicv1.Catalog() {
			c, err := ParseCursor(d.Topic, text, 2)
			if err != nil {
				continue
			}
			if len(c) == 0 || len(c) > 2 || len(c) == 2 && c[0].Shard == c[1].Shard {
				t.Fatalf("%q gave the marks %v", text, c)
			}
		}
	})
}

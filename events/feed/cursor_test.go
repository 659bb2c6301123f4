package feed

import (
	"slices"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
)

func FuzzParseCursor(f *testing.F) {
	counts := Cursor{Topic: topicv1.CountsTopic, Places: []Place{{Mark: eventlog.Mark{Shard: 1, Era: 175_000, Position: 9, Check: 7}, Totals: 1 << 60}, {}}}
	if got, err := ParseCursor(counts.Topic, counts.String(), 2); err != nil || !slices.Equal(got.Places, counts.Places) {
		f.Fatalf("%v came back as %v, %v", counts.Places, got.Places, err)
	}
	f.Add(counts.String())
	f.Add(Cursor{Topic: topicv1.PublicTopic, Places: []Place{{}, {}}}.String())
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range topicv1.Catalog() {
			c, err := ParseCursor(d.Topic, text, 2)
			if err != nil {
				continue
			}
			if len(c.Places) == 0 || len(c.Places) > 2 || len(c.Places) == 2 && c.Places[0].Shard == c.Places[1].Shard {
				t.Fatalf("%q gave the places %v", text, c.Places)
			}
		}
	})
}

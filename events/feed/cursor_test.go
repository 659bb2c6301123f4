package feed

import (
	"slices"
	"testing"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

// Callers, second sites and the broker's messages keep these texts.
func TestTheTextOfCursorsAndTokensIsFixed(t *testing.T) {
	cursor := eventlog.Cursor{{Shard: 1, Era: 2, Position: 300, Check: 4, Sequence: 5000}}
	testenv.Equal(t, "a counts cursor", FormatCursor(topicv1.CountsTopic, cursor), "archive.counts.v1~AQECrAIEAAEAiCcAANZAu54")
	testenv.Equal(t, "a snapshot's token", snapshotToken{cursor: cursor, shard: 1, after: 170001}.String(), "AQEAkbAKAADzfBGv~archive.public.v1~AQECrAIEAOrS49g")
}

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

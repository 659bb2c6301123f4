package eventlog

import (
	"slices"
	"testing"
)

func FuzzCursor(f *testing.F) {
	f.Add(uint32(9), "AQ")
	f.Fuzz(func(t *testing.T, n uint32, junk string) {
		want := Cursor{{Shard: 7, Era: 2, Position: Position(n), Check: n, Sequence: Sequence(n)}, {}}
		text := want.String()
		if got, err := ParseCursor(text, 8); !slices.Equal(got, want) {
			t.Fatalf("%v came back as %v, %v", want, got, err)
		}
		if _, err := ParseCursor(text, 7); err == nil {
			t.Error("a shard that the store lacks was accepted")
		}
		if _, err := ParseCursor(text[:len(text)-2], 8); err == nil {
			t.Error("a truncated cursor was accepted")
		}
		if got, err := ParseCursor(junk, 8); err != nil && got != nil {
			t.Errorf("a refused cursor came with marks %v", got)
		}
	})
}

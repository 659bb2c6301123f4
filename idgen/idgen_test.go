package idgen

import (
	"context"
	"testing"
	"time"
)

func FuzzBVID(f *testing.F) {
	f.Add(int64(1))
	f.Add(int64(MaxAID))
	f.Fuzz(func(t *testing.T, n int64) {
		if aid := AID(n); aid.Valid() {
			if got, err := Parse(aid.BVID()); got != aid {
				t.Fatalf("%d came back as %d, %v", aid, got, err)
			}
		}
	})
}

func TestFrozenVectors(t *testing.T) {
	if got := AID(170001).BVID(); got != "BV17x411w7KC" {
		t.Errorf("bvid = %s", got)
	}
	if got := AID(1).Shard(1 << 16); got != 0x05e5 {
		t.Errorf("shard = %#x", got)
	}
}

func TestIDsAreUniqueAcrossBlocksAndClockSteps(t *testing.T) {
	next := TickAt(time.Now())
	g := NewGenerator(func(context.Context) (Block, error) {
		next += 3
		return Block{From: next - 3, Until: next}, nil
	})
	var last int64
	for i := range 3000 {
		g.now = func() time.Time { return time.Now().Add(-time.Duration(i/500) * time.Hour) }
		id, err := g.Next(t.Context())
		if err != nil || id <= last || !AID(id).Valid() {
			t.Fatalf("got %d, %v after %d", id, err, last)
		}
		last = id
	}
}

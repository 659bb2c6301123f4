package idgen

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestRaisingThePercentageOnlyAddsCreators(t *testing.T) {
	const creators = 10_000
	for percent := range 101 {
		wide := 0
		for mid := MID(1); mid <= creators; mid++ {
			if (Rollout{Percent: percent}).Wide(mid) {
				wide++
			} else if percent > 0 && (Rollout{Percent: percent - 1}).Wide(mid) {
				t.Fatalf("creator %d loses wide ids at %d%%", mid, percent)
			}
		}
		if off := wide - percent*creators/100; max(off, -off) > creators/50 || percent%100 == 0 && off != 0 {
			t.Errorf("%d%% makes %d of %d creators wide", percent, wide, creators)
		}
	}
}

func TestCounterUsesEachLeasedIDOnce(t *testing.T) {
	ranges, exhausted := []Range{{Next: 5, Last: 6}, {Next: MaxSigned32, Last: MaxSigned32}}, errors.New("exhausted")
	counter := NewCounter(func(context.Context) (leased Range, err error) {
		if len(ranges) == 0 {
			return leased, exhausted
		}
		leased, ranges = ranges[0], ranges[1:]
		return leased, nil
	})
	var ids []int64
	id, err := counter.Next(t.Context())
	for ; err == nil; id, err = counter.Next(t.Context()) {
		ids = append(ids, id)
	}
	if want := []int64{5, 6, MaxSigned32}; !slices.Equal(ids, want) || !errors.Is(err, exhausted) {
		t.Errorf("got %v and then %v, want %v", ids, err, want)
	}
}

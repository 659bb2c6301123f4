package dbproxy

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

// MergeInSmallSteps makes a few dozen archives take many passes and transactions.
func (s *Shard) MergeInSmallSteps(ctx context.Context, window time.Duration) (Merged, error) {
	return s.mergeWithin(ctx, window, mergeLimits{sums: 16, totals: 5, entries: 7})
}

func TestTallyKeepsTheLowestAidsWhole(t *testing.T) {
	random, sums, want := rand.New(rand.NewPCG(1, 2)), newTally(10, 16), map[idgen.AID]int64{}
	for range 5000 {
		d := Delta{AID: idgen.AID(1 + random.IntN(200)), Amount: random.Int64N(9) - 4}
		want[d.AID] += d.Amount
		testenv.OK(t, sums.add(d.AppendTo(nil)))
		testenv.Equal(t, "within its room", len(sums.sums) <= 16, true)
	}
	testenv.Equal(t, "archives", len(sums.sums), int(sums.upTo-10))
	for aid, s := range sums.sums {
		testenv.Equal(t, "sum", s.counts[0], want[aid])
	}
}

func FuzzDeltas(f *testing.F) {
	f.Add(Delta{AID: idgen.MaxAID, Counter: 6, Amount: -1 << 63}.AppendTo(nil))
	f.Add([]byte{0x0f, 0x02})
	f.Fuzz(func(t *testing.T, entry []byte) {
		_ = newTally(0, 2).add(entry)
		if d, _, err := cutDelta(entry); err == nil {
			again, _, err := cutDelta(d.AppendTo(nil))
			testenv.OK(t, err)
			testenv.Equal(t, "delta", again, d)
		}
	})
}

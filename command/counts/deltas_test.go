package counts

import (
	"math/rand/v2"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTallyKeepsTheLowestAidsWhole(t *testing.T) {
	random, sums, want := rand.New(rand.NewPCG(1, 2)), newTally(10, 16), map[idgen.AID]int64{}
	for range 5000 {
		d := delta{AID: idgen.AID(1 + random.IntN(200)), Amount: random.Int64N(9) - 4}
		want[d.AID] += d.Amount
		testenv.OK(t, sums.add(d.appendTo(nil)))
		testenv.Equal(t, "within its room", len(sums.sums) <= 16, true)
	}
	testenv.Equal(t, "archives", len(sums.sums), int(sums.upTo-10))
	for aid, s := range sums.sums {
		testenv.Equal(t, "sum", s.counts[0], want[aid])
	}
}

func FuzzDeltas(f *testing.F) {
	f.Add(delta{AID: idgen.MaxAID, Counter: archive.Danmaku, Amount: -1 << 63}.appendTo(nil))
	f.Add([]byte{0x0f, 0x02})
	f.Fuzz(func(t *testing.T, entry []byte) {
		_ = newTally(0, 2).add(entry)
		if d, _, err := cutDelta(entry); err == nil {
			again, _, err := cutDelta(d.appendTo(nil))
			testenv.OK(t, err)
			testenv.Equal(t, "delta", again, d)
		}
	})
}

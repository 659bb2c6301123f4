package counts

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
)

// delta is one interaction. A journal entry is any number of them, end to end.
type delta struct {
	AID     idgen.AID
	Counter archive.Counter
	Amount  int64
}

// The counter shares a varint with the aid.
const counterBits = 3

// appendTo adds a delta with a valid aid to a journal entry.
func (d delta) appendTo(entry []byte) []byte {
	entry = binary.AppendUvarint(entry, uint64(d.AID)<<counterBits|uint64(d.Counter))
	return binary.AppendVarint(entry, d.Amount)
}

var errDamagedDeltas = errors.New("its deltas are damaged")

func cutDelta(entry []byte) (d delta, rest []byte, err error) {
	key, keySize := binary.Uvarint(entry)
	if keySize <= 0 {
		return d, nil, errDamagedDeltas
	}
	amount, amountSize := binary.Varint(entry[keySize:])
	d = delta{AID: idgen.AID(key >> counterBits), Counter: archive.Counter(key % (1 << counterBits)), Amount: amount}
	if amountSize <= 0 || !d.AID.Valid() || d.Counter > archive.Danmaku {
		return d, nil, errDamagedDeltas
	}
	return d, entry[keySize+amountSize:], nil
}

// sum is what the journal holds for one archive.
type sum struct {
	counts       archive.Counts
	interactions int64
}

// tally sums the deltas of the aids in (after, upTo]. To hold no more than room
// sums it lowers upTo, and leaves the higher aids to another pass.
type tally struct {
	after, upTo idgen.AID
	room        int
	sums        map[idgen.AID]*sum
}

func newTally(after idgen.AID, room int) *tally {
	return &tally{after: after, upTo: idgen.MaxAID, room: room, sums: map[idgen.AID]*sum{}}
}

func (t *tally) add(entry []byte) (err error) {
	for len(entry) > 0 {
		var d delta
		if d, entry, err = cutDelta(entry); err != nil {
			return err
		}
		if d.AID <= t.after || d.AID > t.upTo {
			continue
		}
		s := t.sums[d.AID]
		if s == nil {
			s = new(sum)
			t.sums[d.AID] = s
		}
		s.counts[d.Counter] = addClamped(s.counts[d.Counter], d.Amount)
		s.interactions++
		if len(t.sums) > t.room {
			t.upTo = t.aids()[t.room/2]
			maps.DeleteFunc(t.sums, func(aid idgen.AID, _ *sum) bool { return aid > t.upTo })
		}
	}
	return nil
}

func (t *tally) aids() []idgen.AID { return slices.Sorted(maps.Keys(t.sums)) }

// addClamped never wraps: an import may have set a total to the largest number there is.
func addClamped(a, b int64) int64 {
	switch total := a + b; {
	case b > 0 && total < a:
		return math.MaxInt64
	case b < 0 && total > a:
		return math.MinInt64
	default:
		return total
	}
}

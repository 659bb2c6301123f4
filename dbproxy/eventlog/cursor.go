package eventlog

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Sequence orders the changes to a shard's rows outside the log, such as totals.
// Each change has a number of its own, and a later commit has higher ones.
type Sequence int64

// Mark is a point in one shard's changes: the log up to Position, and the totals up to Sequence, both inclusive.
type Mark struct {
	Shard    idgen.Shard
	Era      Era
	Position Position
	// Check is the Check of the entry at Position, or zero if unknown. It
	// exposes a log that lost that entry and then grew past it again.
	Check uint32
	// Sequence covers changes of totals, which log no entry. It is zero where totals do not matter.
	Sequence Sequence
}

// LogOnly returns m without its sequence.
func (m Mark) LogOnly() Mark {
	m.Sequence = 0
	return m
}

// Includes reports whether m is at or past another mark of its shard.
func (m Mark) Includes(other Mark) bool {
	return m.Era > other.Era || m.Era == other.Era && m.Position >= other.Position && m.Sequence >= other.Sequence
}

// Check is a fingerprint of the entry that is never zero.
func (e Entry) Check() uint32 {
	var buf [24]byte
	binary.BigEndian.PutUint64(buf[0:], uint64(e.Stream.ID))
	binary.BigEndian.PutUint64(buf[8:], uint64(e.Version))
	binary.BigEndian.PutUint64(buf[16:], uint64(e.Time))
	return max(crc32.ChecksumIEEE(buf[:]), 1)
}

// Cursor is a point in the logs of some shards. Its text is what callers know
// as a consistency token or an event cursor.
type Cursor []Mark

// Cover returns c, moved forward if need be so that it includes m. It may reuse c's memory.
func (c Cursor) Cover(m Mark) Cursor {
	for i, have := range c {
		if have.Shard == m.Shard {
			if m.Era > have.Era || m.Era == have.Era && m.Position > have.Position {
				c[i] = m
			}
			// Sequences rise from one era to the next.
			c[i].Sequence = max(have.Sequence, m.Sequence)
			return c
		}
	}
	return append(c, m)
}

// ErrBadCursor is the fault for text that Cursor.String did not write.
var ErrBadCursor = fault.New(fault.Invalid, "INVALID_CURSOR", "the token or cursor is damaged; pass it exactly as it was given")

const (
	cursorFormat  = 1
	maxCursorText = 16 << 10
)

// String encodes c as URL-safe text, with a checksum against truncation.
func (c Cursor) String() string {
	buf := append(make([]byte, 0, 32), cursorFormat)
	for _, m := range c {
		for _, n := range [...]uint64{uint64(m.Shard), uint64(m.Era), uint64(m.Position), uint64(m.Check), uint64(m.Sequence)} {
			buf = binary.AppendUvarint(buf, n)
		}
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(buf, crc32.ChecksumIEEE(buf)))
}

// ParseCursor decodes a cursor into a store of the given number of shards.
func ParseCursor(text string, shards int) (Cursor, error) {
	if len(text) > maxCursorText {
		return nil, ErrBadCursor
	}
	buf, err := base64.RawURLEncoding.DecodeString(text)
	end := len(buf) - crc32.Size
	if err != nil || end < 1 || buf[0] != cursorFormat || crc32.ChecksumIEEE(buf[:end]) != binary.BigEndian.Uint32(buf[end:]) {
		return nil, ErrBadCursor
	}
	var c Cursor
	for rest := buf[1:end]; len(rest) > 0; {
		var n [5]uint64
		for i, limit := range [...]uint64{uint64(shards - 1), math.MaxInt64 >> eraShift, math.MaxInt64, math.MaxUint32, math.MaxInt64} {
			var size int
			if n[i], size = binary.Uvarint(rest); size <= 0 || n[i] > limit {
				return nil, ErrBadCursor
			}
			rest = rest[size:]
		}
		c = append(c, Mark{Shard: idgen.Shard(n[0]), Era: Era(n[1]), Position: Position(n[2]), Check: uint32(n[3]), Sequence: Sequence(n[4])})
	}
	return c, nil
}

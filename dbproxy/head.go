package dbproxy

import (
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Fence says whether a copy of a shard takes writes. Its numbers are stored.
type Fence uint8

// The states of a copy.
const (
	Unfenced Fence = 0 // takes writes from those who know its generation
	Fenced   Fence = 1 // writes wait for a cut-over to end
	Retired  Fence = 2 // the shard has moved on
	Standby  Fence = 3 // the target of a move
)

// Sequence orders the changes to a shard's rows outside the log. Each change
// has a number of its own, and a later commit has higher ones.
type Sequence int64

// Head is a copy's head row, with the time at which it was read.
type Head struct {
	Shard      idgen.Shard
	Store      control.StoreID // empty if the row is absent
	Generation control.Generation
	Fence      Fence
	Era        events.Era
	Position   events.Position
	Sequence   Sequence
	// Written is when a write last moved this copy's head. After a failover it tells
	// apart two histories that have come to the same position and sequence.
	Written events.Time
	Now     events.Time // by the database's clock
}

// Mark returns a point in the head's log and era.
func (h Head) Mark(position events.Position) events.Mark {
	return events.Mark{Shard: h.Shard, Era: h.Era, Position: position}
}

// NextSequence returns the sequence that the next change takes. A Change's totals take theirs first.
func (h Head) NextSequence() Sequence { return max(h.Sequence, Sequence(h.Era.Floor())) + 1 }

func (h *Head) nextSequence() Sequence {
	h.Sequence = h.NextSequence()
	return h.Sequence
}

// stamped returns h as a transaction stores it, which began from before.
func (h Head) stamped(before Head) Head {
	if h.Point() != before.Point() {
		h.Written = h.Now
	}
	return h
}

// storeHead is followed by any further conditions. It takes Head.stored as its arguments.
const storeHead = "UPDATE head SET position = ?, seq = ?, written = ? WHERE shard = ?"

func (h Head) stored() []any { return []any{h.Position, h.Sequence, h.Written, h.Shard} }

func selectHead(db *sqldb.DB, shard idgen.Shard, h *Head, lock string) sqldb.Query {
	*h = Head{Shard: shard}
	return sqldb.Select(sqldb.Into(&h.Store, &h.Generation, &h.Fence, &h.Era, &h.Position, &h.Sequence, &h.Written, &h.Now),
		"SELECT store, generation, fence, era, position, seq, written, "+db.Now()+" FROM head WHERE shard = ?"+lock, shard)
}

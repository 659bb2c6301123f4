package dbproxy

import (
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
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

// Head is a copy's head row, with the time at which it was read.
type Head struct {
	Shard      idgen.Shard
	Store      control.StoreID // empty if the row is absent
	Generation control.Generation
	Fence      Fence
	Era        eventlog.Era
	Position   eventlog.Position
	Sequence   eventlog.Sequence
	// MinVersion is the lowest version of the program that may use the shard. A Copy leaves it zero, since an old copy may lack the column.
	MinVersion eventlog.ProgramVersion
	Now        eventlog.Time // by the database's clock
}

// Mark returns a point in the head's log and era.
func (h Head) Mark(position eventlog.Position) eventlog.Mark {
	return eventlog.Mark{Shard: h.Shard, Era: h.Era, Position: position}
}

// End returns the mark that includes everything which the shard held when the head was read. It has no Check.
func (h Head) End() eventlog.Mark {
	return eventlog.Mark{Shard: h.Shard, Era: h.Era, Position: h.Position, Sequence: h.Sequence}
}

// NextSequence returns the sequence that the next change takes. A Change's ImportedTotals take this one, ahead of its journal entry and its receipt.
func (h Head) NextSequence() eventlog.Sequence {
	return max(h.Sequence, eventlog.Sequence(h.Era.Floor())) + 1
}

func (h *Head) takeSequence() eventlog.Sequence {
	h.Sequence = h.NextSequence()
	return h.Sequence
}

// ErrProgramTooOld refuses every read and write of a shard that holds facts which this program would overlook.
var ErrProgramTooOld = fault.New(fault.Unavailable, "PROGRAM_TOO_OLD",
	"a newer version of gaojian has stored facts that this instance does not understand; upgrade this instance")

func (h Head) checkProgram() error {
	if h.MinVersion > eventlog.ThisProgram {
		return ErrProgramTooOld
	}
	return nil
}

// selectHead reads the columns that every version of the schema has.
func selectHead(db *sqldb.DB, shard idgen.Shard, h *Head, lock string) sqldb.Query {
	return selectHeadWith(db, shard, h, "0", lock)
}

// selectWholeHead reads the whole head of a copy that has the present schema, as a shard's active copy does.
func selectWholeHead(db *sqldb.DB, shard idgen.Shard, h *Head, lock string) sqldb.Query {
	return selectHeadWith(db, shard, h, "min_version", lock)
}

func selectHeadWith(db *sqldb.DB, shard idgen.Shard, h *Head, minVersion, lock string) sqldb.Query {
	*h = Head{Shard: shard}
	return sqldb.Select(sqldb.Into(&h.Store, &h.Generation, &h.Fence, &h.Era, &h.Position, &h.Sequence, &h.MinVersion, &h.Now),
		"SELECT store, generation, fence, era, position, seq, "+minVersion+", "+db.Now()+" FROM head WHERE shard = ?"+lock, shard)
}

package eventlog

import (
	"cmp"
	"fmt"

	"github.com/gaojian/gaojian/idgen"
)

type (
	// KindNumber is the stored number of a kind of stream, from 0 to 15.
	KindNumber uint8
	// StreamID is the positive id of a stream of any kind. Streams of different kinds may have the same.
	StreamID int64
)

// Stream names one thing whose changes are logged, such as an archive. The zero value names none.
type Stream struct {
	Kind KindNumber
	ID   StreamID
}

// String returns the kind's number and the id, as in "2/1001".
func (s Stream) String() string { return fmt.Sprintf("%d/%d", s.Kind, s.ID) }

// Shard returns which of so many shards holds the stream.
func (s Stream) Shard(count int) idgen.Shard { return idgen.ShardOf(s.ID, count) }

// Compare orders streams as a shard's tables do.
func (s Stream) Compare(other Stream) int {
	return cmp.Or(cmp.Compare(s.ID, other.ID), cmp.Compare(s.Kind, other.Kind))
}

// Kind is a kind of stream, whose ids have the type ID.
type Kind[ID ~int64] struct {
	Number KindNumber
	Name   string // for messages
	MaxID  ID
}

// Stream returns the stream of this kind that has an id.
func (k Kind[ID]) Stream(id ID) Stream { return Stream{Kind: k.Number, ID: StreamID(id)} }

// IDOf returns a stream's id, or false if the stream is of another kind.
func (k Kind[ID]) IDOf(s Stream) (ID, bool) {
	if s.Kind != k.Number {
		return 0, false
	}
	return ID(s.ID), true
}

// Untyped returns the kind for code that handles every kind alike.
func (k Kind[ID]) Untyped() Kind[StreamID] {
	return Kind[StreamID]{Number: k.Number, Name: k.Name, MaxID: StreamID(k.MaxID)}
}

// Code is the value of the log's kind column: eight times the stream's kind, plus the entry's type.
// So the log's one index keeps each stream's entries together, and an archive's codes are its types.
type Code uint8

// TypesPerKind is how many codes each kind has.
const TypesPerKind = 8

// Code returns how the log records an entry of a type, in a stream of this kind.
func (k KindNumber) Code(t Type) Code { return Code(k)*TypesPerKind + Code(t) }

// Codes returns the lowest and the highest code of the kind.
func (k KindNumber) Codes() (low, high Code) { return k.Code(0), k.Code(TypesPerKind - 1) }

// Split is the inverse of KindNumber.Code.
func (c Code) Split() (KindNumber, Type) { return KindNumber(c / TypesPerKind), Type(c % TypesPerKind) }

// Snapshot is the small row that stands for a stream's whole log.
type Snapshot struct {
	State []byte     // what its entries of TypeChange have come to
	Run   []byte     // what its entries of TypeStep have come to; empty if no work is under way
	Refs  []Position // the texts to read with it
	Due   Time       // when its timer fires; zero for none
	Owner idgen.MID  // by which the shard indexes it; zero for none
}

// Queue says that a stream has tasks that are in one status at one step. A shard indexes these, so that workers find them.
type Queue struct {
	Step     string
	Status   QueueStatus
	Priority int32
	Since    Time // when the first of the tasks was queued
	Tasks    int32
}

// QueueStatus is a positive number below 128, whose meaning is up to the stream's kind.
type QueueStatus int32

// ProgramVersion says which stored facts a program understands.
type ProgramVersion int32

// ThisProgram is this program's version. Raise it when you add a fact that hides a stream or routes it,
// and have the change that first stores that fact ask for the new version. Older programs then stop using the shard.
const ThisProgram ProgramVersion = 2

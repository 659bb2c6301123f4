// Package decider says what a kind of stream must provide, so that the write loop can store it and verify can prove it.
//
// A kind is a package of pure functions, which read no clock, make no id and touch no store.
// It is registered in command.Kinds.
package decider

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Kind is a kind of stream, whose state has the type S.
type Kind[ID ~int64, S State] struct {
	eventlog.Kind[ID]
	// Decode reads a snapshot, without its texts. An empty one gives a stream that does not exist yet.
	Decode func(ID, eventlog.Snapshot) (S, error)
	// NotFound is the refusal for a stream that is absent or purged.
	NotFound error
}

// Untyped is a Kind for code that handles every kind alike.
type Untyped = Kind[eventlog.StreamID, State]

// Untyped hides the kind's own types.
func (k Kind[ID, S]) Untyped() Untyped {
	return Untyped{Kind: k.Kind.Untyped(), NotFound: k.NotFound, Decode: func(id eventlog.StreamID, snapshot eventlog.Snapshot) (State, error) {
		return k.Decode(ID(id), snapshot)
	}}
}

// Load is Decode with the texts.
func (k Kind[ID, S]) Load(id ID, snapshot eventlog.Snapshot, texts eventlog.Texts) (S, error) {
	state, err := k.Decode(id, snapshot)
	if err == nil {
		err = state.LoadTexts(texts)
	}
	return state, err
}

// State is one stream as of one moment.
type State interface {
	// Snapshot returns what the shard stores.
	Snapshot() Snapshot
	// Queues returns where workers should find the stream, in order of step and status.
	Queues() []eventlog.Queue
	// LoadTexts takes in the texts that the snapshot names. One that is missing or unreadable is an error.
	LoadTexts(eventlog.Texts) error
	// Erased reports whether the stream is purged. The write loop then erases all its texts.
	Erased() bool

	// Replay applies a stored entry of eventlog.TypeChange or eventlog.TypeStep.
	Replay(eventlog.Entry) error
	// TextCheck returns the check that the text of the entry just replayed must pass, or nil if it need have none.
	TextCheck(eventlog.Position) func(text []byte) error
}

// MismatchError is how Replay says that an entry does not follow from those before it.
type MismatchError struct {
	Position eventlog.Position
	Fields   []string // of the state, which the entry records otherwise
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("the entry at position %d does not follow from those before it", e.Position)
}

// Snapshot is an eventlog.Snapshot before it is encoded.
type Snapshot struct {
	State, Run proto.Message
	Refs       []eventlog.Position
	Due        eventlog.Time
	Owner      idgen.MID
}

// Encode returns the snapshot as it is stored.
func (s Snapshot) Encode() (eventlog.Snapshot, error) {
	state, badState := proto.Marshal(s.State)
	run, badRun := proto.Marshal(s.Run)
	return eventlog.Snapshot{State: state, Run: run, Refs: s.Refs, Due: s.Due, Owner: s.Owner}, errors.Join(badState, badRun)
}

// Decision is the outcome of a command that was not refused. With no events and no totals, it changes nothing.
type Decision[S State] struct {
	State  S // once the events are applied
	Events []Event
	// MinVersion is the lowest version of the program that understands the events, if an older one would wrongly show or route the stream.
	MinVersion eventlog.ProgramVersion

	// Totals, if not nil, are what the stream's totals are to be.
	Totals *[7]int64
	// Leases are the versions of the steps that a worker was given or kept. A retry gets the same.
	Leases []eventlog.Version
	// Trace is stored with the events if the call brought none.
	Trace eventlog.Trace
}

// Event is one decided entry. The first stands just after the head's position.
type Event struct {
	Type    eventlog.Type
	Version eventlog.Version
	// Payload is never erased, so it must hold nobody's free text.
	Payload proto.Message
	// Text, if any, is stored by the entry's position, and a purge erases it.
	Text []byte
}

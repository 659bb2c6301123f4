// Package events is the vocabulary of the shards' logs: entries, their stored
// payloads, and the cursors that point into them.
//
// Each shard's log has positions 1, 2, 3… in commit order, and an entry never
// changes. Stored events are private; topics are the contract with other teams.
package events

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/idgen"
)

type (
	// Position is an entry's place in its shard's log. It also names the entry's text.
	Position int64
	// Era is zero until a shard loses history, and then the idgen.Tick at which it last went on.
	Era int64
	// Version numbers a stream's entries. Its high bits are the era.
	Version int64
	// Actor is who caused an entry, such as "creator:1001".
	Actor string
	// Trace is the W3C traceparent of the call that caused an entry.
	Trace string
)

// A floor rises by 2^25 a tick, which no shard's changes keep up with. It stays below
// 2^62 for as long as ids last, so two versions can be added.
const eraShift = 25

// Floor is the number that every version and sequence made in the era exceeds.
func (e Era) Floor() int64 { return int64(e) << eraShift }

// Next returns the version after v. One made in a later era exceeds all that an
// earlier era can have made, even those that were lost.
func (v Version) Next(era Era) Version { return max(v, Version(era.Floor())) + 1 }

// Kind tells an archive's streams apart.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	// KindArchive is the stream of content and lifecycle changes. Its payload is an Event.
	KindArchive Kind = 1
	// KindStep is the progress of production. Its payload is a StepEvent.
	KindStep Kind = 2
	// KindPurge follows an archive's last change, and has no payload. It tells whoever
	// stores or copies the log to erase the archive's texts.
	KindPurge Kind = 3
	// KindRepair has no payload. It tells whoever copies or projects snapshots
	// that the archive's was rebuilt from the log.
	KindRepair Kind = 4
)

// Origin is the way by which a change came in.
type Origin uint8

// The origins. Their numbers are stored.
const (
	OriginAPI    Origin = 1
	OriginImport Origin = 2
	OriginTimer  Origin = 3
	OriginLegacy Origin = 4
	// OriginRecovery is a repair, or the salvage of what a shard had lost.
	OriginRecovery Origin = 5
)

// Time is microseconds since the Unix epoch. Zero means none.
type Time int64

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// TimeOfProto converts t, which may be nil. One that is not valid becomes negative.
func TimeOfProto(t *timestamppb.Timestamp) Time {
	switch {
	case t == nil:
		return 0
	case !t.IsValid():
		return -1
	}
	return TimeOf(t.AsTime())
}

// Earliest returns the earlier of two times, either of which may be none.
func Earliest(a, b Time) Time {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Std returns t in UTC.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Proto returns t as a message, or nil for none.
func (t Time) Proto() *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Std())
}

// Entry is one row of a shard's log.
type Entry struct {
	Position Position
	Kind     Kind
	AID      idgen.AID
	Version  Version
	Time     Time
	Actor    Actor
	Origin   Origin
	Trace    Trace
	Payload  []byte
}

// Texts holds free text by the position of the entry that brought it.
type Texts map[Position][]byte

// Event decodes the payload of an entry of KindArchive. A change that this
// version does not know is an error, so that no reader skips it.
func (e Entry) Event() (*Event, error) {
	event := new(Event)
	if err := proto.Unmarshal(e.Payload, event); err != nil {
		return nil, fmt.Errorf("decode the event at position %d: %w", e.Position, err)
	}
	if event.GetChange() == nil {
		return nil, fmt.Errorf("the event at position %d is of an unknown type; a newer version may have written it", e.Position)
	}
	return event, nil
}

// StepEvent decodes the payload of an entry of KindStep.
func (e Entry) StepEvent() (*StepEvent, error) {
	event := new(StepEvent)
	if err := proto.Unmarshal(e.Payload, event); err != nil {
		return nil, fmt.Errorf("decode the step at position %d: %w", e.Position, err)
	}
	if _, known := StepChange_name[int32(event.GetChange())]; !known || event.GetChange() == StepChange_STEP_CHANGE_UNSPECIFIED {
		return nil, fmt.Errorf("the step at position %d is of an unknown type; a newer version may have written it", e.Position)
	}
	return event, nil
}

// Change is any of the changes that an Event can hold.
type Change = isEvent_Change

// Type returns the name of the event's change, such as "edit_discarded".
func (x *Event) Type() string {
	message := x.ProtoReflect()
	return string(message.WhichOneof(message.Descriptor().Oneofs().ByName("change")).Name())
}

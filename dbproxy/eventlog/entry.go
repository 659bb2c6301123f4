// Package eventlog is the vocabulary of the shards' logs: streams, their entries
// and snapshots, and the cursors that point into a log.
//
// Each shard's log has positions 1, 2, 3… in commit order, and an entry never changes.
// Payloads, texts and states are opaque bytes here.
package eventlog

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

type (
	// Position is an entry's place in its shard's log. It also names the entry's text.
	Position int64
	// Era tells apart a shard's histories before and after a loss, such as a restore. It starts at zero, and each loss raises it to the present idgen.Tick.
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

// Type says what an entry is to its stream. Each type has versions of its own.
type Type uint8

// The types. Their numbers are stored, and must stay below TypesPerKind.
const (
	// TypeChange changes the stream's state.
	TypeChange Type = 1
	// TypeStep records work on the stream, such as a transcoding task, and changes its run.
	TypeStep Type = 2
	// TypePurge follows a stream's last change, and has no payload. It tells whoever
	// stores or copies the log to erase the stream's texts.
	TypePurge Type = 3
	// TypeRepair has no payload. It tells whoever copies or projects snapshots
	// that the stream's snapshot was rebuilt from the log.
	TypeRepair Type = 4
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
	Stream   Stream
	Type     Type
	Version  Version
	Time     Time
	Actor    Actor
	Origin   Origin
	Trace    Trace
	Payload  []byte
}

// Texts holds free text by the position of the entry that brought it.
type Texts map[Position][]byte

// ID returns the trace id in the traceparent, or "" if there is none.
func (t Trace) ID() string {
	if fields := strings.Split(string(t), "-"); len(fields) > 1 {
		return fields[1]
	}
	return ""
}

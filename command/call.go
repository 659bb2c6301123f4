package command

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// MaxRequestID is the most bytes in a request id.
const MaxRequestID = 128

// Call says who gives a command, and how to know it again.
type Call struct {
	Actor  eventlog.Actor
	Origin eventlog.Origin
	Trace  eventlog.Trace
	// Term is the one in which a change of eventlog.OriginLegacy was read.
	Term idgen.Term
	// Owner, unless zero, makes other creators' archives look absent.
	Owner idgen.MID

	// ExpectedVersion, unless nil, is the only version at which the caller wants the command. The kind's decider checks it.
	ExpectedVersion *eventlog.Version

	RequestID string
	// Within narrows the request id's scope from the archive to something in it, such as a task.
	Within string
	// Body is what a retry under RequestID must repeat.
	Body proto.Message
	// DryRun decides, and stores nothing.
	DryRun bool
}

func (c Call) validate(cmd interface{ Validate() error }) error {
	err := cmd.Validate()
	if len(c.RequestID) <= MaxRequestID {
		return err
	}
	var bad fault.Fields
	if err != nil {
		bad = fault.From(err).Fields
	}
	bad.Add("request_id", "has %d bytes; the most is %d", len(c.RequestID), MaxRequestID)
	return bad.Err()
}

// RequestOn returns the identity of the call's effect on a stream.
func (c Call) RequestOn(stream eventlog.Stream) dbproxy.Request {
	return c.request(stream.Kind, int64(stream.ID))
}

// RequestToCreate returns the identity of a call that makes a stream for an owner, and so has no id yet.
func (c Call) RequestToCreate(kind eventlog.KindNumber, owner idgen.MID) dbproxy.Request {
	return c.request(kind, -int64(owner))
}

// request scopes the request id to a target: positive for a stream, negative for an owner, and zero for the whole store.
//
// An API call with no request id gets a random one, so that the store can still
// resolve a commit whose reply was lost. Imports and timers are safe to repeat as they are.
func (c Call) request(kind eventlog.KindNumber, target int64) (r dbproxy.Request) {
	switch {
	case c.DryRun, c.RequestID == "" && c.Origin != eventlog.OriginAPI:
	case c.RequestID == "":
		_, _ = rand.Read(r.Key[:]) // It never fails.
	default:
		r = NewRequest(c.Actor, target, c.Within+c.RequestID, c.Body)
		if kind != archive.Kind.Number { // The keys of archives are stored, and stay as they are.
			r.Key = hash(append(r.Key[:], byte(kind)))
		}
	}
	return r
}

// NewRequest returns the identity of an actor's request with that id and body.
func NewRequest(actor eventlog.Actor, target int64, id string, body proto.Message) dbproxy.Request {
	key := binary.AppendVarint(make([]byte, 0, 128), target)
	key = binary.AppendUvarint(key, uint64(len(actor)))
	key = append(append(key, actor...), id...)

	// A message that arrived through the API can be marshalled again.
	digest, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(proto.MessageName(body)+"\x00"), body)
	return dbproxy.Request{Key: hash(key), Digest: hash(digest)}
}

func hash(data []byte) dbproxy.Hash {
	sum := sha256.Sum256(data)
	return dbproxy.Hash(sum[:len(dbproxy.Hash{})])
}

// shardFor returns the shard that keeps the receipt of a request which names no stream.
func shardFor(store *dbproxy.Store, request dbproxy.Request) *dbproxy.Shard {
	shards := store.Shards()
	return shards[binary.BigEndian.Uint64(request.Key[:])%uint64(len(shards))]
}

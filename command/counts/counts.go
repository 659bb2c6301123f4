// Package counts takes in viewers' interactions and merges them into totals.
//
// A batch's id picks one shard as its coordinator, which commits a receipt before anything else is
// stored. Ids are shared by all senders, since a resend may come with other credentials, or
// through the broker instead of the API. So all uses of an id meet in one place, and a second body is refused there.
//
// The batches that a coordinator takes in one commit are a group. Each shard journals its own archives' interactions
// (its slices) of the whole group with one receipt, so sending a batch again stores only what is missing.
//
// Once a window each journal is folded into the totals, which the read models follow.
package counts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/internal/fault"
)

// The limits of a batch.
const (
	MaxInteractions = 1000
	MaxBatchID      = 128 // bytes
	MaxDelta        = 1_000_000_000
)

// Batches share each shard's write queue with edits. Limiting the batches in flight
// means that an edit always finds room there, and joins the next commit.
const (
	maxInFlight = 512
	slotWait    = time.Second
)

// ErrBatchIDReused refuses a batch whose id came before with other interactions.
var ErrBatchIDReused = fault.New(fault.Conflict, "BATCH_ID_REUSED",
	"this batch id was already used for other interactions, so nothing was stored; ids are shared by all senders, and each batch needs its own")

// Service records and merges the interactions of one store.
type Service struct {
	// Failures has the shards that this instance fails to merge.
	Failures alarm.Failures

	store   *dbproxy.Store
	log     *slog.Logger
	metrics metrics
	slots   chan struct{}
	queues  dbproxy.PerShard[chan *batch] // by coordinator; each has room for every slot
}

// New returns a service for store, which records while Run runs. The registry may be nil.
func New(store *dbproxy.Store, log *slog.Logger, registry prometheus.Registerer) *Service {
	s := &Service{store: store, log: log, metrics: newMetrics(registry), slots: make(chan struct{}, maxInFlight)}
	s.queues.New = func(idgen.Shard) *chan *batch { return new(make(chan *batch, maxInFlight)) }
	return s
}

// Record returns once the whole batch is durable. After an Invalid or Conflict
// fault none of it is stored. After any other error some may be, and the sender
// must send the same batch again.
func (s *Service) Record(ctx context.Context, sender eventlog.Actor, req *apiv1.RecordInteractionsRequest) error {
	if err := validate(req); err != nil {
		return err
	}
	b := split(req, len(s.store.Shards()))
	select {
	case s.slots <- struct{}{}:
		*s.queues.Of(b.coordinator) <- b // Run stores it, and frees the slot.
	case <-time.After(slotWait):
		return dbproxy.ErrOverloaded
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		return ctx.Err()
	}

	switch err := cmp.Or(b.errs...); {
	case errors.Is(err, dbproxy.ErrRequestReused):
		s.log.Warn("a batch id was reused for other interactions", "batch_id", req.GetBatchId(), "sender", sender)
		return ErrBatchIDReused
	case err != nil:
		return err
	case b.resent:
		s.metrics.resent.Inc()
	default:
		s.metrics.batches.Inc()
		s.metrics.unknown.Add(float64(b.outOfRange))
	}
	return nil
}

func validate(req *apiv1.RecordInteractionsRequest) error {
	var bad fault.Fields
	if n := len(req.GetBatchId()); n == 0 || n > MaxBatchID {
		bad.Add("batch_id", "must have 1 to %d bytes, and be the same when the batch is sent again", MaxBatchID)
	}
	if n := len(req.GetInteractions()); n > MaxInteractions {
		bad.Add("interactions", "has %d interactions; the most is %d", n, MaxInteractions)
		return bad.Err()
	}
	for i, in := range req.GetInteractions() {
		field := func(name string) string { return fmt.Sprintf("interactions[%d].%s", i, name) }
		if in.GetAid() <= 0 {
			bad.Add(field("aid"), "must be a positive number")
		}
		if in.GetKind() < apiv1.Kind_KIND_VIEW || in.GetKind() > apiv1.Kind_KIND_DANMAKU {
			bad.Add(field("kind"), "must be KIND_VIEW, KIND_LIKE, KIND_COIN, KIND_FAVORITE, KIND_SHARE, KIND_REPLY or KIND_DANMAKU")
		}
		if in == nil || in.Delta == nil {
			bad.Add(field("delta"), "is required; give 1 for one interaction, or -1 to undo one")
		} else if in.GetDelta() < -MaxDelta || in.GetDelta() > MaxDelta {
			bad.Add(field("delta"), "must be from %d to %d", -MaxDelta, MaxDelta)
		}
	}
	return bad.Err()
}

// batch is a valid request, cut up by shard.
type batch struct {
	request     dbproxy.Request
	coordinator idgen.Shard
	slices      [][]byte // nil for a shard that has none
	outOfRange  int      // interactions whose aid no archive can have

	member member
	resent bool
	errs   []error // by shard
	done   chan struct{}
}

func split(req *apiv1.RecordInteractionsRequest, shards int) *batch {
	b := &batch{slices: make([][]byte, shards), errs: make([]error, shards), done: make(chan struct{})}
	const usualDeltaSize = 10
	body := make([]byte, 0, usualDeltaSize*len(req.GetInteractions()))
	for _, in := range req.GetInteractions() {
		d := delta{AID: idgen.AID(in.GetAid()), Counter: archive.Counter(in.GetKind() - apiv1.Kind_KIND_VIEW), Amount: in.GetDelta()}
		if !d.AID.Valid() {
			b.outOfRange++
			continue
		}
		shard, start := d.AID.Shard(shards), len(body)
		if b.slices[shard] == nil {
			b.slices[shard] = make([]byte, 0, cap(body)/shards)
		}
		body = d.appendTo(body)
		b.slices[shard] = append(b.slices[shard], body[start:]...)
	}

	// The prefix keeps batch ids apart from the request ids of commands.
	key, digest := sha256.Sum256([]byte("interactions\x00"+req.GetBatchId())), sha256.Sum256(body)
	b.request = dbproxy.Request{Key: dbproxy.Hash(key[:]), Digest: dbproxy.Hash(digest[:])}
	b.coordinator = idgen.Shard(binary.BigEndian.Uint64(key[:]) % uint64(shards))
	return b
}

package counts

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/gaojian/gaojian/dbproxy"
)

// maxGroup is the most batches in a group, since a memberSet has a bit for each.
const maxGroup = 64

// member is a batch's group, and its number there. The receipt on its coordinator keeps it, so every sending of the batch has the same.
type member struct {
	group  dbproxy.Hash
	number uint8
}

func (m member) encode() []byte { return append(m.group[:], m.number) }

func decodeMember(encoded []byte) member {
	return member{group: dbproxy.Hash(encoded), number: encoded[len(dbproxy.Hash{})]}
}

// memberSet says which of a group's batches a shard has journaled. It is stored in the group's receipt on that shard.
type memberSet uint64

func (set memberSet) has(m member) bool { return set>>m.number&1 == 1 }

// Run stores the batches that Record takes in, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	return s.store.OnEach(func(coordinator *dbproxy.Shard) error {
		var spreading sync.WaitGroup
		defer spreading.Wait()
		queue := *s.queues.Of(coordinator.Number())
		for {
			var batches []*batch
			select {
			case b := <-queue:
				batches = append(batches, b)
			case <-ctx.Done():
				return nil
			}
			// Whatever came during one commit makes the next group, so a lone batch never waits.
			for len(batches) < maxGroup && len(queue) > 0 {
				batches = append(batches, <-queue)
			}
			groups := joinGroup(ctx, coordinator, batches)
			spreading.Go(func() {
				s.spread(ctx, groups)
				for _, b := range batches {
					close(b.done)
					<-s.slots
				}
			})
		}
	})
}

// joinGroup stores each batch's receipt on its coordinator, and so puts it in a new group. A batch that was sent
// before stays in the group that its receipt names. It returns the batches by group, without those that failed.
func joinGroup(ctx context.Context, coordinator *dbproxy.Shard, batches []*batch) map[dbproxy.Hash][]*batch {
	var group dbproxy.Hash
	_, _ = rand.Read(group[:]) // It never fails.
	writes := make([]dbproxy.Write, len(batches))
	for i, b := range batches {
		b.member = member{group: group, number: uint8(i)}
		writes[i] = storing(b.request, dbproxy.Change{Result: b.member.encode()})
	}
	groups := map[dbproxy.Hash][]*batch{}
	for i, outcome := range coordinator.Write(ctx, writes...) {
		if b := batches[i]; outcome.Err != nil {
			b.errs[coordinator.Number()] = outcome.Err
		} else {
			taken := decodeMember(outcome.Result)
			b.member, b.resent = taken, taken != b.member
			groups[taken.group] = append(groups[taken.group], b)
		}
	}
	return groups
}

// spread has each shard journal its slices of the batches.
func (s *Service) spread(ctx context.Context, groups map[dbproxy.Hash][]*batch) {
	var shards sync.WaitGroup
	for _, shard := range s.store.Shards() {
		for group, batches := range groups {
			shards.Go(func() { journal(ctx, shard, group, batches) })
		}
	}
	shards.Wait()
}

// journal stores a shard's slices of batches of one group, as one entry with one receipt.
// Only the group's first write to the shard is stored. That write may lack some of the batches: their receipts
// on the coordinator were in doubt, or it came from one batch's resend. Each of those is then stored under a receipt of its own.
func journal(ctx context.Context, shard *dbproxy.Shard, group dbproxy.Hash, batches []*batch) {
	var (
		n       = shard.Number()
		offered memberSet
		entry   []byte
	)
	for _, b := range batches {
		if b.slices[n] != nil && !offered.has(b.member) {
			offered, entry = offered|1<<b.member.number, append(entry, b.slices[n]...)
		}
	}
	if offered == 0 {
		return
	}
	change := dbproxy.Change{Journal: entry, Result: binary.BigEndian.AppendUint64(nil, uint64(offered))}
	outcome := shard.Write(ctx, storing(dbproxy.Request{Key: group}, change))[0]

	var (
		left   []*batch
		writes []dbproxy.Write
	)
	for _, b := range batches {
		switch {
		case b.slices[n] == nil:
		case outcome.Err != nil:
			b.errs[n] = outcome.Err
		case !memberSet(binary.BigEndian.Uint64(outcome.Result)).has(b.member):
			key := sha256.Sum256(b.member.encode())
			left, writes = append(left, b), append(writes, storing(dbproxy.Request{Key: dbproxy.Hash(key[:])}, dbproxy.Change{Journal: b.slices[n]}))
		}
	}
	if len(left) > 0 {
		for i, outcome := range shard.Write(ctx, writes...) {
			left[i].errs[n] = outcome.Err
		}
	}
}

func storing(request dbproxy.Request, change dbproxy.Change) dbproxy.Write {
	return dbproxy.Write{Request: request, MakeChange: func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) { return change, nil }}
}

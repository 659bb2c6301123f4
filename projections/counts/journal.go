package counts

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/gaojian/gaojian/dbproxy"
)

// maxGroup is as many batches as a roll can name.
const maxGroup = 64

// seat is a batch's place in a group. The receipt on its home shard keeps it, so every sending of the batch has the same.
type seat struct {
	group  dbproxy.Hash
	number uint8
}

func (s seat) encode() []byte { return append(s.group[:], s.number) }

func seatOf(encoded []byte) seat {
	return seat{group: dbproxy.Hash(encoded), number: encoded[len(dbproxy.Hash{})]}
}

// roll is the seats whose slices a shard journaled with a group's receipt.
type roll uint64

func (r roll) has(s seat) bool { return r>>s.number&1 == 1 }

// Run stores the batches that Record takes in, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	for _, home := range s.store.Shards() {
		workers.Go(func() {
			for queue := s.queues[home.Number()]; ; {
				var batches []*batch
				select {
				case b := <-queue:
					batches = append(batches, b)
				case <-ctx.Done():
					return
				}
				// Whatever came during one commit makes the next group, so a lone batch never waits.
				for len(batches) < maxGroup && len(queue) > 0 {
					batches = append(batches, <-queue)
				}
				groups := seatAll(ctx, home, batches)
				workers.Go(func() {
					s.spread(ctx, groups)
					for _, b := range batches {
						close(b.done)
						<-s.slots
					}
				})
			}
		})
	}
	workers.Wait()
	return nil
}

// seatAll gives the batches seats in a new group, but for those that have come before. It returns those that have a seat, by group.
func seatAll(ctx context.Context, home *dbproxy.Shard, batches []*batch) map[dbproxy.Hash][]*batch {
	var group dbproxy.Hash
	_, _ = rand.Read(group[:]) // It never fails.
	writes := make([]dbproxy.Write, len(batches))
	for i, b := range batches {
		b.seat = seat{group: group, number: uint8(i)}
		writes[i] = storing(b.request, true, dbproxy.Change{Result: b.seat.encode()})
	}
	groups := map[dbproxy.Hash][]*batch{}
	for i, outcome := range home.Write(ctx, writes...) {
		if b := batches[i]; outcome.Err != nil {
			b.errs[home.Number()] = outcome.Err
		} else {
			taken := seatOf(outcome.Result)
			b.seat, b.resent = taken, taken != b.seat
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
// Only the group's first write to the shard does that. It may have left some out, if their
// seats were in doubt or it was made by a resend: those are then stored under receipts of their own.
func journal(ctx context.Context, shard *dbproxy.Shard, group dbproxy.Hash, batches []*batch) {
	var (
		n         = shard.Number()
		offered   roll
		entry     []byte
		likelyNew = true
	)
	for _, b := range batches {
		if b.slices[n] != nil && !offered.has(b.seat) {
			offered, entry, likelyNew = offered|1<<b.seat.number, append(entry, b.slices[n]...), likelyNew && !b.resent
		}
	}
	if offered == 0 {
		return
	}
	change := dbproxy.Change{Journal: entry, Result: binary.BigEndian.AppendUint64(nil, uint64(offered))}
	outcome := shard.Write(ctx, storing(dbproxy.Request{Key: group}, likelyNew, change))[0]

	var (
		left   []*batch
		writes []dbproxy.Write
	)
	for _, b := range batches {
		switch {
		case b.slices[n] == nil:
		case outcome.Err != nil:
			b.errs[n] = outcome.Err
		case !roll(binary.BigEndian.Uint64(outcome.Result)).has(b.seat):
			key := sha256.Sum256(b.seat.encode())
			left, writes = append(left, b), append(writes, storing(dbproxy.Request{Key: dbproxy.Hash(key[:])}, false, dbproxy.Change{Journal: b.slices[n]}))
		}
	}
	if len(left) > 0 {
		for i, outcome := range shard.Write(ctx, writes...) {
			left[i].errs[n] = outcome.Err
		}
	}
}

func storing(request dbproxy.Request, likelyNew bool, change dbproxy.Change) dbproxy.Write {
	return dbproxy.Write{Request: request, LikelyNew: likelyNew, Decide: func(dbproxy.Head, dbproxy.Record) (dbproxy.Change, error) { return change, nil }}
}

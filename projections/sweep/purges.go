package sweep

import (
	"context"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/idgen"
)

// logPage is how many positions one query searches for purges.
const logPage = 10_000

// releasePurged drops the claims of the archives that the next page of the log purges. Releasing twice
// does no harm, so the mark is recorded only now and then, and after a loss the search starts over.
func (s *shardSweeper) releasePurged(ctx context.Context) (more bool, err error) {
	if s.swept == nil {
		stored, err := s.store.Control().Swept(ctx, s.shard.Number())
		if err != nil {
			return false, err
		}
		s.swept, s.recorded = &stored, &stored
	}
	head, err := s.shard.Head(ctx)
	if err != nil {
		return false, err
	}
	from := s.swept.Position
	if head.Era != s.swept.Era || head.Position < from {
		from = 0
	}
	next := head.Mark(min(head.Position, from+logPage))
	if next == *s.swept {
		return false, nil
	}

	purged, err := s.shard.Purges(ctx, from, next.Position)
	if err != nil {
		return false, err
	}
	for _, stream := range purged {
		if aid, isArchive := archive.Kind.IDOf(stream); isArchive {
			if err := s.release(ctx, aid); err != nil {
				return false, err
			}
		}
	}
	s.swept = &next
	if len(purged) > 0 || next.Era != s.recorded.Era || next.Position-s.recorded.Position >= logPage {
		if err := s.store.Control().SetSwept(ctx, next); err != nil {
			return false, err
		}
		s.recorded = &next
	}
	return next.Position < head.Position, nil
}

func (s *shardSweeper) release(ctx context.Context, aid idgen.AID) error {
	used, err := usageOf(ctx, s.store, aid)
	if err != nil || !used.purged { // The shard may have lost the purge since.
		return err
	}
	var orders []command.UploadOrder
	for id := range used.uploads {
		orders = append(orders, command.UploadOrder{ID: id, Command: upload.Release{AID: aid}})
	}
	return s.execute(ctx, orders)
}

package command

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// exportBytes is the most text that one Export reads, unless its first archive alone has more.
const exportBytes = 2 << 20

// Export reads archives from their shards as rows, in order, and returns the aids for which it had no room.
// One that is absent has no row. Unless owner is zero, another creator's archive looks absent.
func (s *Service) Export(ctx context.Context, owner idgen.MID, aids []idgen.AID) (rows []*apiv1.ImportRow, remaining []idgen.AID, err error) {
	fitting, err := s.fitting(ctx, aids)
	if err != nil {
		return nil, nil, err
	}
	records := map[idgen.AID]dbproxy.Record{}
	for shard, some := range s.byShard(aids[:fitting]) {
		found, _, err := shard.Records(ctx, some)
		if err != nil {
			return nil, nil, err
		}
		for _, record := range found {
			records[record.AID] = record
		}
	}
	for _, aid := range aids[:fitting] {
		a, err := visible(records[aid], owner)
		if err == nil {
			rows = append(rows, a.Row(records[aid].Totals.Counts))
		} else if !errors.Is(err, archive.ErrNotFound) {
			return nil, nil, err
		}
	}
	return rows, aids[fitting:], nil
}

// fitting returns how many of the first aids have texts within exportBytes.
func (s *Service) fitting(ctx context.Context, aids []idgen.AID) (int, error) {
	sizes := map[idgen.AID]int{}
	for shard, some := range s.byShard(aids) {
		snapshots, err := shard.Snapshots(ctx, some)
		if err != nil {
			return 0, err
		}
		for _, snapshot := range snapshots {
			sizes[snapshot.AID] = snapshot.TextBytes()
		}
	}
	total := 0
	for i, aid := range aids {
		total += sizes[aid]
		if total > exportBytes && i > 0 {
			return i, nil
		}
	}
	return len(aids), nil
}

func (s *Service) byShard(aids []idgen.AID) map[*dbproxy.Shard][]idgen.AID {
	grouped := map[*dbproxy.Shard][]idgen.AID{}
	for _, aid := range aids {
		shard := s.store.ShardOf(aid)
		grouped[shard] = append(grouped[shard], aid)
	}
	return grouped
}

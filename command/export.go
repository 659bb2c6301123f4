package command

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
)

// Export reads archives from their shards as rows, in order, and returns the aids for which it had no room.
// One that is absent has no row. Unless owner is zero, another creator's archive looks absent.
func (s *Service) Export(ctx context.Context, owner idgen.MID, aids []idgen.AID) (rows []*apiv1.ImportRow, remaining []idgen.AID, err error) {
	fitting, err := s.awaitPage(ctx, aids)
	if err != nil {
		return nil, nil, err
	}
	found, err := gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Record, error) {
		here := s.on(shard, aids[:fitting])
		if len(here) == 0 {
			return nil, nil
		}
		records, _, err := shard.Records(ctx, here)
		return records, err
	})
	if err != nil {
		return nil, nil, err
	}
	records := make(map[idgen.AID]dbproxy.Record, len(found))
	for _, record := range found {
		records[record.AID] = record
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

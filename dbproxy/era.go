package dbproxy

import (
	"context"

	"github.com/gaojian/gaojian/events"
)

// EndEra begins a new era, unless the shard has already left the one given. It is for
// whoever finds that the shard has lost history, as a failover can make it: otherwise
// the lost versions would be given out again, and subscribers would drop them as seen.
func (s *Shard) EndEra(ctx context.Context, lost events.Era) error {
	era, err := s.control.NewEra(ctx, lost)
	if err != nil {
		return err
	}
	return s.transact(ctx, noQueries, func(t *txn) error {
		t.Queue("UPDATE head SET era = ? WHERE shard = ? AND era = ?", era, s.number, lost)
		return nil
	})
}

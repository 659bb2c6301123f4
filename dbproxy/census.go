package dbproxy

import (
	"context"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// CountSnapshots counts the shard's archives, which takes a scan of their index.
func (s *Shard) CountSnapshots(ctx context.Context) (count int64, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
		return db.Read(ctx, sqldb.Select(sqldb.Into(&count), "SELECT COUNT(*) FROM snapshots WHERE shard = ?", s.number), head)
	})
	return count, err
}

// MergeNow returns once every interaction that was taken before the call is in the totals.
func (s *Shard) MergeNow(ctx context.Context) error {
	began, err := s.Head(ctx)
	for err == nil {
		var waiting bool
		_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error {
			return db.Read(ctx, sqldb.Select(sqldb.Into(&waiting), "SELECT 1 FROM journal WHERE shard = ? AND seq <= ? LIMIT 1", s.number, began.Sequence), head)
		})
		if err != nil || !waiting {
			break
		}
		_, err = s.Merge(ctx, 0)
	}
	return err
}

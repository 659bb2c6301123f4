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

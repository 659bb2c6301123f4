package public

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Keys implements projections.Model.
func (m *Model) Keys(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (keys []projections.Key, err error) {
	err = m.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var key projections.Key
		err := rows.Scan(&key.AID)
		keys = append(keys, key)
		return err
	}, "SELECT aid FROM public_archives"+sqldb.Using("public_archives_shard")+
		" WHERE doc IS NOT NULL AND build = ? AND shard = ? AND aid > ? AND aid <= ? ORDER BY aid LIMIT ?", at.Build, at.Shard, after, through, limit))
	return keys, err
}

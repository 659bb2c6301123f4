package ddl

import (
	"context"
	"database/sql"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// ownersVersion is the first version of the shard schema in which every snapshot has its owner.
const ownersVersion = 4

// OwnerInOldState returns the owner of a snapshot that was stored before the table had that column.
// All such states are protobuf messages that start with the owner as field 1. A damaged one gives zero, which verify reports.
func OwnerInOldState(state []byte) int64 {
	field, kind, size := protowire.ConsumeTag(state)
	if size < 0 || field != 1 || kind != protowire.VarintType {
		return 0
	}
	owner, _ := protowire.ConsumeVarint(state[size:])
	return int64(owner)
}

// fillOwners gives a shard's snapshots their owners. The step before it is breaking, so nothing else is writing.
func fillOwners(ctx context.Context, db *sqldb.DB, shard int) error {
	const page = 1000
	type snapshot struct{ id, owner int64 }
	for after := int64(0); ; {
		var found []snapshot
		err := db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
			var state sql.RawBytes
			err := rows.Scan(&after, &state)
			found = append(found, snapshot{after, OwnerInOldState(state)})
			return err
		}, "SELECT aid, state FROM snapshots"+sqldb.Using("PRIMARY")+" WHERE shard = ? AND aid > ? AND kind = 0 AND owner = 0 ORDER BY aid LIMIT ?", shard, after, page))
		if err != nil || len(found) == 0 {
			return err
		}
		err = db.Write(ctx, func(tx *sqldb.Tx) error {
			for _, s := range found {
				tx.Queue("UPDATE snapshots SET owner = ? WHERE shard = ? AND aid = ? AND kind = 0", s.owner, shard, s.id)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

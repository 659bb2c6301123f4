package control

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var sparesTable = sqldb.NewTable("spares", "shard, place", "generation")

const deleteSpare = "DELETE FROM spares WHERE shard = ? AND place = ?"

// Spares returns the copies of a shard other than the active one: those that it has left, the latest first, and
// then the targets of unfinished moves. A spare's Generation is the last in which it served, or zero if it never has.
func (c *Control) Spares(ctx context.Context, shard idgen.Shard) (spares []Placement, err error) {
	err = c.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var ref sqldb.Ref
		spare := Placement{Shard: shard}
		err := rows.Scan(&ref, &spare.Generation)
		if err == nil {
			spare.URL, err = c.Resolve(ref)
		}
		spares = append(spares, spare)
		return err
	}, "SELECT place, generation FROM spares WHERE shard = ? ORDER BY generation DESC, place", shard))
	return spares, err
}

// AddSpare records a copy before it is made, so that none is ever left unlisted.
func (c *Control) AddSpare(ctx context.Context, shard idgen.Shard, u sqldb.URL) error {
	return c.insertIfAbsent(ctx, sparesTable, shard, c.RefTo(u), 0)
}

// ForgetSpare removes the record of a copy.
func (c *Control) ForgetSpare(ctx context.Context, shard idgen.Shard, u sqldb.URL) error {
	return c.exec(ctx, deleteSpare, shard, c.RefTo(u))
}

// ShardsWithSpares returns the shards that have a spare copy.
func (c *Control) ShardsWithSpares(ctx context.Context) (shards []idgen.Shard, err error) {
	err = c.db.Read(ctx, sqldb.Select(sqldb.Append(&shards), "SELECT DISTINCT shard FROM spares"))
	return shards, err
}

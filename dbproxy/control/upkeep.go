package control

import (
	"context"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// CheckDatabase runs one of sqldb's checks on the control database.
func (c *Control) CheckDatabase(check func(*sqldb.DB) error) error { return check(c.db) }

// ShardsWithSpares returns the shards that have a spare copy.
func (c *Control) ShardsWithSpares(ctx context.Context) (shards []idgen.Shard, err error) {
	err = c.db.Read(ctx, sqldb.Select(sqldb.Append(&shards), "SELECT DISTINCT shard FROM spares"))
	return shards, err
}

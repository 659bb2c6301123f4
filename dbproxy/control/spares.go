package control

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var sparesTable = sqldb.NewTable("spares", "shard, place", "generation")

const deleteSpare = "DELETE FROM spares WHERE shard = ? AND place = ?"

// Spares returns the copies of a shard that the map does not name, the one most
// lately left first. A Generation is the last that it served, or zero.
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
	err := c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Insert(sparesTable, shard, c.RefTo(u), 0)
		return nil
	})
	if errors.Is(err, sqldb.ErrDuplicate) {
		return nil
	}
	return err
}

// ForgetSpare removes the record of a copy.
func (c *Control) ForgetSpare(ctx context.Context, shard idgen.Shard, u sqldb.URL) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue(deleteSpare, shard, c.RefTo(u))
		return nil
	})
}

package control

import (
	"context"
	"database/sql"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// IDSpace is a set of ids with node numbers of its own.
type IDSpace string

// The id spaces.
const (
	AIDs IDSpace = "aid"
	CIDs IDSpace = "cid"
)

// IDBlockLength is how long a node number is leased for, and so the longest that
// a generator can do without the control database.
const IDBlockLength = 10 * time.Minute

var nodesTable = sqldb.NewTable("id_nodes", "space, node", "high_water")

// IDs returns a new generator for the space.
//
// It leases the node that has been free the longest. If none is free, it takes
// the ticks after the earliest high-water mark, and its ids run ahead of the clock.
func (c *Control) IDs(space IDSpace) *idgen.Generator {
	return idgen.NewGenerator(func(ctx context.Context) (block idgen.Block, err error) {
		err = c.write(ctx, func(tx *sqldb.Tx) error {
			var now eventlog.Time
			found := false
			earliest := func(rows *sql.Rows) error {
				var node idgen.Block
				err := rows.Scan(&node.Node, &node.From, &now)
				if !found || node.From < block.From {
					block, found = node, true
				}
				return err
			}
			if err := tx.Read(ctx, sqldb.Select(earliest,
				"SELECT node, high_water, "+c.db.Now()+" FROM id_nodes WHERE space = ? ORDER BY node"+c.db.ForUpdate(), space)); err != nil {
				return err
			}
			block.From = max(block.From, idgen.TickAt(now.Std()))
			block.Until = block.From + idgen.Tick(IDBlockLength/idgen.TickLength)
			tx.Upsert(nodesTable, space, block.Node, block.Until)
			return nil
		})
		return block, err
	})
}

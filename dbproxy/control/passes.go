package control

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/internal/sqldb"
)

var spentPassesTable = sqldb.NewTable("spent_passes", "id", "expires")

// clockAllowance keeps a spent pass on record for instances whose clocks are slow.
const clockAllowance = 24 * time.Hour

// Spend uses up a pass, for every instance. Of all calls with one id, at most one is told that it was first.
func (c *Control) Spend(ctx context.Context, id string, expires time.Time) (first bool, err error) {
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("DELETE FROM spent_passes WHERE expires < "+c.db.Now()+" - ?", clockAllowance.Microseconds())
		tx.Insert(spentPassesTable, id, expires.UnixMicro())
		return nil
	})
	if errors.Is(err, sqldb.ErrDuplicate) {
		return false, nil
	}
	return err == nil, err
}

// Spent reports whether a pass has been used up.
func (c *Control) Spent(ctx context.Context, id string) (spent bool, err error) {
	err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&spent), "SELECT 1 FROM spent_passes WHERE id = ?", id))
	return spent, err
}

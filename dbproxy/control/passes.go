package control

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var spentPassesTable = sqldb.NewTable("spent_passes", "id", "expires")

// clockAllowance keeps a spent pass on record for instances whose clocks are slow.
const clockAllowance = 24 * time.Hour

// Spend uses up a pass (a sign-in link or a session), for every instance.
// Of all calls with one id, at most one is told that it was first.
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

// Spent reports whether a pass has been used up, or is from before the record of such passes was lost.
func (c *Control) Spent(ctx context.Context, id string, issued time.Time) (spent bool, err error) {
	var ended eventlog.Time
	err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&spent), "SELECT 1 FROM spent_passes WHERE id = ?", id), selectSetting(passesEndedSetting, &ended))
	return spent || ended != 0 && eventlog.TimeOf(issued) <= ended, err
}

// endPasses ends every session and sign-in link that was issued until now.
func endPasses(tx *sqldb.Tx, now eventlog.Time) {
	putSetting(tx, passesEndedSetting, strconv.FormatInt(int64(now), 10))
}

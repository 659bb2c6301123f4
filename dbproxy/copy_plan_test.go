package dbproxy

import (
	"context"
	"testing"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// MySQL's statistics are those of its first page.
func TestAPageOfATableJustFilledCostsAPage(t *testing.T) {
	ctx := t.Context()
	c, err := CreateCopy(ctx, testenv.MySQL(t), 0)
	testenv.OK(t, err)
	testenv.Close(t, c)
	testenv.OK(t, c.db.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("ALTER TABLE snapshots STATS_AUTO_RECALC = 0")
		for id := range 5 * testenv.ManyRows {
			tx.Insert(snapshotsTable, 0, id, id, 0, 0, []byte{}, make([]byte, 100), []byte{}, 0, 0)
			if id == 500 {
				tx.Queue("ANALYZE TABLE snapshots")
			}
		}
		return nil
	}))
	testenv.SteadyCosts(t, c.db, nil, func() {
		testenv.Is(t, c.Read(ctx, Table(snapshotsTable.Name).Whole(), func(Patch) error { return context.Canceled }), context.Canceled)
	})
}

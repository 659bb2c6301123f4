package dbproxy

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Survey returns the head of a copy that may not have been made yet, in which case
// its Store is empty. It refuses a database that holds anything but shards of the store.
func Survey(ctx context.Context, place sqldb.URL, shard idgen.Shard, store control.StoreID) (Head, error) {
	c, err := OpenCopy(ctx, place, shard)
	if errors.Is(err, sqldb.ErrMissing) {
		return Head{}, nil
	} else if err != nil {
		return Head{}, err
	}
	defer c.Close()
	return c.survey(ctx, store)
}

func (c *Copy) survey(ctx context.Context, store control.StoreID) (head Head, err error) {
	refuse := func(what string) (Head, error) {
		return Head{}, fault.New(fault.Precondition, "TARGET_NOT_EMPTY", "%s holds %s; name a new or empty database", c.URL(), what)
	}
	tables, err := c.db.Tables(ctx)
	if err != nil {
		return head, err
	}
	for _, table := range tables {
		if registry[Table(table)] == nil && table != headTable.Name && table != "schema_versions" {
			return refuse("the table " + table)
		}
	}
	if len(tables) > 0 && !slices.Contains(tables, "schema_versions") {
		return refuse("the table " + tables[0])
	}
	if slices.Contains(tables, headTable.Name) {
		var strangers int
		err := c.db.Read(ctx, selectHead(c.db, c.shard, &head, ""),
			sqldb.Select(sqldb.Into(&strangers), "SELECT COUNT(*) FROM head WHERE shard >= 0 AND store <> ?", store))
		if strangers > 0 {
			return refuse("a shard of another store")
		} else if err != nil || head.Store != "" {
			return head, err
		}
	}
	for _, table := range tables {
		var found bool
		if registry[Table(table)] != nil {
			err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&found), "SELECT 1 FROM "+table+" WHERE shard = ? LIMIT 1", c.shard))
		}
		if err != nil {
			return head, err
		} else if found {
			return refuse("rows in " + table + " that belong to no store")
		}
	}
	return head, nil
}

// Bytes returns the size of the copy's database, as its engine estimates it. It is
// zero behind vtgate, where no size is any one shard's.
func (c *Copy) Bytes(ctx context.Context) (bytes int64, err error) {
	if c.URL().Engine() == sqldb.SQLite {
		err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&bytes), "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
		return bytes, err
	}
	return c.statistic(ctx, "data_length + index_length")
}

// EstimateRows returns roughly how many rows the copy has, or zero if that is unknown.
func (c *Copy) EstimateRows(ctx context.Context) (rows int64, err error) {
	if c.URL().Engine() == sqldb.MySQL {
		return c.statistic(ctx, "table_rows")
	}
	for _, table := range Tables() {
		var count int64
		if err := c.db.Read(ctx, sqldb.Select(sqldb.Into(&count), fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE shard = ?", table), c.shard)); err != nil {
			return 0, err
		}
		rows += count
	}
	return rows, nil
}

func (c *Copy) statistic(ctx context.Context, expression string) (int64, error) {
	if c.db.Vitess() {
		return 0, nil
	}
	var sum sql.NullInt64
	// Only a transaction keeps two statements on one session. MySQL would answer from a day-old cache.
	err := c.db.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("SET @unused = 0 /*!80003 , SESSION information_schema_stats_expiry = 0 */")
		return tx.Read(ctx, sqldb.Select(sqldb.Into(&sum), "SELECT SUM("+expression+") FROM information_schema.tables WHERE table_schema = DATABASE()"))
	})
	return sum.Int64, err
}

// WriteRate returns the log entries a second in the last few seconds before a head was read.
func (c *Copy) WriteRate(ctx context.Context, head Head) (float64, error) {
	const (
		window = 10 * time.Second
		sample = 5000
	)
	var (
		entries int
		first   sql.Null[eventlog.Time]
	)
	err := c.db.Read(ctx, sqldb.Select(sqldb.Into(&entries, &first), "SELECT COUNT(*), MIN(time) FROM log WHERE shard = ? AND position > ? AND position <= ? AND time > ?",
		c.shard, head.Position-sample, head.Position, head.Now.Add(-window)))
	if entries == sample && first.V < head.Now {
		return sample / head.Now.Std().Sub(first.V.Std()).Seconds(), err
	}
	return float64(entries) / window.Seconds(), err
}

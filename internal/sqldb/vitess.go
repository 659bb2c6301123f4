package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/fault"
)

// ErrKeyspace refuses to drop a Vitess keyspace, which holds every logical shard.
var ErrKeyspace = fault.New(fault.Precondition, "VITESS_KEYSPACE", "a Vitess keyspace is made and dropped with Vitess's own tools")

// Vitess has no error numbers of its own for these, so only its text tells a failover
// from a bad query, and a statement that can never succeed from one that was interrupted.
var (
	vitessOutage = regexp.MustCompile(`code = Unavailable|no healthy tablet|no available tablet|not serving|NOT_SERVING|SHUTTING_DOWN|` +
		`failover|resharding|resharded|(wrong|invalid) tablet type|buffer (is )?full|VT1400\d|VT15001`)
	vitessRefusal = regexp.MustCompile(`(?i)row count exceeded|multi-db transaction`)
)

// Vitess reports whether db is a keyspace behind vtgate.
func (db *DB) Vitess() bool { return db.vitess }

// isVitess asks for a variable that only vtgate has; its version string is the operator's to choose.
func isVitess(ctx context.Context, server *sql.DB) (bool, error) {
	err := server.QueryRowContext(ctx, "SELECT @@transaction_mode").Scan(new(string))
	if hasNumber(err, erUnknownVariable) {
		return false, nil
	}
	return err == nil, err
}

// vitessPools returns the settings for reading and for writing through vtgate.
// They are all vtgate's own, so no session needs a reserved connection to MySQL.
func vitessPools(config *mysql.Config) (readers, writers *mysql.Config) {
	readers, writers = config.Clone(), config.Clone()
	// The OLAP workload streams results, which frees them from Vitess's limits on rows and bytes.
	readers.Params = map[string]string{"transaction_mode": "'single'", "workload": "'olap'"}
	writers.Params = map[string]string{"transaction_mode": "'single'", "workload": "'oltp'"}
	return readers, writers
}

// ShardPlace returns the database for a logical shard on u's server: one of its
// own beside u or, behind vtgate, the keyspace u, which all shards share.
func (u URL) ShardPlace(ctx context.Context, shard int) (URL, error) {
	place := u.Sibling(fmt.Sprintf("shard_%d", shard))
	if u.Engine() == SQLite {
		return place, nil
	}
	err := u.onServer(ctx, func(_ *sql.DB, vitess bool) error {
		if vitess {
			place = u
		}
		return nil
	})
	return place, err
}

// checkKeyspace refuses a keyspace that would not route the steps' tables.
func (db *DB) checkKeyspace(ctx context.Context, schema Schema) error {
	var (
		sharded bool
		routed  []string
	)
	err := db.Read(ctx, Select(func(rows *sql.Rows) error {
		var name, isSharded, foreignKeys, comment string
		err := rows.Scan(&name, &isSharded, &foreignKeys, &comment)
		sharded = sharded || name == db.url.Name() && isSharded == "true"
		return err
	}, "SHOW VSCHEMA KEYSPACES"), Select(Append(&routed), "SHOW VSCHEMA TABLES"))
	if err != nil || !sharded {
		return err
	}
	if !schema.Sharded {
		return fault.New(fault.Precondition, "SHARDED_KEYSPACE",
			"%s is a sharded keyspace, which can hold only shards; name it with --shard-server, and keep the %s database in an unsharded keyspace or on MySQL", db.url, schema.Part)
	}
	for _, table := range schema.Steps(MySQL).Tables() {
		if !slices.Contains(routed, table) {
			return fault.New(fault.Precondition, "VSCHEMA_INCOMPLETE",
				"the VSchema of %s lacks the table %s; apply the one that `gaojian schema vschema` prints", db.url, table)
		}
	}
	return nil
}

// awaitVTGate returns once vtgate knows the tables as they are now. It plans queries on its own
// list of their columns, which follows an ALTER a second or more later, and refuses a new column until then.
func (db *DB) awaitVTGate(ctx context.Context, tables []string) error {
	return Retry(ctx, ddlPatience, func() error {
		// Each try reads the columns again, since another process may have gone on to the next step.
		columns, err := db.mysqlColumns(ctx)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if err := db.checkVTGateKnows(ctx, table, columns[table]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (db *DB) checkVTGateKnows(ctx context.Context, table string, stored []string) error {
	// vtgate replaces the star with the columns that it knows. If one of those was dropped, the query fails.
	rows, err := db.readers.QueryContext(ctx, "SELECT * FROM "+table+" LIMIT 0") //nolint:gosec // The name is the schema's own.
	if err != nil {
		return ErrUnavailable.Because(err)
	}
	defer rows.Close()
	known, err := rows.Columns()
	slices.Sort(known)
	slices.Sort(stored)
	if err := errors.Join(err, rows.Err()); err != nil || !slices.Equal(known, stored) {
		return ErrUnavailable.Because(errors.Join(fmt.Errorf("vtgate has yet to learn the columns of %s; check its schema tracking", table), err))
	}
	return nil
}

func hasNumber(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

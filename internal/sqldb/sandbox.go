package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"
)

// Sandbox runs a person's query on a connection of its own, on which the database
// itself refuses to write and stops work at the time limit. It reads at most limit
// rows, and calls row for each until that returns false.
func Sandbox(ctx context.Context, u URL, query string, limit int, timeout time.Duration, row func([]sql.NullString) bool) (columns []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var pool *sql.DB
	if u.Engine() == SQLite {
		// The driver can interrupt a statement only until its first row, so all work must come before that.
		query = fmt.Sprintf("WITH result AS MATERIALIZED (SELECT * FROM (%s) LIMIT %d) SELECT * FROM result", query, limit)
		pool, err = u.sqlitePool(url.Values{"mode": {"ro"}, "_pragma": {"query_only(1)"}}, 1)
	} else {
		pool, err = u.sandboxMySQL(ctx, limit, timeout)
	}
	if err != nil {
		return nil, Classify(err)
	}
	defer pool.Close()
	tx, err := pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, Classify(err)
	}
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return nil, Classify(err)
	}
	defer rows.Close()
	defer cancel() // first, or closing would read the rest of the result

	if columns, err = rows.Columns(); err != nil {
		return nil, Classify(err)
	}
	values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	for ; limit > 0 && rows.Next(); limit-- {
		if err := rows.Scan(into...); err != nil || !row(values) {
			return columns, err
		}
	}
	return columns, Classify(rows.Err())
}

func (u URL) sandboxMySQL(ctx context.Context, limit int, timeout time.Duration) (*sql.DB, error) {
	config, err := u.MySQLConfig()
	if err != nil {
		return nil, err
	}
	config.ReadTimeout, config.RejectReadOnly = 0, false
	config.Params = map[string]string{"sql_select_limit": fmt.Sprint(limit)}
	milliseconds := fmt.Sprint(max(timeout.Milliseconds(), 1))
	err = u.onServer(ctx, func(server *sql.DB, vitess bool) error {
		if vitess {
			config.Params["transaction_mode"], config.Params["query_timeout"] = "'single'", milliseconds
			return nil
		}
		// The query's strings are escaped for the usual mode, whatever the server's default is.
		config.Params["sql_mode"] = "'ONLY_FULL_GROUP_BY'"
		err := server.QueryRowContext(ctx, "SELECT @@max_execution_time").Scan(new(string))
		if hasNumber(err, erUnknownVariable) { // MariaDB
			config.Params["max_statement_time"] = milliseconds + " / 1000"
			return nil
		}
		config.Params["max_execution_time"] = milliseconds
		return err
	})
	pool, bad := connect(config, 1)
	if err != nil && bad == nil {
		bad = pool.Close()
	}
	return pool, errors.Join(err, bad)
}

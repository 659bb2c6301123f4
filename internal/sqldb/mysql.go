package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/fault"
)

// The server ends a session that is silent for this long, so a paused or cut
// off instance cannot hold a lock for ever. Idle connections go sooner.
const sessionTimeout = 10 * time.Second

type mysqlDialect struct{ db *DB }

func openMySQL(ctx context.Context, db *DB, options Options) error {
	config, err := db.url.MySQLConfig()
	if err != nil {
		return err
	}
	config.MultiStatements, config.InterpolateParams, config.ClientFoundRows = true, true, true
	config.Params = map[string]string{
		"autocommit":               "1", // or a reader would keep its first snapshot
		"wait_timeout":             strconv.Itoa(int(sessionTimeout.Seconds())),
		"innodb_lock_wait_timeout": strconv.Itoa(int(sessionTimeout.Seconds()) + 2),
		// The server's own defaults may change what a statement means, or how SHOW CREATE TABLE spells a table.
		"sql_mode":              "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
		"sql_quote_show_create": "1",
		"sql_safe_updates":      "0",
		// Our columns hold bytes. Checking them for UTF-8 would be a fifth of the server's work on an insert.
		"character_set_client": "'binary'",
	}
	db.dialect = mysqlDialect{db}
	if err := db.openPools(config, config, options); err != nil {
		return err
	}

	db.vitess, err = isVitess(ctx, db.writers)
	switch {
	case db.vitess:
		readers, writers := vitessPools(config)
		return errors.Join(db.Close(), db.openPools(readers, writers, options))
	case options.Create && hasNumber(err, erNoSuchDatabase):
		return db.url.onServer(ctx, func(server *sql.DB, vitess bool) error {
			if vitess {
				return fault.New(fault.Precondition, "NO_KEYSPACE", "Vitess has no keyspace %s; create it with Vitess's own tools, or name another", db.url.Name())
			}
			_, err := server.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS `"+db.url.Name()+"` CHARACTER SET utf8mb4")
			return err
		})
	}
	return err
}

func (db *DB) openPools(readers, writers *mysql.Config, options Options) (err error) {
	if db.readers, err = connect(readers, options.Readers); err == nil {
		db.writers, err = connect(writers, options.Writers)
	}
	return err
}

func connect(config *mysql.Config, connections int) (*sql.DB, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	pool := sized(sql.OpenDB(connector), connections)
	pool.SetConnMaxIdleTime(sessionTimeout * 3 / 4)
	// Busy readers would otherwise stay with a demoted primary after its address has moved.
	pool.SetConnMaxLifetime(15 * time.Second)
	return pool, nil
}

// MySQLConfig returns the driver's settings for reaching u, with its encryption and time limits.
func (u URL) MySQLConfig() (*mysql.Config, error) {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.DBName = "tcp", u.public.Host, u.public.User.Username(), u.Name()
	if u.password != nil {
		config.Passwd = *u.password
	}
	config.Timeout, config.ReadTimeout, config.WriteTimeout = 5*time.Second, 30*time.Second, 30*time.Second
	config.RejectReadOnly = true // after a failover, drop connections to the old primary
	config.Logger = &mysql.NopLogger{}
	if err := u.encrypt(config); err != nil {
		return nil, err
	}
	return config, nil
}

// onServer connects to u's server, outside any database, and says whether that is vtgate.
func (u URL) onServer(ctx context.Context, use func(server *sql.DB, vitess bool) error) error {
	config, err := u.MySQLConfig()
	if err != nil {
		return err
	}
	config.DBName = ""
	server, err := connect(config, 1)
	if err != nil {
		return err
	}
	defer server.Close()
	vitess, err := isVitess(ctx, server)
	if err == nil {
		err = use(server, vitess)
	}
	return Classify(err)
}

func (mysqlDialect) now() string {
	return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
}

func (mysqlDialect) close() error { return nil }

func (d mysqlDialect) read(ctx context.Context, queries []Query) error {
	return new(script).query(ctx, d.db.readers, queries)
}

func (d mysqlDialect) begin(ctx context.Context) (session, error) {
	conn, err := d.db.writers.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &mysqlSession{db: d.db, conn: conn}
	s.script.add("BEGIN", nil)
	return s, nil
}

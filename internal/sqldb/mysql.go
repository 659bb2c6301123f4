package sqldb

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// A script is sent once its values pass this size. Escaping can double them,
	// and the driver and the server both stop at 64 MiB.
	scriptBytes = 4 << 20

	// The server ends a session that is silent for this long, so a paused or cut
	// off instance cannot hold a lock for ever. Idle connections go sooner.
	sessionTimeout = 10 * time.Second
)

type mysqlDialect struct{ db *DB }

func openMySQL(ctx context.Context, db *DB, options Options) error {
	config, err := db.url.MySQLConfig()
	if err != nil {
		return err
	}
	config.MultiStatements, config.InterpolateParams, config.ClientFoundRows = true, true, true
	config.Params = map[string]string{
		"wait_timeout":             strconv.Itoa(int(sessionTimeout.Seconds())),
		"innodb_lock_wait_timeout": strconv.Itoa(int(sessionTimeout.Seconds()) + 2),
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

// MySQLConfig returns the driver's settings for reaching u, with time limits.
func (u URL) MySQLConfig() (*mysql.Config, error) {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.DBName = "tcp", u.public.Host, u.public.User.Username(), u.Name()
	if u.password != nil {
		config.Passwd = *u.password
	}
	config.Timeout, config.ReadTimeout, config.WriteTimeout = 5*time.Second, 30*time.Second, 30*time.Second
	config.RejectReadOnly = true // after a failover, drop connections to the old primary
	config.Logger = &mysql.NopLogger{}

	options := u.public.Query()
	config.TLSConfig = options.Get("tls")
	if file := options.Get("tls-ca"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("read tls-ca: %w", err)
		}
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: u.public.Hostname(), MinVersion: tls.VersionTLS12}
		if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca %s holds no PEM certificate", file)
		}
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
	return classify(err)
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
	s := &mysqlSession{conn: conn}
	s.script.add("BEGIN", nil)
	return s, nil
}

type mysqlSession struct {
	conn   *sql.Conn
	script script
}

func (s *mysqlSession) send(ctx context.Context, statements []statement, queries []Query) error {
	if len(queries) == 0 {
		_, err := s.exec(ctx, statements)
		return err
	}
	if err := s.stage(ctx, statements); err != nil {
		return err
	}
	return s.script.query(ctx, s.conn, queries)
}

func (s *mysqlSession) exec(ctx context.Context, statements []statement) (int64, error) {
	if err := s.stage(ctx, statements); err != nil {
		return 0, err
	}
	return s.flush(ctx)
}

// stage adds statements to the script, sending it whenever it is full.
func (s *mysqlSession) stage(ctx context.Context, statements []statement) error {
	for _, st := range statements {
		if st.table == nil {
			s.script.add(st.sql, st.args)
			continue
		}
		for rest := st.args; len(rest) > 0; {
			if s.script.size >= scriptBytes {
				if _, err := s.flush(ctx); err != nil {
					return err
				}
			}
			rest = s.script.addRows(st, rest)
		}
	}
	return nil
}

func (s *mysqlSession) flush(ctx context.Context) (int64, error) {
	text, args := s.script.take()
	result, err := s.conn.ExecContext(ctx, text, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *mysqlSession) end(committed bool) {
	if !committed {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if _, err := s.conn.ExecContext(ctx, "ROLLBACK"); err != nil {
			// The next user's BEGIN would commit what is left of this transaction.
			_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
		}
	}
	_ = s.conn.Close()
}

// script is statements for one round trip. The server stops at the first that
// fails, so a COMMIT at the end is reached only if all before it succeeded.
type script struct {
	text strings.Builder
	args []any
	size int
}

func (s *script) add(text string, args []any) {
	if s.text.Len() > 0 {
		s.text.WriteByte(';')
	}
	text, args = expandLists(text, args, mysqlList)
	s.text.WriteString(text)
	s.args = append(s.args, args...)
}

// addRows adds one INSERT of as many rows as fit, and returns the rest.
func (s *script) addRows(st statement, values []any) (rest []any) {
	s.add(st.table.insert, nil)
	taken := 0
	for row := range slices.Chunk(values, len(st.table.Columns)) {
		if taken > 0 {
			if s.size >= scriptBytes {
				break
			}
			s.text.WriteByte(',')
		}
		s.text.WriteString(st.table.row)
		s.size += sizeOf(row)
		taken += len(row)
	}
	s.text.WriteString(st.suffix(MySQL))
	s.args = append(s.args, values[:taken]...)
	return values[taken:]
}

func sizeOf(values []any) int {
	size := 0
	for _, value := range values {
		size += 20
		switch v := value.(type) {
		case []byte:
			size += len(v)
		case string:
			size += len(v)
		}
	}
	return size
}

func (s *script) take() (string, []any) {
	text, args := s.text.String(), s.args
	*s = script{}
	return text, args
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func (s *script) query(ctx context.Context, on querier, queries []Query) error {
	if len(queries) == 0 {
		return nil
	}
	for _, q := range queries {
		s.add(q.sql, q.args)
	}
	text, args := s.take()
	rows, err := on.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for i, q := range queries {
		if i > 0 && !rows.NextResultSet() {
			return errors.Join(errors.New("a query gave no result"), rows.Err())
		}
		if err := q.scan(rows); err != nil {
			return err
		}
	}
	return nil
}

func mysqlList(list Values) (string, []any) {
	args := make([]any, 0, len(list.numbers)+len(list.blobs))
	for _, n := range list.numbers {
		args = append(args, n)
	}
	for _, blob := range list.blobs {
		args = append(args, blob)
	}
	return placeholders(len(args)), args
}

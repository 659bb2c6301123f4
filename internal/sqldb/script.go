package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"
)

// A script is sent once its values pass this size. Escaping can double them,
// and the driver and the server both stop at 64 MiB.
const scriptBytes = 4 << 20

// mysqlSession gathers a transaction's statements into scripts.
type mysqlSession struct {
	conn   *sql.Conn
	vitess bool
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
			if st.required {
				if err := s.requireOneRow(ctx); err != nil {
					return err
				}
			}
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

// requireOneRow stops the script unless its last statement matched one row. MySQL has no
// assertion outside stored programs, but an overflow is an error in every SQL mode.
// Vitess evaluates such an expression by itself, so it is asked for the count instead.
func (s *mysqlSession) requireOneRow(ctx context.Context) error {
	if !s.vitess {
		s.script.add("SET @unused = ~0 + (ROW_COUNT() <> 1)", nil)
		return nil
	}
	matched, err := s.flush(ctx)
	if err == nil && matched != 1 {
		return ErrUnmatched
	}
	return err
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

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

// mysqlSession gathers a transaction's statements into scripts, each of which fits one packet.
type mysqlSession struct {
	db      *DB
	conn    *sql.Conn
	script  script
	packet  int   // the server's max_allowed_packet, or zero until a script has needed to know
	matched int64 // by the last statement sent
}

func (s *mysqlSession) send(ctx context.Context, statements []statement, queries []Query) error {
	if len(queries) == 0 {
		_, err := s.exec(ctx, statements)
		return err
	}
	if err := s.stage(ctx, statements); err != nil {
		return err
	}
	size := 0
	for _, q := range queries {
		size += sizeBound(q.sql, q.args)
	}
	if _, err := s.makeRoom(ctx, size); err != nil {
		return err
	}
	return s.script.query(ctx, s.conn, queries)
}

func (s *mysqlSession) exec(ctx context.Context, statements []statement) (int64, error) {
	if err := s.stage(ctx, statements); err != nil {
		return 0, err
	}
	err := s.flush(ctx)
	return s.matched, err
}

// stage adds statements to the script, sending it whenever it is full.
func (s *mysqlSession) stage(ctx context.Context, statements []statement) error {
	for _, st := range statements {
		var err error
		if st.table != nil {
			err = s.stageRows(ctx, st)
		} else {
			err = s.stageText(ctx, st)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *mysqlSession) stageText(ctx context.Context, st statement) error {
	size := sizeBound(st.sql, st.args)
	fits, err := s.makeRoom(ctx, size)
	if err != nil {
		return err
	}
	if !fits {
		return s.sendAlone(ctx, st.sql, st.args)
	}
	s.script.add(st.sql, st.args)
	s.script.size += size
	return nil
}

func (s *mysqlSession) stageRows(ctx context.Context, st statement) error {
	single := st.table.insert + st.table.row + st.suffix(MySQL)
	for rest := st.args; len(rest) > 0; {
		row := rest[:len(st.table.Columns)]
		fits, err := s.makeRoom(ctx, sizeBound(single, row))
		if err != nil {
			return err
		}
		if fits {
			rest = s.script.addRows(st, rest, s.scriptLimit())
			continue
		}
		if err := s.sendAlone(ctx, single, row); err != nil {
			return err
		}
		rest = rest[len(row):]
	}
	return nil
}

// flush sends the script, if it holds anything.
func (s *mysqlSession) flush(ctx context.Context) error {
	if s.script.empty() {
		return nil
	}
	text, args := s.script.take()
	return s.note(s.conn.ExecContext(ctx, text, args...))
}

// note keeps how many rows a statement matched.
func (s *mysqlSession) note(result sql.Result, err error) error {
	if err == nil {
		s.matched, err = result.RowsAffected()
	}
	return err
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
	size int // at least that of the text with its values filled in
}

func (s *script) add(text string, args []any) {
	if s.text.Len() > 0 {
		s.text.WriteByte(';')
	}
	text, args = expandLists(text, args, mysqlList)
	s.text.WriteString(text)
	s.args = append(s.args, args...)
}

// addRows adds one INSERT of the first row and as many more as keep the script within limit. It returns the rest.
func (s *script) addRows(st statement, values []any, limit int) (rest []any) {
	s.add(st.table.insert, nil)
	s.size += len(st.table.insert) + len(st.suffix(MySQL))
	taken := 0
	for row := range slices.Chunk(values, len(st.table.Columns)) {
		size := sizeBound(st.table.row, row)
		if taken > 0 {
			if s.size+size > limit {
				break
			}
			s.text.WriteByte(',')
		}
		s.text.WriteString(st.table.row)
		s.size += size
		taken += len(row)
	}
	s.text.WriteString(st.suffix(MySQL))
	s.args = append(s.args, values[:taken]...)
	return values[taken:]
}

func (s *script) empty() bool { return s.text.Len() == 0 }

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

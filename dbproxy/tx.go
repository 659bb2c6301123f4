package dbproxy

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Read runs queries on the shard's tables, and returns the head as it was once they were done.
// It may ask for the queries more than once, so making them must reset whatever they collect.
//
// The queries share no transaction. Their rows are never newer than that head, but a commit may come between them and it.
func (s *Shard) Read(ctx context.Context, queries func() []sqldb.Query) (Head, error) {
	return s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error { return db.Read(ctx, append(queries(), head)...) })
}

// ReadRows is Shard.Read for one query, each of whose rows scan turns into a value.
func ReadRows[T any](ctx context.Context, s *Shard, scan func(*sql.Rows, *T) error, query string, args ...any) (found []T, head Head, err error) {
	head, err = s.Read(ctx, func() []sqldb.Query {
		found = nil
		return []sqldb.Query{sqldb.Select(func(rows *sql.Rows) error {
			var zero T
			found = append(found, zero)
			return scan(rows, &found[len(found)-1])
		}, query, args...)}
	})
	return found, head, err
}

// ScanColumn scans a row of one column, for ReadRows.
func ScanColumn[T any](rows *sql.Rows, value *T) error { return rows.Scan(value) }

// view is Read for reads that take several round trips. The last must include the head's query.
func (s *Shard) view(ctx context.Context, reads func(db *sqldb.DB, head sqldb.Query) error) (head Head, err error) {
	err = s.onActiveCopy(ctx, func(at *connection) error {
		seen := s.furthest.load()
		if err := reads(at.db, selectWholeHead(at.db, s.number, &head, "")); err != nil {
			return err
		}
		if s.isActiveAndOpen(at, head) {
			if head.behind(seen) {
				return s.handleLoss(ctx, at, seen)
			}
			s.furthest.advance(head)
			return nil
		}
		// A fenced copy is whole for as long as the map still names it.
		now, err := s.control.Placement(ctx, s.number)
		if err == nil && (head.Fence != Fenced || now.Generation != at.Generation || head.Generation != at.Generation) {
			return ErrFenced
		}
		return err
	})
	return head, cmp.Or(err, head.checkProgram())
}

// Tx is a write transaction that holds the head's lock.
type Tx struct {
	*sqldb.Tx
	head Head // what the transaction makes of it is stored at the commit

	// What it adds to the log, the texts that those entries name, and the streams as it leaves them.
	entries []eventlog.Entry
	texts   eventlog.Texts
	streams map[eventlog.Stream]*Stored

	changesTotals bool
}

// Head returns the head as the transaction has left it so far.
func (tx *Tx) Head() Head { return tx.head }

// TakeSequence returns the sequence for a row that the transaction changes. Moves and backups find the row by it.
func (tx *Tx) TakeSequence() eventlog.Sequence { return tx.head.takeSequence() }

// Transact locks the head, runs the first queries in the same round trip, and
// then body. If a commit's reply is lost, all of it runs again, so body must be safe to repeat after it has committed.
func (s *Shard) Transact(ctx context.Context, first func() []sqldb.Query, body func(*Tx) error) error {
	return s.onActiveCopy(ctx, func(at *connection) error {
		var (
			before Head
			tx     Tx
		)
		seen := s.furthest.load()
		err := at.db.Write(ctx, func(sqlTx *sqldb.Tx) error {
			lock := selectWholeHead(at.db, s.number, &before, at.db.ForUpdate())
			if err := sqlTx.Read(ctx, append([]sqldb.Query{lock}, first()...)...); err != nil {
				return err
			}
			if !s.isActiveAndOpen(at, before) {
				return ErrFenced
			}
			if before.behind(seen) {
				return errBehind
			}
			if err := before.checkProgram(); err != nil {
				return err
			}
			tx = Tx{Tx: sqlTx, head: before}
			err := body(&tx)
			if after := tx.head; err == nil && after != before {
				tx.Queue("UPDATE head SET position = ?, seq = ?, min_version = ? WHERE shard = ?", after.Position, after.Sequence, after.MinVersion, after.Shard)
			}
			return err
		})
		if s.isActiveAndOpen(at, before) && before.behind(seen) {
			return s.handleLoss(ctx, at, seen)
		}
		if errors.Is(err, sqldb.ErrUnavailable) {
			s.health.refused.Store(new(time.Now()))
		}
		if err == nil && tx.head != before {
			s.announce(&tx)
		}
		return err
	})
}

// announce tells those who follow the shard of a commit that moved its head.
func (s *Shard) announce(tx *Tx) {
	s.furthest.advance(tx.head)
	s.recent.add(tx)
	if len(tx.entries) > 0 || tx.changesTotals { // Nobody follows receipts or the journal.
		s.commits.Announce()
	}
}

func noQueries() []sqldb.Query { return nil }

package dbproxy

import (
	"context"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var masteryTable = register("mastery", bySequence, "one", "seq, term, master")

// Master says who may change the archives that are shared with a legacy database. Its numbers are stored.
type Master uint8

// The masters.
const (
	Unshared     Master = 0 // no adoption is under way
	LegacyMaster Master = 1
	WeAreMaster  Master = 2 // and changes are written back
)

// Mastery is a shard's own record of its master. Writes read it under the head
// lock, so no instance can act on an old one. Moves and backups carry it.
type Mastery struct {
	Term   idgen.Term
	Master Master
}

// ErrTermOver refuses whoever acts in a term that a later one has replaced.
var ErrTermOver = fault.New(fault.Unavailable, "TERM_OVER", "the adoption of the legacy database has moved on; try again")

// Mastery reads who the shard's master is.
func (s *Shard) Mastery(ctx context.Context) (m Mastery, err error) {
	_, err = s.view(ctx, func(db *sqldb.DB, head sqldb.Query) error { return db.Read(ctx, s.selectMastery(&m), head) })
	return m, err
}

// SetMastery waits for the write in progress and records m, unless a later term has begun.
func (s *Shard) SetMastery(ctx context.Context, m Mastery) error {
	var stored Mastery
	return s.transact(ctx, func() []sqldb.Query { return []sqldb.Query{s.selectMastery(&stored)} }, func(t *txn) error {
		if stored.Term > m.Term {
			return ErrTermOver
		}
		t.Upsert(masteryTable, s.number, 1, t.head.nextSequence(), m.Term, m.Master)
		return nil
	})
}

func (s *Shard) selectMastery(m *Mastery) sqldb.Query {
	*m = Mastery{}
	return sqldb.Select(sqldb.Into(&m.Term, &m.Master), "SELECT term, master FROM mastery WHERE shard = ?", s.number)
}

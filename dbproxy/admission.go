package dbproxy

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Admission is a shard's setting that says which writes to admit. Every write reads it under the head's lock, so that no
// instance can act on an old one. Moves and backups carry it. Package command gives the modes their meaning.
type Admission struct {
	Term idgen.Term // rises with each change
	Mode AdmissionMode
}

// AdmissionMode is a stored number. Zero is the usual mode.
type AdmissionMode uint8

// ErrTermOver refuses whoever acts in a term that a later one has replaced.
var ErrTermOver = fault.New(fault.Unavailable, "TERM_OVER", "the adoption of the legacy database has moved on; try again")

// Admission reads the shard's setting.
func (s *Shard) Admission(ctx context.Context) (a Admission, err error) {
	_, err = s.Read(ctx, func() []sqldb.Query { return []sqldb.Query{selectAdmission(s.number, &a)} })
	return a, err
}

// Admission reads the copy's setting.
func (c *Copy) Admission(ctx context.Context) (a Admission, err error) {
	err = c.db.Read(ctx, selectAdmission(c.shard, &a))
	return a, err
}

// Admission returns the setting with the latest term on any shard, and the errors of the shards that could not be read.
func (s *Store) Admission(ctx context.Context) (latest Admission, err error) {
	for _, shard := range s.Shards() {
		a, unreadable := shard.Admission(ctx)
		err = errors.Join(err, unreadable)
		if a.Term > latest.Term {
			latest = a
		}
	}
	return latest, err
}

// SetAdmission waits for the write in progress and records a, unless a later term has begun.
func (s *Shard) SetAdmission(ctx context.Context, a Admission) error {
	var stored Admission
	return s.Transact(ctx, func() []sqldb.Query { return []sqldb.Query{selectAdmission(s.number, &stored)} }, func(tx *Tx) error {
		if stored.Term > a.Term {
			return ErrTermOver
		}
		tx.Upsert(admissionTable, s.number, 1, tx.TakeSequence(), a.Term, a.Mode)
		return nil
	})
}

func selectAdmission(shard idgen.Shard, a *Admission) sqldb.Query {
	*a = Admission{}
	return sqldb.Select(sqldb.Into(&a.Term, &a.Mode), "SELECT term, master FROM mastery WHERE shard = ?", shard)
}

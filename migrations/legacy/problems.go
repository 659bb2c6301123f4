package legacy

import (
	"context"
	"database/sql"
	"maps"
	"strings"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

var problemsTable = sqldb.NewTable("legacy_problems", "aid", "waived, cause")

// Problem is an archive that cannot be carried from the master to the other side. The master
// cannot change until it is mended, or until the operator waives it, which accepts the difference.
type Problem struct {
	AID    idgen.AID
	Waived bool
	Cause  string
}

// scope is a list of aids or, with none, those above after and at most last.
type scope struct {
	aids        []idgen.AID
	after, last idgen.AID
}

func selectProblems(each func(Problem), where string, args ...any) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var p Problem
		err := rows.Scan(&p.AID, &p.Waived, &p.Cause)
		each(p)
		return err
	}, "SELECT aid, waived, cause FROM legacy_problems WHERE "+where, args...)
}

// Problems returns up to limit problems in order of aid, from the first or else after an aid.
func (a *Adopter) Problems(ctx context.Context, after *idgen.AID, limit int) (problems []Problem, err error) {
	if after == nil {
		after = new(firstAID)
	}
	err = a.control.DB().Read(ctx, selectProblems(func(p Problem) { problems = append(problems, p) }, "aid > ? ORDER BY aid LIMIT ?", *after, limit))
	return problems, err
}

func (a *Adopter) problemsIn(ctx context.Context, s scope) (map[idgen.AID]Problem, error) {
	problems := map[idgen.AID]Problem{}
	keep := func(p Problem) { problems[p.AID] = p }
	query := selectProblems(keep, "aid > ? AND aid <= ?", s.after, s.last)
	if s.aids != nil {
		query = selectProblems(keep, "aid IN ?", sqldb.List(s.aids))
	}
	return problems, a.control.DB().Read(ctx, query)
}

func (a *Adopter) countProblems(ctx context.Context) (open, waived int64, err error) {
	err = a.control.DB().Read(ctx, sqldb.Select(sqldb.Into(&open, &waived), "SELECT COUNT(*) - COALESCE(SUM(waived), 0), COALESCE(SUM(waived), 0) FROM legacy_problems"))
	return open, waived, err
}

// updateProblems replaces the listed problems with those found. A waiver ends when its cause changes.
func (a *Adopter) updateProblems(ctx context.Context, listed map[idgen.AID]Problem, found causes) error {
	if maps.EqualFunc(listed, found, sameCause) {
		return nil
	}
	return a.control.DB().Write(ctx, func(tx *sqldb.Tx) error {
		for aid := range listed {
			if found[aid] == "" {
				tx.Queue("DELETE FROM legacy_problems WHERE aid = ?", aid)
			}
		}
		for aid, cause := range found {
			if !sameCause(listed[aid], cause) {
				tx.Upsert(problemsTable, aid, false, storable(cause))
			}
		}
		return nil
	})
}

func sameCause(p Problem, cause string) bool { return p.Cause == string(storable(cause)) }

func storable(cause string) []byte {
	const most = 2000
	return []byte(strings.ToValidUTF8(cause[:min(len(cause), most)], "?"))
}

// Waive lets the master change despite the problems of these archives, or with all, despite those now listed.
func (a *Adopter) Waive(ctx context.Context, aids []idgen.AID, all bool) error {
	if all == (len(aids) > 0) || len(aids) > chunkSize {
		return fault.BadField("aids", "must name from 1 to %d archives, unless all is set", chunkSize)
	}
	return a.control.DB().Write(ctx, func(tx *sqldb.Tx) error {
		if all {
			tx.Queue("UPDATE legacy_problems SET waived = 1")
		}
		for _, aid := range aids {
			if matched, err := tx.Exec(ctx, "UPDATE legacy_problems SET waived = 1 WHERE aid = ?", aid); err != nil {
				return err
			} else if matched == 0 {
				return fault.New(fault.NotFound, "NO_SUCH_PROBLEM", "archive %d has no problem to waive", aid)
			}
		}
		return nil
	})
}

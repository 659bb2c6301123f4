package legacy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// The guard is one row in the legacy database, which a trigger on each mapped
// table reads under a shared lock. So closing it waits for the transactions in
// flight, stops all later ones at once, and lasts through a restart.
const (
	guardTable = "gaojian_guard"

	guardSchema  = "CREATE TABLE IF NOT EXISTS " + guardTable + " (one TINYINT PRIMARY KEY, closed BOOL NOT NULL, term BIGINT NOT NULL) ENGINE = InnoDB"
	guardRead    = "SELECT closed, term FROM " + guardTable + " WHERE one = 1"
	guardTrigger = `CREATE TRIGGER %s BEFORE %s ON %s FOR EACH ROW
BEGIN
  DECLARE stopped BOOL DEFAULT TRUE;
  IF @gaojian_writes_back IS NULL THEN
    SELECT closed INTO stopped FROM ` + guardTable + ` WHERE one = 1 LOCK IN SHARE MODE;
    IF stopped THEN
      SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'archives have been cut over to Gaojian; write through its API';
    END IF;
  END IF;
END`
)

type guard struct {
	closed bool
	term   idgen.Term
}

// guard reads the guard. One that is not installed is open.
func (s *source) guard(ctx context.Context) (g guard, err error) {
	var tables int
	err = mapping.Query(ctx, s, sqldb.Into(&tables), "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", guardTable)
	if err == nil && tables > 0 {
		err = mapping.Query(ctx, s, sqldb.Into(&g.closed, &g.term), guardRead)
	}
	return g, err
}

// missingTriggers returns the statements that make those which the mapped tables lack.
func (s *source) missingTriggers(ctx context.Context) (statements []string, err error) {
	for i, t := range s.Tables() {
		var installed []string
		err := mapping.Query(ctx, s, sqldb.Append(&installed),
			"SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = DATABASE() AND event_object_table = ?", t.Name)
		if err != nil {
			return nil, err
		}
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			name := guardTable + "_" + []string{"archive", "video"}[i] + "_" + strings.ToLower(event)
			if !slices.Contains(installed, name) { // A table that has been swapped out keeps the name taken.
				statements = append(statements, "DROP TRIGGER IF EXISTS "+name, fmt.Sprintf(guardTrigger, name, event, mapping.Quote(t.Name)))
			}
		}
	}
	return statements, nil
}

// installGuard adds what is missing of an open guard, having checked that the user can write back.
func (s *source) installGuard(ctx context.Context, term idgen.Term) error {
	triggers, err := s.missingTriggers(ctx)
	if err != nil {
		return err
	}
	var statements []string
	for _, t := range s.Tables() {
		table, key := mapping.Quote(t.Name), mapping.Quote(t.Key.Name)
		statements = append(statements, "UPDATE "+table+" SET "+key+" = 0 WHERE FALSE", "DELETE FROM "+table+" WHERE FALSE",
			"INSERT INTO "+table+" ("+key+") SELECT 0 FROM DUAL WHERE FALSE")
	}
	statements = append(statements, guardSchema, fmt.Sprintf("INSERT IGNORE INTO %s VALUES (1, FALSE, %d)", guardTable, term))
	for _, statement := range append(statements, triggers...) {
		switch err := mapping.Exec(ctx, s, statement); {
		case hasNumber(err, erLockTimeout):
			return errLongTransaction
		case errors.Is(err, sqldb.ErrUnavailable):
			return err
		case err != nil && !refusesValues(err):
			return refusal("GUARD_REFUSED", "stopping the old writers needs the privileges INSERT, UPDATE, DELETE, CREATE and TRIGGER, "+
				"and either SUPER or log_bin_trust_function_creators = ON: %v", err)
		}
	}
	return nil
}

var errLongTransaction = refusal("LONG_TRANSACTION", "a long transaction holds the legacy tables; try again once it has ended")

// setGuard stores g, unless a later term has begun.
func (s *source) setGuard(ctx context.Context, g guard) error {
	wasOpen := false
	if !g.closed {
		old, err := s.guard(ctx)
		if err != nil || old.term == 0 { // It need not be installed to be open.
			return err
		}
		wasOpen = !old.closed
	}
	result, err := s.ExecContext(ctx, "UPDATE "+guardTable+" SET closed = ?, term = ? WHERE one = 1 AND term <= ?", g.closed, g.term, g.term)
	if hasNumber(err, erLockTimeout) && wasOpen {
		return nil // Only its term is behind, and each further try would hold up the old writers behind a long transaction.
	} else if err != nil {
		return sqldb.Classify(err)
	}
	if matched, err := result.RowsAffected(); err != nil || matched > 0 {
		return err
	}
	return dbproxy.ErrTermOver
}

// pastGuard runs a transaction that the triggers let through, if the guard is still closed in this term.
func (s *source) pastGuard(ctx context.Context, term idgen.Term, body func(mapping.Session) error) error {
	return s.transact(ctx, func(tx mapping.Session) error {
		var g guard
		if err := mapping.Query(ctx, tx, sqldb.Into(&g.closed, &g.term), guardRead+" LOCK IN SHARE MODE"); err != nil {
			return err
		} else if g != (guard{closed: true, term: term}) {
			return dbproxy.ErrTermOver
		}
		if err := mapping.Exec(ctx, tx, "SET @gaojian_writes_back = TRUE"); err != nil {
			return err
		}
		return body(tx)
	})
}

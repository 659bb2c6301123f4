package main

import (
	"context"
	"database/sql"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
)

// statements are prepared once for each connection, which under load costs
// less than interpolating them. They are keyed by their text.
type statements map[string]*sql.Stmt

func prepareAll(ctx context.Context, db *sql.DB, queries ...string) statements {
	all := statements{}
	for _, query := range queries {
		all[query] = must(db.PrepareContext(ctx, query)) // They end with db.
	}
	return all
}

func (s statements) begin(ctx context.Context, db *sql.DB) (preparedTx, error) {
	tx, err := db.BeginTx(ctx, nil)
	return preparedTx{tx, s}, err
}

// preparedTx is a transaction that runs only prepared statements.
type preparedTx struct {
	*sql.Tx
	prepared statements
}

func (t preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return t.StmtContext(ctx, t.prepared[query]).ExecContext(ctx, args...) //nolint:sqlclosecheck // It ends with the transaction.
}

func (t preparedTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.StmtContext(ctx, t.prepared[query]).QueryRowContext(ctx, args...) //nolint:sqlclosecheck // It ends with the transaction.
}

// outboxTx has Watermill's INSERT use its prepared statement too.
type outboxTx struct {
	wsql.Tx
	prepared preparedTx
}

func (t outboxTx) ExecContext(ctx context.Context, query string, args ...any) (wsql.Result, error) {
	return t.prepared.ExecContext(ctx, query, args...)
}

package projections

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/schema"
)

// ClearChunk is how many documents one Clear should remove.
const ClearChunk = 5000

var checkpointsTable = sqldb.NewTable("checkpoints", "shard", "turn, refill, store, era, position, fingerprint, totals, fresh")

// SQLModel is what the models in an SQL database share: checkpoints that commit with their rows.
type SQLModel struct {
	DB      *sqldb.DB
	commits atomic.Pointer[chan struct{}]
}

// OpenSQLModel opens a model's database, making it if need be.
func OpenSQLModel(ctx context.Context, u sqldb.URL, name Name, options sqldb.Options) (*SQLModel, error) {
	options.Create, options.Derived = true, true
	db, err := sqldb.Open(ctx, u, options)
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx, schema.Part(name), 0); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	m := &SQLModel{DB: db}
	m.commits.Store(new(make(chan struct{})))
	return m, nil
}

// Close closes the database.
func (m *SQLModel) Close() error { return m.DB.Close() }

// Committed returns a channel that is closed when this instance next changes the model.
func (m *SQLModel) Committed() <-chan struct{} { return *m.commits.Load() }

// Checkpoint implements Model.
func (m *SQLModel) Checkpoint(ctx context.Context, shard idgen.Shard) (Checkpoint, error) {
	all := map[idgen.Shard]Checkpoint{shard: {Mark: events.Mark{Shard: shard}}}
	err := m.DB.Read(ctx, SelectCheckpoints(all))
	return all[shard], err
}

// SelectCheckpoints reads every stored checkpoint.
func SelectCheckpoints(into map[idgen.Shard]Checkpoint) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var c Checkpoint
		err := rows.Scan(&c.Shard, &c.Turn, &c.Refill, &c.Store, &c.Era, &c.Position, &c.Check, &c.Totals, &c.Fresh)
		into[c.Shard] = c
		return err
	}, "SELECT shard, turn, refill, store, era, position, fingerprint, totals, fresh FROM checkpoints")
}

// Commit stores a checkpoint together with what write does, unless its turn has been taken.
func (m *SQLModel) Commit(ctx context.Context, c Checkpoint, write func(*sqldb.Tx) error) error {
	err := m.DB.Write(ctx, func(tx *sqldb.Tx) error {
		if c.Turn == 1 {
			tx.Insert(checkpointsTable, c.Shard, 0, 0, "", 0, 0, 0, 0, 0)
		}
		matched, err := tx.Exec(ctx,
			"UPDATE checkpoints SET turn = ?, refill = ?, store = ?, era = ?, position = ?, fingerprint = ?, totals = ?, fresh = ? WHERE shard = ? AND turn = ?",
			c.Turn, c.Refill, c.Store, c.Era, c.Position, c.Check, c.Totals, c.Fresh, c.Shard, c.Turn-1)
		switch {
		case errors.Is(err, sqldb.ErrDuplicate), err == nil && matched == 0:
			return ErrOvertaken
		case err != nil:
			return err
		}
		return write(tx)
	})
	if err == nil {
		close(*m.commits.Swap(new(make(chan struct{}))))
	}
	return err
}

package projections

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
)

const sweepChunk = 2000

var checkpointsTable = sqldb.NewTable("checkpoints", "build, shard", "turn, filled, copied, mending, store, era, position, fingerprint, totals, fresh")

// SQLModel is what the models in an SQL database share: their builds, and checkpoints that commit with their rows.
type SQLModel struct {
	database
	documents *sqldb.Table // has the columns build, shard and aid
	served    atomic.Int32 // the Build that was served at the last read; each read checks that it still is
	commits   wake.Signal
}

// OpenSQLModel opens a model's database, making it if need be. A server that is
// merely down does not stop it: the model's calls fail until one of Builds finds it back.
func OpenSQLModel(ctx context.Context, u sqldb.URL, schema sqldb.Schema, documents *sqldb.Table, options sqldb.Options) (*SQLModel, error) {
	options.Create, options.Derived = true, true
	m := &SQLModel{database: database{url: u, schema: schema, options: options}, documents: documents}
	if err := m.start(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

// Committed returns a channel that is closed when this instance next changes the model.
func (m *SQLModel) Committed() <-chan struct{} { return m.commits.Next() }

func (m *SQLModel) change(ctx context.Context, write func(*sqldb.Tx) error) error {
	err := m.Write(ctx, write)
	if err == nil {
		m.commits.Announce()
	}
	return err
}

// Builds implements Model.
func (m *SQLModel) Builds(ctx context.Context) (b Builds, err error) {
	err = m.heal(ctx, sqldb.Select(sqldb.Into(&b.Served, &b.Current, &b.Next), "SELECT served_build, current_build, next_build FROM builds"))
	return b, err
}

// Arrange implements Model.
func (m *SQLModel) Arrange(ctx context.Context, from, to Builds) error {
	return m.change(ctx, func(tx *sqldb.Tx) error {
		return overtakenUnless(tx.Exec(ctx,
			"UPDATE builds SET served_build = ?, current_build = ?, next_build = ? WHERE one = 1 AND served_build = ? AND current_build = ? AND next_build = ?",
			to.Served, to.Current, to.Next, from.Served, from.Current, from.Next))
	})
}

func overtakenUnless(matched int64, err error) error {
	if errors.Is(err, sqldb.ErrDuplicate) || err == nil && matched == 0 {
		return ErrOvertaken
	}
	return err
}

// ReadServed runs queries on the served build, and again if that changed meanwhile. If none is served, it fails with ErrFilling.
func (m *SQLModel) ReadServed(ctx context.Context, queries func(Build) []sqldb.Query) error {
	for guess := Build(m.served.Load()); ; {
		var served Build
		if err := m.Read(ctx, append(queries(guess), sqldb.Select(sqldb.Into(&served), "SELECT served_build FROM builds"))...); err != nil {
			return err
		}
		switch served {
		case 0:
			return ErrFilling
		case guess:
			return nil
		}
		guess = served
		m.served.Store(int32(served))
	}
}

// Checkpoints implements Model.
func (m *SQLModel) Checkpoints(ctx context.Context, build Build) (all Checkpoints, err error) {
	err = m.Read(ctx, selectCheckpoints(build, &all))
	return all, err
}

// ServedCheckpoints returns the checkpoints of the served build, or fails with ErrFilling.
func (m *SQLModel) ServedCheckpoints(ctx context.Context) (all Checkpoints, err error) {
	err = m.ReadServed(ctx, func(build Build) []sqldb.Query { return []sqldb.Query{selectCheckpoints(build, &all)} })
	return all, err
}

func selectCheckpoints(build Build, into *Checkpoints) sqldb.Query {
	*into = Checkpoints{}
	return sqldb.Select(func(rows *sql.Rows) error {
		c := Checkpoint{Build: build}
		err := rows.Scan(&c.Shard, &c.Turn, &c.Filled, &c.Copied, &c.Mending, &c.Store, &c.Era, &c.Position, &c.Check, &c.Sequence, &c.Fresh)
		(*into)[c.Shard] = c
		return err
	}, "SELECT shard, turn, filled, copied, mending, store, era, position, fingerprint, totals, fresh FROM checkpoints WHERE build = ?", build)
}

// Commit stores a batch's checkpoint together with the rows that write queues, on the terms of Model.Apply.
func (m *SQLModel) Commit(ctx context.Context, batch Batch, write func(*sqldb.Tx)) error {
	return m.change(ctx, func(tx *sqldb.Tx) error {
		if slices.ContainsFunc(batch.Items, Item.Gone) {
			tx.Erases()
		}
		c := batch.Checkpoint
		if c.Turn == 1 {
			tx.Insert(checkpointsTable, c.Build, c.Shard, 0, 0, 0, false, "", 0, 0, 0, 0, 0)
		}
		err := overtakenUnless(tx.Exec(ctx,
			"UPDATE checkpoints SET turn = ?, filled = ?, copied = ?, mending = ?, store = ?, era = ?, position = ?, fingerprint = ?, totals = ?, fresh = ?"+
				" WHERE build = ? AND shard = ? AND turn = ? AND EXISTS (SELECT 1 FROM builds WHERE one = 1 AND ? IN (current_build, next_build))",
			c.Turn, c.Filled, c.Copied, c.Mending, c.Store, c.Era, c.Position, c.Check, c.Sequence, c.Fresh, c.Build, c.Shard, c.Turn-1, c.Build))
		if err == nil {
			write(tx)
		}
		return err
	})
}

// Erase deletes documents. It names one at a time, since for a list of aids SQLite may read the whole build.
func (m *SQLModel) Erase(tx *sqldb.Tx, build Build, shard idgen.Shard, aids []idgen.AID) {
	statement := "DELETE FROM " + m.documents.Name + " WHERE build = ? AND shard = ? AND aid = ?"
	for _, aid := range aids {
		tx.Queue(statement, build, shard, aid)
	}
}

// Sweep implements Model. A build's checkpoint is deleted last, since it is how Sweep finds the rows.
func (m *SQLModel) Sweep(ctx context.Context) (more bool, err error) {
	var (
		build Build
		shard idgen.Shard
		aids  []idgen.AID
	)
	err = m.Read(ctx, sqldb.Select(sqldb.Into(&build, &shard),
		"SELECT build, shard FROM checkpoints, builds WHERE build NOT IN (served_build, current_build, next_build) LIMIT 1"))
	if err != nil || build == 0 {
		return false, err
	}

	if err := m.Read(ctx, sqldb.Select(sqldb.Append(&aids), "SELECT aid FROM "+m.documents.Name+" WHERE build = ? AND shard = ? LIMIT ?", build, shard, sweepChunk)); err != nil {
		return false, err
	}
	return true, m.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Erases()
		m.Erase(tx, build, shard, aids)
		if len(aids) < sweepChunk {
			tx.Queue("DELETE FROM checkpoints WHERE build = ? AND shard = ?", build, shard)
		}
		return nil
	})
}

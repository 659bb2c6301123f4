package server

import (
	"cmp"
	"context"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// sqlBacked is a part of the server that has an SQL database.
type sqlBacked interface {
	CheckDatabase(check func(*sqldb.DB) error) error
}

// checkDatabases returns the first failure of a check on the SQL databases that the instance has open.
func (a *Instance) checkDatabases(check func(*sqldb.DB) error) error {
	parts := []sqlBacked{a.Store.Control(), a.Public}
	for _, shard := range a.Store.Shards() {
		parts = append(parts, shard)
	}
	if embedded, ok := a.List.(sqlBacked); ok {
		parts = append(parts, embedded)
	}
	for _, part := range parts {
		if err := part.CheckDatabase(check); err != nil {
			return err
		}
	}
	return nil
}

func (a *Instance) checkDisks(ctx context.Context) error {
	return cmp.Or(sqldb.CheckDirectory(a.Config.DataDir), a.checkDatabases(func(db *sqldb.DB) error { return db.CheckDisk(ctx) }))
}

func (a *Instance) checkScrubs(context.Context) error {
	return a.checkDatabases((*sqldb.DB).CheckScrub)
}

package server

import (
	"cmp"
	"context"
	"strings"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations"
	"github.com/gaojian/gaojian/migrations/inspect"
	"github.com/gaojian/gaojian/migrations/legacy"
)

func (a *Instance) openJobs(context.Context) error {
	a.Jobs = job.NewBoard(a.Store.Control(), a.Leases, a.Log)
	a.addService(api.Jobs(a.Jobs))
	a.Alarms.Add("jobs", a.Jobs.Stopped)
	directory, err := a.directoryID()
	a.addTask("jobs", func(ctx context.Context) error {
		// Only this instance can rebuild a model in its data directory.
		return a.Jobs.RunOnly(ctx, func(kind job.Kind) bool { return a.has(Scheduler) || strings.HasSuffix(string(kind), directory) })
	})
	return err
}

// openUpkeep adds what DBAs use: moves, backups, queries and the adoption of a legacy database.
func (a *Instance) openUpkeep(ctx context.Context) error {
	mover := migrations.NewMover(a.Store, a.Leases, a.Jobs, a.Log)
	a.addService(api.Shards(mover, a.Store.Control().URL()))
	a.addTask("attendance", mover.Attend)
	purger := migrations.NewSparePurger(a.Store, a.Jobs, a.Log)
	a.addTaskFor(Scheduler, "spares", purger.Run)
	a.Alarms.Add("spares", purger.Check)
	a.Alarms.Add("scrub", a.checkScrubs)
	a.Alarms.Add("disk", a.checkDisks)
	a.addService(api.Backups(a.Store, a.Config.DataDir))
	a.addService(api.Inspection(inspect.Inspector{Store: a.Store}))

	adopter, err := legacy.Open(ctx, a.Store, a.Commands, a.Jobs, a.Log)
	if err != nil {
		return err
	}
	a.addService(api.Legacy(adopter))
	a.addTask("id plan", func(ctx context.Context) error { return adopter.FollowIDPlan(ctx, a.Metrics) })
	a.addSalvage(adopter.Witness())
	return nil
}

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

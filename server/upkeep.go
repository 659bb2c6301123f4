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

func (in *Instance) openJobs(context.Context) error {
	in.Jobs = job.NewBoard(in.Store.Control(), in.Leases, in.Log)
	in.addService(api.Jobs(in.Jobs))
	in.Alarms.Add("jobs", in.Jobs.Stopped)
	directory, err := in.directoryID()
	in.addTask("jobs", func(ctx context.Context) error {
		// Only this instance can rebuild a model in its data directory.
		return in.Jobs.RunOnly(ctx, func(kind job.Kind) bool { return in.has(Scheduler) || strings.HasSuffix(string(kind), directory) })
	})
	return err
}

// openUpkeep adds what DBAs use: moves, backups, queries and the adoption of a legacy database.
func (in *Instance) openUpkeep(ctx context.Context) error {
	mover := migrations.NewMover(in.Store, in.Leases, in.Jobs, in.Log)
	in.addService(api.Shards(mover, in.Store.Control().URL()))
	in.addTask("attendance", mover.Attend)
	purger := migrations.NewSparePurger(in.Store, in.Jobs, in.Log)
	in.addTaskFor(Scheduler, "spares", purger.Run)
	in.Alarms.Add("spares", purger.Check)
	in.Alarms.Add("scrub", in.checkScrubs)
	in.Alarms.Add("disk", in.checkDisks)
	in.addService(api.Backups(in.Store, in.Config.DataDir))
	in.addService(api.Inspection(inspect.Inspector{Store: in.Store}))

	adopter, err := legacy.Open(ctx, in.Store, in.Commands, in.Jobs, in.Log)
	if err != nil {
		return err
	}
	in.addService(api.Legacy(adopter))
	in.addTask("id plan", func(ctx context.Context) error { return adopter.FollowIDPlan(ctx, in.Metrics) })
	in.addSalvage(adopter.Witness())
	return nil
}

// sqlBacked is a part of the server that has an SQL database.
type sqlBacked interface {
	CheckDatabase(check func(*sqldb.DB) error) error
}

// checkDatabases returns the first failure of a check on the SQL databases that the instance has open.
func (in *Instance) checkDatabases(check func(*sqldb.DB) error) error {
	parts := []sqlBacked{in.Store.Control(), in.Public}
	for _, shard := range in.Store.Shards() {
		parts = append(parts, shard)
	}
	if embedded, ok := in.List.(sqlBacked); ok {
		parts = append(parts, embedded)
	}
	for _, part := range parts {
		if err := part.CheckDatabase(check); err != nil {
			return err
		}
	}
	return nil
}

func (in *Instance) checkDisks(ctx context.Context) error {
	return cmp.Or(sqldb.CheckDirectory(in.Config.DataDir), in.checkDatabases(func(db *sqldb.DB) error { return db.CheckDisk(ctx) }))
}

func (in *Instance) checkScrubs(context.Context) error {
	return in.checkDatabases((*sqldb.DB).CheckScrub)
}

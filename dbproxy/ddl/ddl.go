// Package ddl holds the schemas of the shards and of the control database. Each read model keeps its own.
package ddl

import (
	"embed"

	"github.com/gaojian/gaojian/internal/sqldb"
)

//go:embed */*/*.sql
var files embed.FS

// The schemas of the system of record.
var (
	Control = sqldb.Schema{Part: "control", Steps: sqldb.StepsIn(files, "control")}
	Shard   = sqldb.Schema{Part: "shard", Sharded: true, Steps: shardSteps}
)

func shardSteps(engine sqldb.Engine) sqldb.Steps {
	steps := sqldb.StepsIn(files, "shard")(engine)
	steps[ownersVersion-1].Backfill = fillOwners
	return steps
}

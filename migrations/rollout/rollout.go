// Package rollout takes every database of a store to this program's schema,
// while an older program serves from them. Only a breaking step needs that stopped.
//
// It keeps no state of its own: each database records its version, so running it
// again resumes. One shard goes first, and none follows a database that failed or
// that differs from what its version says.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections/public"
)

// Rollout is a store and the schema to take it to.
type Rollout struct {
	Control *control.Control
	// Public is the C side's database. It need not exist.
	Public sqldb.URL
	// Logins replace the shard map's user on their servers, since that one needs no right to alter.
	Logins []sqldb.URL
	Canary idgen.Shard
	// Schemas replace this program's schemas of the same parts. Tests use them to play a later release.
	Schemas []sqldb.Schema
}

// schemaOf returns the schema of a part. One that this program does not know has no steps.
func (r Rollout) schemaOf(part sqldb.Part) sqldb.Schema {
	for _, schema := range slices.Concat(r.Schemas, []sqldb.Schema{ddl.Shard, ddl.Control, public.Schema}) {
		if schema.Part == part {
			return schema
		}
	}
	return sqldb.Schema{Part: part, Steps: func(sqldb.Engine) sqldb.Steps { return nil }}
}

// Status is how one database stands.
type Status struct {
	Name  string       `json:"name"`
	Place string       `json:"place"`
	Parts []PartStatus `json:"parts"`
	// Drift is the changes that would make the tables what their versions say.
	Drift []string `json:"drift"`
	// Problem is why the database could not be read.
	Problem string `json:"problem,omitempty"`
}

// PartStatus is how one part of a database stands.
type PartStatus struct {
	Part    sqldb.Part `json:"part"`
	Version int        `json:"version"`
	Wanted  int        `json:"wanted"`
	Pending []string   `json:"pending"` // statements
}

// Behind reports whether the database lacks a step.
func (s Status) Behind() bool {
	return slices.ContainsFunc(s.Parts, func(p PartStatus) bool { return p.Version < p.Wanted })
}

// target is a shard, or a database of other parts.
type target struct {
	name    string
	url     sqldb.URL
	isShard bool
	shard   idgen.Shard
}

// targets returns the canary, the other shards, and then the rest.
func (r Rollout) targets(ctx context.Context) (targets []target, err error) {
	shards := r.Control.Shards()
	if int(r.Canary) < 0 || int(r.Canary) >= shards {
		return nil, fault.BadField("canary", "must be from 0 to %d", shards-1)
	}
	for i := range shards {
		place, err := r.Control.Placement(ctx, idgen.Shard((int(r.Canary)+i)%shards))
		if err != nil {
			return nil, err
		}
		targets = append(targets, target{name: fmt.Sprint("shard ", place.Shard), url: place.URL.AsUserOf(r.Logins...), isShard: true, shard: place.Shard})
	}
	targets = append(targets, target{name: "control", url: r.Control.URL()})

	db, err := sqldb.Open(ctx, r.Public, sqldb.Options{})
	if errors.Is(err, sqldb.ErrMissing) {
		return targets, nil // The first server to want it makes it, with the newest schema.
	} else if err == nil {
		_ = db.Close()
	}
	return append(targets, target{name: "public", url: r.Public}), nil
}

// Status reads every database, in the order in which Apply takes them, and changes nothing.
func (r Rollout) Status(ctx context.Context) ([]Status, error) {
	targets, err := r.targets(ctx)
	statuses := make([]Status, len(targets))
	for i, t := range targets {
		var unreadable error
		if statuses[i], unreadable = r.visit(ctx, t, nil); unreadable != nil {
			statuses[i].Problem = unreadable.Error()
		}
	}
	return statuses, err
}

// Options shape one run of Apply.
type Options struct {
	CanaryOnly  bool
	IgnoreDrift bool
	// Done is told of each database, with whether it was changed.
	Done func(status Status, changed bool)
}

// Apply upgrades one database after another.
func (r Rollout) Apply(ctx context.Context, options Options) error {
	targets, err := r.targets(ctx)
	if err != nil {
		return err
	}
	if options.CanaryOnly {
		targets = targets[:1]
	}
	for _, t := range targets {
		changed := false
		status, err := r.visit(ctx, t, func(db *sqldb.DB, part PartStatus) error {
			changed = true
			return r.upgrade(ctx, db, t, part)
		})
		if err != nil {
			return fmt.Errorf("%s: %w; nothing after it was changed, and running this again resumes", t.name, err)
		}
		options.Done(status, changed)
		if len(status.Drift) > 0 && !options.IgnoreDrift {
			return fault.New(fault.Precondition, "SCHEMA_DRIFT",
				"the tables of %s are not as their version says, so nothing after it was changed; mend them, or give --ignore-drift", t.name)
		}
	}
	return nil
}

// MySQL refuses such a statement if it would have to block writes, where otherwise it would just do so.
var (
	altersTable = regexp.MustCompile(`(?i)^(ALTER\s+TABLE|CREATE\s+(UNIQUE\s+)?INDEX)\b`)
	online      = regexp.MustCompile(`(?i)\b(ALGORITHM\s*=\s*INSTANT|LOCK\s*=\s*NONE)\b`)
)

func (r Rollout) upgrade(ctx context.Context, db *sqldb.DB, t target, part PartStatus) error {
	engine := db.URL().Engine()
	for _, statement := range part.Pending {
		if engine == sqldb.MySQL && altersTable.MatchString(statement) && !online.MatchString(statement) {
			return fault.New(fault.Precondition, "BLOCKING_STEP", "%q could block writes, as it has neither ALGORITHM=INSTANT nor LOCK=NONE", statement)
		}
	}
	schema := r.schemaOf(part.Part)
	if part.Version < schema.Steps(engine).Oldest() {
		if err := r.Control.AwaitNoInstances(ctx); err != nil {
			return err
		}
	}
	return db.Upgrade(ctx, schema, int(t.shard))
}

// visit reads a target's status, after calling upgrade, if there is one, for each part that is behind.
func (r Rollout) visit(ctx context.Context, t target, upgrade func(*sqldb.DB, PartStatus) error) (Status, error) {
	status := Status{Name: t.name, Place: t.url.String(), Parts: []PartStatus{}, Drift: []string{}}
	db, err := sqldb.Open(ctx, t.url, sqldb.Options{Readers: 1, Writers: 1})
	if err != nil {
		return status, err
	}
	defer db.Close()

	parts := []sqldb.Part{ddl.Shard.Part}
	if !t.isShard {
		parts = nil
		err := db.Read(ctx, sqldb.Select(sqldb.Append(&parts), "SELECT part FROM schema_versions WHERE part <> ? ORDER BY part", ddl.Shard.Part))
		if err != nil {
			return status, err
		}
	}
	for _, name := range parts {
		steps := r.schemaOf(name).Steps(t.url.Engine())
		part := PartStatus{Part: name, Wanted: len(steps), Pending: []string{}}
		if part.Version, err = db.SchemaVersion(ctx, name, int(t.shard)); err != nil {
			return status, err
		} else if part.Version == 0 {
			return status, fmt.Errorf("%s does not hold the shard; restore it from a backup", t.url)
		}
		part.Pending = append(part.Pending, steps[min(part.Version, len(steps)):].Statements()...)
		if upgrade != nil && part.Version < part.Wanted {
			if err := upgrade(db, part); err != nil {
				return status, err
			}
			part.Version, part.Pending = part.Wanted, []string{}
		}
		status.Parts = append(status.Parts, part)
	}
	drift, err := r.drift(ctx, db)
	status.Drift = append(status.Drift, drift...)
	return status, err
}

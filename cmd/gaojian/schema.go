package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/rollout"
	"github.com/gaojian/gaojian/server"
)

type schemaCmd struct {
	Status  schemaStatusCmd `cmd:"" help:"Show each database's version and drift. Exits 1 unless all is in order."`
	Plan    schemaPlanCmd   `cmd:"" help:"Print the statements that apply would run, in order."`
	Apply   schemaApplyCmd  `cmd:"" help:"Upgrade one shard, check it, and then upgrade the rest."`
	Vschema vschemaCmd      `cmd:"" help:"Print the VSchema of a Vitess keyspace that holds the shards."`
}

// direct is the flags of a command that opens the databases itself.
type direct struct {
	Store        sqldb.URL   `placeholder:"URL" help:"The control database. By default, SQLite in the data directory."`
	ShardServers []sqldb.URL `name:"shard-server" placeholder:"URL" help:"A server that holds shards, with its user and password. May repeat."`
}

func (d direct) store() server.StoreConfig {
	return server.StoreConfig{Store: d.Store, ShardServers: d.ShardServers}
}

func (d direct) control(e *env) (control.Config, error) {
	dataDir, err := filepath.Abs(e.dataDir)
	return d.store().Control(dataDir), err
}

// schemaFlags go to the databases, since the running server is the old program, which does not know the new steps.
type schemaFlags struct {
	direct      `embed:""`
	PublicStore sqldb.URL   `placeholder:"URL" help:"The C side's database. By default, the one beside the control database."`
	Canary      idgen.Shard `placeholder:"N" help:"The shard that goes first; 0 by default."`
	output      `embed:""`
}

// ProvideRollout is called by Kong, for a Run method that takes a rollout.
func (f schemaFlags) ProvideRollout(e *env) (*rollout.Rollout, error) {
	config, err := f.control(e)
	if err != nil {
		return nil, err
	}
	ctl, err := control.Existing(e, config)
	if err != nil {
		return nil, err
	}
	e.opened = append(e.opened, ctl)
	return &rollout.Rollout{
		Control: ctl, Public: cmp.Or(f.PublicStore, config.URL.Sibling("public")),
		Logins: append(config.Servers, config.URL), Canary: f.Canary,
	}, nil
}

func unreadable(status rollout.Status) bool { return status.Problem != "" }

func printTrouble(p *printer, statuses ...rollout.Status) {
	for _, status := range statuses {
		if unreadable(status) {
			p.line("-- %s cannot be read: %s", status.Name, status.Problem)
		}
		for _, change := range status.Drift {
			p.line("-- %s has drifted; to mend it: %s", status.Name, change)
		}
	}
}

type schemaStatusCmd struct{ schemaFlags }

func (c *schemaStatusCmd) Run(e *env, r *rollout.Rollout) error {
	statuses, err := r.Status(e)
	if err != nil {
		return err
	}
	outOfOrder := func(status rollout.Status) bool {
		return unreadable(status) || status.Behind() || len(status.Drift) > 0
	}
	return c.reportHealth(e, statuses, !slices.ContainsFunc(statuses, outOfOrder), func(p *printer) {
		p.row("DATABASE", "PART", "VERSION", "STATE", "PLACE")
		for _, status := range statuses {
			if unreadable(status) {
				p.row(status.Name, "", "", "unreadable", status.Place)
				continue
			}
			for _, part := range status.Parts {
				state := "current"
				switch {
				case part.Version < part.Wanted:
					state = fmt.Sprint("needs ", part.Wanted)
				case part.Version > part.Wanted:
					state = "newer than this program"
				case len(status.Drift) > 0:
					state = "drifted"
				}
				p.row(status.Name, part.Part, part.Version, state, status.Place)
			}
		}
		printTrouble(p, statuses...)
	})
}

type schemaPlanCmd struct{ schemaFlags }

func (c *schemaPlanCmd) Run(e *env, r *rollout.Rollout) error {
	statuses, err := r.Status(e)
	if err != nil {
		return err
	}
	return c.reportHealth(e, statuses, !slices.ContainsFunc(statuses, unreadable), func(p *printer) {
		var plan []string
		for _, status := range statuses {
			for _, part := range status.Parts {
				if part.Version < part.Wanted {
					plan = append(plan, fmt.Sprintf("-- %s at %s: %s from version %d to %d\n%s;\n",
						status.Name, status.Place, part.Part, part.Version, part.Wanted, strings.Join(part.Pending, ";\n")))
				}
			}
		}
		p.verbatim(cmp.Or(strings.Join(plan, "\n"), "-- There is nothing to apply.\n"))
		printTrouble(p, statuses...)
	})
}

type schemaApplyCmd struct {
	schemaFlags `embed:""`
	CanaryOnly  bool `help:"Stop after the first shard."`
	IgnoreDrift bool `help:"Go on past a database whose tables are not as their version says."`
}

func (c *schemaApplyCmd) Run(e *env, r *rollout.Rollout) error {
	var printing error
	err := r.Apply(e, rollout.Options{CanaryOnly: c.CanaryOnly, IgnoreDrift: c.IgnoreDrift, Done: func(status rollout.Status, changed bool) {
		printing = cmp.Or(printing, c.report(e, status, func(p *printer) {
			p.line("%s: %s", status.Name, either(changed, "upgraded", "nothing to apply"))
			printTrouble(p, status)
		}))
	}})
	return cmp.Or(err, printing)
}

type vschemaCmd struct{}

func (vschemaCmd) Run(e *env) error {
	_, err := e.stdout.Write(ddl.VSchema())
	return err
}

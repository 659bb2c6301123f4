package main

import (
	"cmp"
	"fmt"
	"path/filepath"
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

func (d direct) control(e *env) (control.Config, error) {
	dataDir, err := filepath.Abs(e.dataDir)
	return server.StoreConfig{Store: d.Store, ShardServers: d.ShardServers}.Control(dataDir), err
}

// schemaFlags go to the databases, since the running server is the old program, which does not know the new steps.
type schemaFlags struct {
	direct      `embed:""`
	PublicStore sqldb.URL   `placeholder:"URL" help:"The C side's database. By default, the one beside the control database."`
	Canary      idgen.Shard `placeholder:"N" help:"The shard that goes first; 0 by default."`
	output      `embed:""`
}

func (f schemaFlags) with(e *env, use func(rollout.Rollout) error) error {
	config, err := f.control(e)
	if err != nil {
		return err
	}
	ctl, err := control.Existing(e, config)
	if err != nil {
		return err
	}
	defer ctl.Close()
	return use(rollout.Rollout{
		Control: ctl, Public: cmp.Or(f.PublicStore, config.URL.Sibling("public")),
		Logins: append(config.Servers, config.URL), Canary: f.Canary,
	})
}

// report prints every database's status, and fails if any is not good enough.
func (f schemaFlags) report(e *env, show func([]rollout.Status) error, bad func(rollout.Status) bool) error {
	return f.with(e, func(r rollout.Rollout) error {
		statuses, err := r.Status(e)
		if err != nil {
			return err
		}
		if f.JSON {
			err = e.printJSON(statuses)
		} else {
			err = show(statuses)
		}
		for _, status := range statuses {
			if !f.JSON {
				e.printTrouble(status)
			}
			if status.Problem != "" || bad(status) {
				err = cmp.Or(err, errReported)
			}
		}
		return err
	})
}

func (e *env) printTrouble(status rollout.Status) {
	if status.Problem != "" {
		e.printf("-- %s cannot be read: %s\n", status.Name, printable(status.Problem))
	}
	for _, change := range status.Drift {
		e.printf("-- %s has drifted; to mend it: %s\n", status.Name, printable(change))
	}
}

type schemaStatusCmd struct {
	schemaFlags `embed:""`
}

func (c *schemaStatusCmd) Run(e *env) error {
	return c.report(e, func(statuses []rollout.Status) error {
		t := e.table("DATABASE", "PART", "VERSION", "STATE", "PLACE")
		for _, status := range statuses {
			if status.Problem != "" {
				t.row(status.Name, "", "", "unreadable", status.Place)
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
				t.row(status.Name, part.Part, part.Version, state, status.Place)
			}
		}
		return t.Flush()
	}, func(status rollout.Status) bool { return status.Behind() || len(status.Drift) > 0 })
}

type schemaPlanCmd struct {
	schemaFlags `embed:""`
}

func (c *schemaPlanCmd) Run(e *env) error {
	return c.report(e, func(statuses []rollout.Status) error {
		var plan []string
		for _, status := range statuses {
			for _, part := range status.Parts {
				if part.Version < part.Wanted {
					plan = append(plan, fmt.Sprintf("-- %s at %s: %s from version %d to %d\n%s;\n",
						status.Name, status.Place, part.Part, part.Version, part.Wanted, strings.Join(part.Pending, ";\n")))
				}
			}
		}
		e.printf("%s", cmp.Or(strings.Join(plan, "\n"), "-- There is nothing to apply.\n"))
		return nil
	}, func(rollout.Status) bool { return false })
}

type schemaApplyCmd struct {
	schemaFlags `embed:""`
	CanaryOnly  bool `help:"Stop after the first shard."`
	IgnoreDrift bool `help:"Go on past a database whose tables are not as their version says."`
}

func (c *schemaApplyCmd) Run(e *env) error {
	return c.with(e, func(r rollout.Rollout) error {
		var printing error
		err := r.Apply(e, rollout.Options{CanaryOnly: c.CanaryOnly, IgnoreDrift: c.IgnoreDrift, Done: func(status rollout.Status, changed bool) {
			switch {
			case c.JSON:
				printing = cmp.Or(printing, e.printJSON(status))
				return
			case changed:
				e.printf("%s: upgraded\n", status.Name)
			default:
				e.printf("%s: nothing to apply\n", status.Name)
			}
			e.printTrouble(status)
		}})
		return cmp.Or(err, printing)
	})
}

type vschemaCmd struct{}

func (vschemaCmd) Run(e *env) error {
	_, err := e.stdout.Write(ddl.VSchema())
	return err
}

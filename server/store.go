package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// StoreConfig locates the system of record.
type StoreConfig struct {
	Store        sqldb.URL   `placeholder:"URL" help:"The control database, such as mysql://user:password@host:3306/gaojian. By default, SQLite in the data directory."`
	ShardServers []sqldb.URL `name:"shard-server" placeholder:"URL" help:"A server that holds shards, with its password. A new store spreads its shards over these. May repeat."`
	Shards       int         `help:"The number of logical shards of a new store; 8 by default."`
}

// Control returns the settings of the control database, which by default is in the data directory.
func (c StoreConfig) Control(dataDir string) control.Config {
	if c.Store.IsZero() {
		c.Store = sqldb.FileURL(filepath.Join(dataDir, "gaojian.db"))
	}
	return control.Config{URL: c.Store, Shards: c.Shards, Servers: c.ShardServers, PasswordFile: filepath.Join(dataDir, "passwords.json")}
}

func (in *Instance) openStore(ctx context.Context) error {
	ctl, err := in.openControl(ctx)
	if errors.Is(err, sqldb.ErrUnavailable) {
		return fmt.Errorf("an instance cannot start without the control database, which holds the shard map: %w", err)
	} else if err != nil {
		return err
	}
	in.onClose(ctl.Close)
	if in.Store, err = dbproxy.Open(ctx, ctl, in.Log, in.Metrics); err != nil {
		return err
	}
	in.onClose(in.Store.Close)

	// No two live instances share a host and a port, and a restarted one gets its leases back at once.
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	in.Leases = ctl.Leases(host+"/"+in.Address.HTTP, in.Log)
	in.addTask("leases", in.Leases.Run)
	return nil
}

// readiness returns what /readyz probes: the parts that have added a check, and each shard that the store has now.
func (in *Instance) readiness() []api.Check {
	checks := slices.Clone(in.checks)
	if in.Store == nil {
		return checks
	}
	for _, shard := range in.Store.Shards() {
		checks = append(checks, api.Check{Name: fmt.Sprintf("shard %d", shard.Number()), Probe: func(ctx context.Context) error {
			if _, err := shard.Head(ctx); err != nil {
				return err
			}
			return shard.CheckDatabase(func(db *sqldb.DB) error { return db.CheckDisk(ctx) })
		}})
	}
	return checks
}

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

func (a *Instance) openStore(ctx context.Context) error {
	ctl, err := a.openControl(ctx)
	if errors.Is(err, sqldb.ErrUnavailable) {
		return fmt.Errorf("an instance cannot start without the control database, which holds the shard map: %w", err)
	} else if err != nil {
		return err
	}
	a.onClose(ctl.Close)
	if a.Store, err = dbproxy.Open(ctx, ctl, a.Log, a.Metrics); err != nil {
		return err
	}
	a.onClose(a.Store.Close)

	// No two live instances share a host and a port, and a restarted one gets its leases back at once.
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	a.Leases = ctl.Leases(host+"/"+a.Address.HTTP, a.Log)
	a.addTask("leases", a.Leases.Run)
	return nil
}

// readiness returns what /readyz probes: the parts that have added a check, and each shard that the store has now.
func (a *Instance) readiness() []api.Check {
	checks := slices.Clone(a.checks)
	if a.Store == nil {
		return checks
	}
	for _, shard := range a.Store.Shards() {
		checks = append(checks, api.Check{Name: fmt.Sprintf("shard %d", shard.Number()), Probe: func(ctx context.Context) error {
			if _, err := shard.Head(ctx); err != nil {
				return err
			}
			return shard.CheckDatabase(func(db *sqldb.DB) error { return db.CheckDisk(ctx) })
		}})
	}
	return checks
}

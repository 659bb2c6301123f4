// Package control is the small database that all instances share: the shard
// map, the id blocks, the leases, the jobs and the switches.
//
// It holds no passwords. Every time in it is the database's own, so an instance
// with a wrong clock misleads nobody.
package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// DefaultShards is the number of logical shards of a new store.
const DefaultShards = 8

const (
	maxShards     = 256
	outageTimeout = 3 * time.Second // how long a call waits for the database to come back
)

// Config locates a store, and shapes it if it is new.
type Config struct {
	URL sqldb.URL
	// Shards is the number of logical shards. Zero means whatever the store has.
	Shards int
	// Servers take a new store's shards in turn; with none, they lie beside the
	// control database. They also supply the passwords that the shard map lacks.
	Servers []sqldb.URL
	// PasswordFile keeps the passwords that moves have brought to this instance.
	PasswordFile string
}

// StoreID tells one store's databases from another's.
type StoreID string

// Control is an open control database.
type Control struct {
	db      *sqldb.DB
	config  Config
	id      StoreID
	shards  int
	created bool
	moved   sqldb.Ref // where Relocate has taken the database, as an absolute URL; usually empty

	switches Switches
}

var storeTable = sqldb.NewTable("store", "one", "id, shards, created, moved, server")

// Open opens the control database, first making it and its shard map if need be.
func Open(ctx context.Context, config Config) (*Control, error) {
	if config.Shards < 0 || config.Shards > maxShards {
		return nil, fault.BadField("shards", "must be from 1 to %d", maxShards)
	}
	return open(ctx, config, true, func(c *Control) error {
		if c.id == "" {
			// A duplicate means that another instance has just done the same.
			if err := c.write(ctx, func(tx *sqldb.Tx) error { return c.createStore(ctx, tx) }); err != nil && !errors.Is(err, sqldb.ErrDuplicate) {
				return err
			}
			if err := c.readStore(ctx); err != nil {
				return err
			}
		}
		if config.Shards != 0 && config.Shards != c.shards {
			return fault.New(fault.Precondition, "SHARD_COUNT_FIXED",
				"the store has %d logical shards, not %d; the count is fixed when a store is created", c.shards, config.Shards)
		}
		return errors.Join(refuseMoved(c.moved), c.switches.Refresh(ctx))
	})
}

// Existing opens the control database of a store that exists, whatever the version of its schema, and changes nothing.
func Existing(ctx context.Context, config Config) (*Control, error) {
	return open(ctx, config, false, func(c *Control) error { return refuseMoved(c.moved) })
}

// OpenExisting is Open for a store that must be there already.
func OpenExisting(ctx context.Context, config Config) (*Control, error) {
	c, err := Existing(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := c.Close(); err != nil {
		return nil, err
	}
	return Open(ctx, config)
}

// ErrNoStore is the fault for a place that has no control database.
var ErrNoStore = fault.New(fault.NotFound, "NO_STORE", "there is no store")

// open opens the database, and closes it again if ready fails. Without create, it must hold a store.
func open(ctx context.Context, config Config, create bool, ready func(*Control) error) (*Control, error) {
	errNoStore := fault.New(ErrNoStore.Code, ErrNoStore.Reason, "there is no store at %s; give the server's --store or --data", config.URL)
	db, err := sqldb.Open(ctx, config.URL, sqldb.Options{Create: create, Readers: 2})
	if errors.Is(err, sqldb.ErrMissing) && !create {
		return nil, errNoStore
	} else if err != nil {
		return nil, err
	}
	c := &Control{db: db, config: config}
	c.switches.control = c
	if create {
		err = c.migrate(ctx)
	}
	if err == nil {
		err = c.readStore(ctx)
	}
	if !create && (sqldb.IsNoTable(err) || err == nil && c.id == "") {
		err = errNoStore
	} else if err == nil {
		err = ready(c)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return c, nil
}

// readStore reads the store's row. The id stays empty if there is none.
func (c *Control) readStore(ctx context.Context) error {
	return c.db.Read(ctx, sqldb.Select(sqldb.Into(&c.id, &c.shards, &c.created, &c.moved), "SELECT id, shards, created, moved FROM store"))
}

// createStore makes up a store's id, and spreads its shards over the servers.
func (c *Control) createStore(ctx context.Context, tx *sqldb.Tx) error {
	actives, servers := make([]Placement, cmp.Or(c.config.Shards, DefaultShards)), c.config.Servers
	if len(servers) == 0 {
		servers = []sqldb.URL{c.config.URL}
	}
	for shard := range actives {
		place, err := servers[shard%len(servers)].ShardPlace(ctx, shard)
		if err != nil {
			return fmt.Errorf("reach %s: %w", servers[shard%len(servers)], err)
		}
		actives[shard] = Placement{Shard: idgen.Shard(shard), URL: place, Generation: 1}
	}
	return c.insertStore(ctx, tx, StoreID(rand.Text()), actives)
}

// insertStore gives an empty control database its store, whose shards are yet to be made.
func (c *Control) insertStore(ctx context.Context, tx *sqldb.Tx, id StoreID, actives []Placement) error {
	var server string
	if err := tx.Read(ctx, sqldb.Select(sqldb.Into(&server), "SELECT "+c.server())); err != nil {
		return err
	}
	tx.Insert(storeTable, 1, id, len(actives), false, "", server)
	for _, active := range actives {
		tx.Insert(placementsTable, active.Shard, c.RefTo(active.URL), active.Generation, active.Generation)
	}
	for _, space := range []IDSpace{AIDs, CIDs} {
		for node := range idgen.Nodes {
			tx.Insert(nodesTable, space, node, 0)
		}
	}
	return nil
}

// ID returns the store's identity.
func (c *Control) ID() StoreID { return c.id }

// Shards returns the number of logical shards.
func (c *Control) Shards() int { return c.shards }

// CheckShard refuses a number that is not a shard's.
func (c *Control) CheckShard(shard idgen.Shard) error {
	if shard < 0 || int(shard) >= c.shards {
		return fault.BadField("shard", "must be from 0 to %d", c.shards-1)
	}
	return nil
}

// DB returns the control database, for the packages that keep tables in it.
func (c *Control) DB() *sqldb.DB { return c.db }

// URL returns where the control database is.
func (c *Control) URL() sqldb.URL { return c.config.URL }

// Created reports whether every shard has been made. From then on, one that is
// absent has been lost, and making it again would hide that.
func (c *Control) Created() bool { return c.created }

// MarkCreated records that every shard has been made.
func (c *Control) MarkCreated(ctx context.Context) error {
	err := c.exec(ctx, "UPDATE store SET created = 1 WHERE one = 1")
	c.created = err == nil
	return err
}

// CheckDatabase runs one of sqldb's checks on the control database.
func (c *Control) CheckDatabase(check func(*sqldb.DB) error) error { return check(c.db) }

// Close closes the database.
func (c *Control) Close() error { return c.db.Close() }

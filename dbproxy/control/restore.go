package control

import (
	"context"
	"errors"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// What a lost store did after its last backup is unknown, so the clock has to outrun it.
const (
	// idLead is more than ids get ahead of the clock, short of hundreds of restarts within minutes.
	idLead = time.Hour

	// eras is the space whose one high-water mark is the last era begun.
	eras IDSpace = "era"
)

// Existing opens the control database of a store that exists, whatever the version of its schema, and changes nothing.
func Existing(ctx context.Context, config Config) (*Control, error) {
	db, err := sqldb.Open(ctx, config.URL, sqldb.Options{Readers: 2})
	if errors.Is(err, sqldb.ErrMissing) {
		return nil, fault.New(fault.NotFound, "NO_STORE", "there is no store at %s; give the server's --store or --data", config.URL)
	} else if err != nil {
		return nil, err
	}
	c := &Control{db: db, config: config}
	if err := db.Read(ctx, sqldb.Select(sqldb.Into(&c.id, &c.shards, &c.created, &c.moved), "SELECT id, shards, created, moved FROM store")); err != nil {
		return nil, errors.Join(err, db.Close())
	} else if c.moved != "" {
		return nil, errors.Join(errMoved(c.moved), db.Close())
	}
	return c, nil
}

// IDHighWater returns a tick that is above every id issued so far.
func (c *Control) IDHighWater(ctx context.Context) (tick idgen.Tick, err error) {
	err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&tick), "SELECT MAX(high_water) FROM id_nodes WHERE space <> ?", eras))
	return tick, err
}

// SkipIDs puts all later id blocks above those of a lost store, whose high-water mark was once this.
func (c *Control) SkipIDs(ctx context.Context, highWater idgen.Tick) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		var now events.Time
		if err := tx.Read(ctx, sqldb.Select(sqldb.Into(&now), "SELECT "+c.db.Now())); err != nil {
			return err
		}
		floor := max(highWater, idgen.TickAt(now.Std().Add(idLead)))
		tx.Queue("UPDATE id_nodes SET high_water = ? WHERE space <> ? AND high_water < ?", floor, eras, floor)
		return nil
	})
}

// NewEra returns an era above a known one, above all that this store has begun,
// and above any that another store began in an earlier tick.
func (c *Control) NewEra(ctx context.Context, known events.Era) (era events.Era, err error) {
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		var (
			now  events.Time
			last events.Era
		)
		err := tx.Read(ctx,
			sqldb.Select(sqldb.Into(&now), "SELECT "+c.db.Now()+" FROM store"+c.db.ForUpdate()),
			sqldb.Select(sqldb.Into(&last), "SELECT high_water FROM id_nodes WHERE space = ?", eras))
		era = max(known, last, events.Era(idgen.TickAt(now.Std()))) + 1
		tx.Upsert(nodesTable, eras, 0, era)
		return err
	})
	return era, err
}

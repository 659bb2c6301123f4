package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Nobody knows which ids a lost store issued after its last backup, so its successor skips all that it can have issued in that time.
const (
	// idLead is more than ids get ahead of the clock, short of hundreds of restarts within minutes.
	idLead = time.Hour

	// narrowRate is more narrow ids a second than a store can keep issuing: all 31 bits would last it 25 days.
	narrowRate = 1000

	// eras names the row of id_nodes that holds no ids, but the last era begun.
	eras IDSpace = "era"
	// recoveryActor is who turned on the switches that a restore or a loss of history turns on.
	recoveryActor = "recovery"
)

// Record is what a backup keeps of the control database. The rest is work in progress, or belongs to running instances.
type Record struct {
	Store       StoreID    `json:"store"`
	Taken       time.Time  `json:"taken"`         // by the database's clock
	IDHighWater idgen.Tick `json:"id_high_water"` // above every id issued until then
	IDPlan      IDPlan     `json:"id_plan"`
	// Format 1 has none of these five.
	Lineage    Lineage    `json:"lineage,omitempty"`
	Switches   []Switch   `json:"switches,omitempty"` // those that were on
	Flows      *Flows     `json:"flows,omitempty"`
	Categories Categories `json:"categories,omitempty"`
	Media      MediaLabel `json:"media,omitempty"`
	// Copies has each shard's active copy, and then its spares.
	Copies [][]RecordedCopy `json:"copies"`
}

// RecordedCopy is where a copy of a shard was.
type RecordedCopy struct {
	Place      sqldb.Ref  `json:"place"` // an absolute URL
	Generation Generation `json:"generation"`
}

// Record reads what a backup keeps.
func (c *Control) Record(ctx context.Context) (r Record, err error) {
	r.Store, r.Copies = c.id, make([][]RecordedCopy, c.shards)
	for shard := range idgen.Shard(c.shards) {
		active, noActive := c.Placement(ctx, shard)
		spares, err := c.Spares(ctx, shard)
		if err := errors.Join(noActive, err); err != nil {
			return r, err
		}
		for _, p := range append([]Placement{active}, spares...) {
			r.Copies[shard] = append(r.Copies[shard], RecordedCopy{Place: sqldb.Ref(p.URL.String()), Generation: p.Generation})
		}
	}
	var now eventlog.Time
	r.IDPlan, err = readIDPlan(ctx, c.db.Read,
		selectSetting(lineageSetting, &r.Lineage), selectSetting(flowsSetting, &r.Flows), selectSetting(mediaSetting, &r.Media),
		selectSetting(categoriesSetting, &r.Categories),
		sqldb.Select(sqldb.Append(&r.Switches), "SELECT name FROM switches WHERE name <> ? ORDER BY name", ShadowOpen),
		sqldb.Select(sqldb.Into(&r.IDHighWater, &now), "SELECT MAX(high_water), "+c.db.Now()+" FROM id_nodes WHERE space <> ?", eras))
	r.Taken = now.Std().UTC().Truncate(time.Second)
	return r, err
}

// Succeed has this store take the place of a lost one. It gets that one's lineage, switches, flows, categories and media, and ids above any
// that it can have issued since the record. Nobody knows what was done since, so every session ends and purges are off.
func (c *Control) Succeed(ctx context.Context, lost Record) error {
	if err := c.write(ctx, func(tx *sqldb.Tx) error { return c.succeed(ctx, tx, lost) }); err != nil {
		return err
	}
	return c.switches.Refresh(ctx)
}

func (c *Control) succeed(ctx context.Context, tx *sqldb.Tx, lost Record) error {
	var now eventlog.Time
	if err := tx.Read(ctx, sqldb.Select(sqldb.Into(&now), "SELECT "+c.db.Now())); err != nil {
		return err
	}
	endPasses(tx, now)
	putSetting(tx, lineageSetting, cmp.Or(lost.Lineage, Lineage(lost.Store)))
	putSetting(tx, predecessorSetting, lost.Store)
	if lost.Flows != nil {
		putSetting(tx, flowsSetting, *lost.Flows)
	}
	if lost.Categories != "" {
		putSetting(tx, categoriesSetting, lost.Categories)
	}
	if lost.Media != "" {
		putSetting(tx, mediaSetting, lost.Media)
	}
	for _, name := range append([]Switch{PurgesOff}, lost.Switches...) {
		tx.Upsert(switchesTable, name, recoveryActor)
	}

	horizon := now.Std().Add(idLead)
	floor := max(lost.IDHighWater, idgen.TickAt(horizon))
	tx.Queue("UPDATE id_nodes SET high_water = ? WHERE space <> ? AND high_water < ?", floor, eras, floor)

	plan, skip := lost.IDPlan, narrowRate*int64(max(horizon.Sub(lost.Taken), idLead)/time.Second)
	plan.Free = maps.Clone(plan.Free)
	for space, free := range plan.Free {
		plan.Free[space] = idgen.Range{Next: free.Next + min(skip, free.Left()), Last: free.Last}
	}
	return putIDPlan(tx, plan)
}

// Recreate makes a control database in place of a lost one, whose shards live on.
// It asks locate for them, and locate may use c to resolve their places.
func Recreate(ctx context.Context, config Config, locate func(c *Control) (_ Record, actives, spares []Placement, _ error)) error {
	c, err := open(ctx, config, true, func(c *Control) error {
		// An instance that started without the control database has created a store, and failed to make its shards.
		if c.created {
			return fault.New(fault.Precondition, "STORE_NOT_EMPTY", "%s is a control database already; name a new one with --store", config.URL)
		}
		lost, actives, spares, err := locate(c)
		if err != nil {
			return err
		}
		return c.write(ctx, func(tx *sqldb.Tx) error {
			tx.Queue("DELETE FROM store WHERE created = 0")
			tx.Queue("DELETE FROM placements")
			tx.Queue("DELETE FROM id_nodes")
			if err := c.insertStore(ctx, tx, lost.Store, actives); err != nil {
				return err
			}
			tx.Queue("UPDATE store SET created = 1")
			// Unfinished moves have left their reservations in their targets' heads. Reservations rise by one, so this is above them all.
			tx.Queue("UPDATE placements SET claim = claim + ?", math.MaxInt32)
			for _, spare := range spares {
				tx.Upsert(sparesTable, spare.Shard, c.RefTo(spare.URL), spare.Generation)
			}
			return c.succeed(ctx, tx, lost)
		})
	})
	if err != nil {
		return err
	}
	return c.Close()
}

// NewEra returns an era above a known one, above all that this store has begun,
// and above any that another store began in an earlier tick.
//
// It turns on PurgesOff, since the lost history may have locked or restored what is now in the trash.
func (c *Control) NewEra(ctx context.Context, known eventlog.Era) (era eventlog.Era, err error) {
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		var (
			now  eventlog.Time
			last eventlog.Era
		)
		err := tx.Read(ctx, c.lockStore(&now), sqldb.Select(sqldb.Into(&last), "SELECT high_water FROM id_nodes WHERE space = ?", eras))
		era = max(known, last, eventlog.Era(idgen.TickAt(now.Std()))) + 1
		tx.Upsert(nodesTable, eras, 0, era)
		tx.Upsert(switchesTable, PurgesOff, recoveryActor)
		return err
	})
	return era, err
}

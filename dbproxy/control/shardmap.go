package control

import (
	"context"
	"fmt"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Generation rises each time that a shard changes its place or is opened again.
type Generation int64

// Placement says where a copy of a shard is. The shard map has that of each shard's active copy, which takes its calls.
type Placement struct {
	Shard      idgen.Shard
	URL        sqldb.URL
	Generation Generation
}

// The column claim is the generation of the last Reservation.
var placementsTable = sqldb.NewTable("placements", "shard", "place, generation, claim")

// Placement returns where a shard is now.
func (c *Control) Placement(ctx context.Context, shard idgen.Shard) (Placement, error) {
	p := Placement{Shard: shard}
	var ref sqldb.Ref
	if err := c.db.Read(ctx, sqldb.Select(sqldb.Into(&ref, &p.Generation),
		"SELECT place, generation FROM placements WHERE shard = ?", shard)); err != nil {
		return p, err
	}
	if ref == "" {
		return p, fmt.Errorf("the shard map has no shard %d", shard)
	}
	var err error
	p.URL, err = c.Resolve(ref)
	return p, err
}

// Resolve returns the database that a stored reference means, with its password if one is known.
func (c *Control) Resolve(ref sqldb.Ref) (sqldb.URL, error) {
	u, err := c.config.URL.Resolve(ref)
	if err != nil {
		return u, err
	}
	return c.WithPassword(u)
}

// RefTo returns how the control database stores a URL.
func (c *Control) RefTo(u sqldb.URL) sqldb.Ref { return c.config.URL.RefTo(u) }

// Reservation is the sole right to give a shard a new place, until another is
// made or the shard is reopened.
type Reservation struct {
	From Placement
	// Generation is the one that the shard will have there.
	Generation Generation
}

// ErrReservationLost refuses a switch whose reservation has been overtaken.
var ErrReservationLost = fault.New(fault.Unavailable, "CLAIM_LOST", "the cut-over was called off")

// Reserve voids every earlier reservation of a shard, and returns a new one.
func (c *Control) Reserve(ctx context.Context, shard idgen.Shard) (Reservation, error) {
	reservation := Reservation{From: Placement{Shard: shard}}
	var ref sqldb.Ref
	err := c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("UPDATE placements SET claim = claim + 1 WHERE shard = ?", shard)
		return tx.Read(ctx, sqldb.Select(sqldb.Into(&ref, &reservation.From.Generation, &reservation.Generation),
			"SELECT place, generation, claim FROM placements WHERE shard = ?", shard))
	})
	if err == nil {
		reservation.From.URL, err = c.Resolve(ref)
	}
	return reservation, err
}

// SwitchPlace is the cut-over: it names a shard's new place, where a standby with the
// reservation's generation must be complete. The old place must be fenced or lost.
// The old place becomes a spare. Unless the caller opens the standby, whichever
// instance next calls on the shard does.
func (c *Control) SwitchPlace(ctx context.Context, reservation Reservation, to sqldb.URL) error {
	return c.SwitchPlaces(ctx, map[Reservation]sqldb.URL{reservation: to})
}

// SwitchPlaces is SwitchPlace for several shards at once: all of them open, or none.
func (c *Control) SwitchPlaces(ctx context.Context, to map[Reservation]sqldb.URL) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		for reservation, place := range to {
			matched, err := tx.Exec(ctx, "UPDATE placements SET place = ?, generation = claim WHERE shard = ? AND claim = ? AND generation IN (?, ?)",
				c.RefTo(place), reservation.From.Shard, reservation.Generation, reservation.From.Generation, reservation.Generation)
			if err != nil {
				return err
			} else if matched == 0 {
				return ErrReservationLost
			}
			tx.Upsert(sparesTable, reservation.From.Shard, c.RefTo(reservation.From.URL), reservation.From.Generation)
			tx.Queue(deleteSpare, reservation.From.Shard, c.RefTo(place))
		}
		return nil
	})
}

// Reopen calls off any cut-over of a shard that is fenced in a generation, by
// giving it a new one in the same place. It does nothing if SwitchPlace came first.
func (c *Control) Reopen(ctx context.Context, shard idgen.Shard, fenced Generation) error {
	// The column claim is assigned last, because MySQL lets a later assignment see an earlier one and SQLite does not.
	return c.exec(ctx, "UPDATE placements SET generation = claim + 1, claim = claim + 1 WHERE shard = ? AND generation = ?", shard, fenced)
}

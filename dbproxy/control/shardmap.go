package control

import (
	"context"
	"fmt"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Generation rises each time that a shard changes its place.
type Generation int64

// Placement is one entry of the shard map.
type Placement struct {
	Shard      idgen.Shard
	URL        sqldb.URL
	Generation Generation
}

var placementsTable = sqldb.NewTable("placements", "shard", "place, generation")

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
	return u.WithPasswordFrom(c.config.URL).WithPasswordFrom(c.config.Servers...), err
}

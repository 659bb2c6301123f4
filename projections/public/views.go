package public

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Views are documents for a writer that has no shards to render them from. Nil is a closed archive.
type Views map[idgen.AID]*apiv1.PublicArchive

// Put is Apply with views in place of the batch's items. Each archive keeps the counts that its
// row has, which only a later batch's Recounts change. The views are of no use afterwards.
func (m *Model) Put(ctx context.Context, batch projections.Batch, views Views) error {
	kept := map[idgen.AID][]byte{}
	err := m.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var r row
		err := rows.Scan(&r.aid, &r.counts)
		kept[r.aid] = r.counts
		return err
	}, "SELECT aid, counts FROM public_archives"+sqldb.Using("PRIMARY")+" WHERE build = ? AND aid IN ?", batch.Build, sqldb.List(slices.Collect(maps.Keys(views)))))
	if err != nil {
		return err
	}
	return m.put(ctx, batch, views, kept)
}

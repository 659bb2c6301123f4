package public

import (
	"context"
	"maps"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Views are documents for a writer that has no shards to render them from. Nil is a closed archive.
type Views map[idgen.AID]*apiv1.PublicArchive

// Views reads those of the archives that are open in a build.
func (m *Model) Views(ctx context.Context, build projections.Build, aids []idgen.AID) (Views, error) {
	views := Views{}
	return views, m.Read(ctx, selectOpen(func(r row) (err error) {
		views[r.aid], err = r.view()
		return err
	}, "PRIMARY", "build = ? AND aid IN ?", build, sqldb.List(aids)))
}

// Put stores views with their checkpoint, on the terms of Apply. The views are of no use afterwards.
func (m *Model) Put(ctx context.Context, at projections.Checkpoint, views Views) error {
	if slices.Contains(slices.Collect(maps.Values(views)), nil) {
		defer m.NoteErasure()
	}
	return m.put(ctx, projections.Batch{Checkpoint: at}, views)
}

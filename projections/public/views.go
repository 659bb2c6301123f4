package public

import (
	"context"

	"google.golang.org/protobuf/proto"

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
	if len(aids) == 0 {
		return views, nil
	}
	return views, m.Read(ctx, selectDocs(func(aid idgen.AID, doc []byte) error {
		views[aid] = new(apiv1.PublicArchive)
		return proto.Unmarshal(doc, views[aid])
	}, "build = ? AND aid IN ?", build, sqldb.List(aids)))
}

// Put stores views with their checkpoint, on the terms of Apply.
func (m *Model) Put(ctx context.Context, at projections.Checkpoint, views Views) error {
	docs, closes := make(map[idgen.AID][]byte, len(views)), false
	for aid, view := range views {
		var err error
		if docs[aid], err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, view); err != nil {
			return err
		}
		closes = closes || view == nil
	}
	if closes {
		defer m.NoteErasure()
	}
	return m.Commit(ctx, projections.Batch{Checkpoint: at}, func(tx *sqldb.Tx) {
		for aid, doc := range docs {
			tx.Upsert(archivesTable, at.Build, aid, at.Shard, at.Turn, doc)
		}
	})
}

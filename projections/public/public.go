// Package public is the C side: what viewers read, in a database of its own
// with a cache in front, so that they put no load on the shards.
//
// It holds only the live revision of archives that are not private, locked or
// deleted. Every instance's cache follows the database's changes, and knows how
// far behind it is.
package public

import (
	"context"
	"database/sql"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Model is the C side's database.
type Model struct{ *projections.SQLModel }

var _ projections.Model = (*Model)(nil)

var archivesTable = sqldb.NewTable("public_archives", "build, aid", "shard, turn, doc")

// Open opens the C side's database, making it if need be.
func Open(ctx context.Context, u sqldb.URL) (*Model, error) {
	model, err := projections.OpenSQLModel(ctx, u, projections.Public, archivesTable, sqldb.Options{Readers: loaders + 2, Writers: 4})
	if err != nil {
		return nil, err
	}
	return &Model{model}, nil
}

// Name implements projections.Model.
func (*Model) Name() projections.Name { return projections.Public }

// Wants implements projections.Model.
func (*Model) Wants(event *events.Event) bool {
	// A purged archive closed earlier, but SQLite's log may still hold its text.
	return event.GetAfter().GetShownVersion() == event.GetAfter().GetVersion() || event.GetPurged() != nil
}

// Render implements projections.Model.
func (*Model) Render(item projections.Item) proto.Message {
	view := item.PublicView()
	if view == nil || item.Gone() {
		return nil
	}
	view.Counts = archive.CountsView(item.Totals.Counts)
	return view
}

// Apply implements projections.Model. An archive that closes leaves an empty row,
// since caches learn of a change from its row.
func (m *Model) Apply(ctx context.Context, batch projections.Batch) error {
	docs := make([][]byte, len(batch.Items))
	for i, item := range batch.Items {
		var err error
		if docs[i], err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, m.Render(item)); err != nil {
			return err
		}
	}
	return m.Commit(ctx, batch, func(tx *sqldb.Tx) {
		for i, item := range batch.Items {
			tx.Upsert(archivesTable, batch.Build, item.AID, batch.Shard, batch.Turn, docs[i])
		}
	})
}

// Scan implements projections.Model.
func (m *Model) Scan(ctx context.Context, at projections.Checkpoint, after idgen.AID, limit int) (docs []projections.Document, err error) {
	err = m.Read(ctx, selectDocs(func(aid idgen.AID, doc []byte) error {
		found := projections.Document{AID: aid, View: new(apiv1.PublicArchive)}
		if proto.Unmarshal(doc, found.View) != nil {
			found.Damage = []string{"encoding"}
		}
		docs = append(docs, found)
		return nil
	}, "build = ? AND shard = ? AND aid > ? ORDER BY aid LIMIT ?", at.Build, at.Shard, after, limit))
	return docs, err
}

// selectDocs reads open archives. A doc is valid only during its call of each.
func selectDocs(each func(idgen.AID, []byte) error, where string, args ...any) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			aid int64
			doc sql.RawBytes
		)
		if err := rows.Scan(&aid, &doc); err != nil {
			return err
		}
		return each(idgen.AID(aid), doc)
	}, "SELECT aid, doc FROM public_archives WHERE LENGTH(doc) > 0 AND "+where, args...)
}

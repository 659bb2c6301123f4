// Package public is the C side: what viewers read, in a database of its own
// with a cache in front, so that they put no load on the shards.
//
// It holds only the live revision of archives that are not private, locked or
// deleted. Every instance's cache follows the database's changes, and knows how
// far behind it is. A Guard in front of the cache hides what has closed since,
// so that a takedown does not depend on the projector.
package public

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Model is the C side's database.
type Model struct {
	*projections.SQLModel
	damaged damagedRows
}

var _ projections.Model = (*Model)(nil)

var (
	archivesTable = sqldb.NewTable("public_archives", "build, aid", "shard, turn, counts, doc")
	countsTable   = sqldb.NewTable("public_archives", "build, aid", "shard, turn, counts")
)

// Open opens the C side's database, making it if need be.
func Open(ctx context.Context, u sqldb.URL) (*Model, error) {
	model, err := projections.OpenSQLModel(ctx, u, Schema, archivesTable, sqldb.Options{Readers: 2*loaders() + 3, Writers: 4})
	if err != nil {
		return nil, err
	}
	return &Model{SQLModel: model}, nil
}

// Name implements projections.Model.
func (*Model) Name() projections.Name { return projections.Public }

// Wants implements projections.Model.
func (*Model) Wants(event *storedpb.Event) bool {
	// A purged archive was closed before, but its row is written again so that its text leaves SQLite's write-ahead log.
	return event.GetAfter().GetShownVersion() == event.GetAfter().GetVersion() || event.GetPurged() != nil
}

// CountsApart implements projections.Model.
func (*Model) CountsApart() bool { return true }

// Render implements projections.Model.
func (*Model) Render(item projections.Item) proto.Message {
	if view := viewOf(item); view != nil {
		return view
	}
	return nil
}

func viewOf(item projections.Item) *apiv1.PublicArchive {
	view := item.PublicView()
	if view == nil || item.Gone() {
		return nil
	}
	view.Counts = archive.CountsView(item.Totals.Counts)
	return view
}

// Apply implements projections.Model.
func (m *Model) Apply(ctx context.Context, batch projections.Batch) error {
	views := make(Views, len(batch.Items))
	for _, item := range batch.Items {
		views[item.AID] = viewOf(item)
	}
	return m.put(ctx, batch, views, nil)
}

// put stores a batch's checkpoint and recounts, and views in place of its items. An
// archive that closes leaves a row with no document, since caches learn of a change from its row.
func (m *Model) put(ctx context.Context, batch projections.Batch, views Views, keptCounts map[idgen.AID][]byte) error {
	var failed error
	encode := func(message proto.Message) []byte {
		encoded, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, message)
		failed = cmp.Or(failed, err)
		return encoded
	}
	// Encoding comes first, because on SQLite all shards wait for the file's one writer.
	recounts, rows := make([]row, len(batch.Recounts)), make([]row, 0, len(views))
	for i, change := range batch.Recounts {
		recounts[i] = row{aid: change.ID, counts: encode(archive.CountsView(change.Counts))}
	}
	for _, aid := range slices.Sorted(maps.Keys(views)) {
		r := row{aid: aid, counts: encode(views[aid].GetCounts())}
		if kept := keptCounts[aid]; len(kept) > 0 {
			r.counts = kept
		}
		if view := views[aid]; view != nil {
			view.Counts = nil
			r.doc = encode(view)
		}
		rows = append(rows, r)
	}
	if failed != nil {
		return failed
	}
	return m.Commit(ctx, batch, func(tx *sqldb.Tx) {
		for _, r := range recounts {
			tx.Upsert(countsTable, batch.Build, r.aid, batch.Shard, batch.Turn, r.counts)
		}
		for _, r := range rows {
			if r.doc == nil && len(batch.Items) == 0 { // A second site has no items, and takes any closing for a purge.
				tx.Erases()
			}
			tx.Upsert(archivesTable, batch.Build, r.aid, batch.Shard, batch.Turn, r.counts, r.doc)
		}
	})
}

// Scan implements projections.Model.
func (m *Model) Scan(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (docs []projections.Document, err error) {
	err = m.Read(ctx, selectOpen(func(r row) error {
		view, err := r.view()
		doc := projections.Document{AID: r.aid, View: view}
		if err != nil {
			doc.Damage = []string{"encoding"}
		}
		docs = append(docs, doc)
		return nil
	}, "public_archives_shard", "build = ? AND shard = ? AND aid > ? AND aid <= ? ORDER BY aid LIMIT ?", at.Build, at.Shard, after, through, limit))
	return docs, err
}

// row is an archive as it is stored.
type row struct {
	aid         idgen.AID
	counts, doc []byte
}

func (r row) view() (*apiv1.PublicArchive, error) {
	view, counts := new(apiv1.PublicArchive), new(apiv1.Counts)
	err := errors.Join(proto.Unmarshal(r.doc, view), proto.Unmarshal(r.counts, counts))
	view.Counts = counts
	if err == nil && view.GetAid() != int64(r.aid) {
		err = errors.New("it holds another aid")
	}
	return view, err
}

// selectOpen reads open archives. A row is valid only during its call of each.
func selectOpen(each func(row) error, index, where string, args ...any) sqldb.Query {
	var (
		aid         int64
		counts, doc sql.RawBytes
	)
	return sqldb.Select(func(rows *sql.Rows) error {
		if err := rows.Scan(&aid, &counts, &doc); err != nil {
			return err
		}
		return each(row{aid: idgen.AID(aid), counts: counts, doc: doc})
	}, "SELECT aid, counts, doc FROM public_archives"+sqldb.Using(index)+" WHERE LENGTH(doc) > 0 AND "+where, args...)
}

// Keys implements projections.Model.
func (m *Model) Keys(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (keys []projections.Key, err error) {
	err = m.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var key projections.Key
		err := rows.Scan(&key.AID)
		keys = append(keys, key)
		return err
	}, "SELECT aid FROM public_archives"+sqldb.Using("public_archives_shard")+
		" WHERE doc IS NOT NULL AND build = ? AND shard = ? AND aid > ? AND aid <= ? ORDER BY aid LIMIT ?", at.Build, at.Shard, after, through, limit))
	return keys, err
}

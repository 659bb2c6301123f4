package list

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// Embedded is the engine that needs nothing installed. Each instance keeps its own.
type Embedded struct {
	Base
	*projections.SQLModel
}

var _ Engine = (*Embedded)(nil)

const rowColumns = `mid, created_at, tab, visibility, category_id, published_at, "view", "like", coin, favorite, share, reply, danmaku, search`

var (
	rowsTable = sqldb.NewTable("list_rows", "shard, aid", rowColumns)
	docsTable = sqldb.NewTable("list_docs", "aid", "doc")
)

// OpenEmbedded opens the lists in an SQLite file, making it if need be.
func OpenEmbedded(ctx context.Context, file sqldb.URL) (*Embedded, error) {
	model, err := projections.OpenSQLModel(ctx, file, projections.List, sqldb.Options{Readers: 8})
	if err != nil {
		return nil, err
	}
	return &Embedded{SQLModel: model}, nil
}

// Apply implements projections.Model.
func (e *Embedded) Apply(ctx context.Context, batch projections.Batch) error {
	// Rendering comes first, because all shards wait for the file's one writer.
	var (
		rows []Row
		docs [][]byte
		gone []idgen.AID
	)
	for _, item := range batch.Items {
		if !item.Exists() {
			gone = append(gone, item.AID)
			continue
		}
		view := item.OwnerView(item.Totals.Counts)
		doc, err := proto.Marshal(view)
		if err != nil {
			return err
		}
		rows, docs = append(rows, RowOf(view)), append(docs, doc)
	}

	return e.Commit(ctx, batch.Checkpoint, func(tx *sqldb.Tx) error {
		for _, r := range rows {
			c := r.Counts
			tx.Upsert(rowsTable, batch.Shard, r.AID, r.MID, r.CreatedAt, r.Tab, r.Visibility, r.CategoryID, r.PublishedAt,
				c[0], c[1], c[2], c[3], c[4], c[5], c[6], r.Search)
		}
		for i, r := range rows {
			tx.Upsert(docsTable, r.AID, docs[i])
		}
		if len(gone) > 0 {
			tx.Queue("DELETE FROM list_rows WHERE shard = ? AND aid IN ?", batch.Shard, sqldb.List(gone))
		}
		return nil
	})
}

// Clear implements projections.Model.
func (e *Embedded) Clear(ctx context.Context, batch projections.Batch) (more bool, err error) {
	err = e.Commit(ctx, batch.Checkpoint, func(tx *sqldb.Tx) error {
		cleared, err := tx.Exec(ctx, "DELETE FROM list_rows WHERE shard = ? AND aid IN (SELECT aid FROM list_rows WHERE shard = ? LIMIT ?)",
			batch.Shard, batch.Shard, projections.ClearChunk)
		more = cleared == projections.ClearChunk
		return err
	})
	return more, err
}

// Scan implements projections.Model.
func (e *Embedded) Scan(ctx context.Context, shard idgen.Shard, after idgen.AID, limit int) (docs []projections.Document, err error) {
	err = e.DB.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var (
			r   Row
			doc []byte
			c   = &r.Counts
		)
		if err := rows.Scan(&r.AID, &r.MID, &r.CreatedAt, &r.Tab, &r.Visibility, &r.CategoryID, &r.PublishedAt,
			&c[0], &c[1], &c[2], &c[3], &c[4], &c[5], &c[6], &r.Search, &doc); err != nil {
			return err
		}
		view := new(apiv1.Archive)
		found := projections.Document{AID: r.AID, View: view}
		if proto.Unmarshal(doc, view) != nil {
			found.Damage = []string{"encoding"}
		} else if RowOf(view) != r {
			found.Damage = []string{"sort and search keys"}
		}
		docs = append(docs, found)
		return nil
	}, "SELECT aid, "+rowColumns+", doc FROM list_rows LEFT JOIN list_docs USING (aid) WHERE shard = ? AND aid > ? ORDER BY aid LIMIT ?", shard, after, limit))
	return docs, err
}

// Await implements Engine.
func (e *Embedded) Await(ctx context.Context, cursor events.Cursor) error {
	const poll = 50 * time.Millisecond // for another process that shares the file
	for {
		committed := e.Committed()
		at := map[idgen.Shard]projections.Checkpoint{}
		if err := e.DB.Read(ctx, projections.SelectCheckpoints(at)); err != nil {
			return err
		}
		if !slices.ContainsFunc(cursor, func(m events.Mark) bool { return !at[m.Shard].Includes(m) }) {
			return nil
		}
		select {
		case <-committed:
		case <-time.After(poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

package list

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
)

// Embedded is the engine that needs nothing installed. Each instance keeps its own.
type Embedded struct {
	Base
	*projections.SQLModel
	// Awaited announces that Await is waiting.
	Awaited wake.Signal
}

var _ Engine = (*Embedded)(nil)

const rowColumns = `mid, created_at, tab, visibility, category_id, published_at, "view", "like", coin, favorite, share, reply, danmaku, search`

var (
	rowsTable = sqldb.NewTable("list_rows", "build, shard, aid", rowColumns)
	docsTable = sqldb.NewTable("list_docs", "id", "doc")
)

// A document's id is its build's slot and its aid. No two builds that have rows share a slot.
const (
	slots   = 1 << 12
	aidBits = 51
	docID   = "(build % 4096) << 51 | aid"
)

// OpenEmbedded opens the lists in an SQLite file, making it if need be.
func OpenEmbedded(ctx context.Context, file sqldb.URL) (*Embedded, error) {
	model, err := projections.OpenSQLModel(ctx, file, Schema, rowsTable, sqldb.Options{Readers: 8})
	if err != nil {
		return nil, err
	}
	return &Embedded{SQLModel: model}, nil
}

// Arrange implements projections.Model. It turns a new build away if its slot is in use, and the caller draws another.
func (e *Embedded) Arrange(ctx context.Context, from, to projections.Builds) error {
	others := []projections.Build{from.Served, from.Current, from.Next}
	if err := e.Read(ctx, sqldb.Select(sqldb.Append(&others), "SELECT DISTINCT build FROM checkpoints")); err != nil {
		return err
	}
	for _, build := range []projections.Build{to.Current, to.Next} {
		if build != 0 && slices.ContainsFunc(others, func(other projections.Build) bool { return other != 0 && other != build && other%slots == build%slots }) {
			return projections.ErrOvertaken
		}
	}
	return e.SQLModel.Arrange(ctx, from, to)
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
		if item.Gone() {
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

	return e.Commit(ctx, batch, func(tx *sqldb.Tx) {
		for _, r := range rows {
			c := r.Counts
			tx.Upsert(rowsTable, batch.Build, batch.Shard, r.AID, r.MID, r.CreatedAt, r.Tab, r.Visibility, r.CategoryID, r.PublishedAt,
				c[0], c[1], c[2], c[3], c[4], c[5], c[6], r.Search)
		}
		for i, r := range rows {
			tx.Upsert(docsTable, int64(batch.Build%slots)<<aidBits|int64(r.AID), docs[i])
		}
		e.Erase(tx, batch.Build, batch.Shard, gone)
	})
}

// Scan implements projections.Model.
func (e *Embedded) Scan(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (docs []projections.Document, err error) {
	err = e.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var (
			r   Row
			doc sql.RawBytes
			c   = &r.Counts
		)
		err := rows.Scan(&r.AID, &r.MID, &r.CreatedAt, &r.Tab, &r.Visibility, &r.CategoryID, &r.PublishedAt,
			&c[0], &c[1], &c[2], &c[3], &c[4], &c[5], &c[6], &r.Search, &doc)
		docs = append(docs, r.Document(doc))
		return err
	}, "SELECT aid, "+rowColumns+", doc FROM list_rows LEFT JOIN list_docs ON id = "+docID+
		" WHERE build = ? AND shard = ? AND aid > ? AND aid <= ? ORDER BY aid LIMIT ?",
		at.Build, at.Shard, after, through, limit))
	return docs, err
}

// Await implements Engine.
func (e *Embedded) Await(ctx context.Context, cursor eventlog.Cursor) error {
	const poll = 50 * time.Millisecond // for another process that shares the file
	return follow.Until(ctx, poll, e.Committed, func() (bool, error) {
		at, err := e.ServedCheckpoints(ctx)
		if err != nil || at.Include(cursor) {
			return true, err
		}
		e.Awaited.Announce()
		return false, nil
	})
}

// Keys implements projections.Model.
func (e *Embedded) Keys(ctx context.Context, at projections.Checkpoint, after, through idgen.AID, limit int) (keys []projections.Key, err error) {
	err = e.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var key projections.Key
		err := rows.Scan(&key.AID, &key.MID)
		keys = append(keys, key)
		return err
	}, "SELECT aid, mid FROM list_rows WHERE build = ? AND shard = ? AND aid > ? AND aid <= ? ORDER BY aid LIMIT ?", at.Build, at.Shard, after, through, limit))
	return keys, err
}

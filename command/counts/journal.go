package counts

import (
	"context"
	"database/sql"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// maxJournalBytes is about the most that one read of the journal keeps.
const maxJournalBytes = 4 << 20

// readJournal reads up to limit entries, or fewer if they are large.
func readJournal(ctx context.Context, shard *dbproxy.Shard, after, through eventlog.Sequence, limit int) (entries []dbproxy.JournalEntry, err error) {
	_, err = shard.Read(ctx, func() []sqldb.Query {
		size := 0
		entries = nil
		return []sqldb.Query{sqldb.Select(func(rows *sql.Rows) error {
			if size >= maxJournalBytes {
				return nil
			}
			var e dbproxy.JournalEntry
			err := rows.Scan(&e.Sequence, &e.Deltas)
			entries, size = append(entries, e), size+len(e.Deltas)
			return err
		}, "SELECT seq, deltas FROM journal WHERE shard = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?", shard.Number(), after, through, limit)}
	})
	return entries, err
}

// trimJournal removes the lowest entries up to through, at most limit of them.
func trimJournal(ctx context.Context, tx *dbproxy.Tx, through eventlog.Sequence, limit int) (more bool, err error) {
	shard, upTo := tx.Head().Shard, through
	err = tx.Read(ctx, sqldb.Select(sqldb.Into(&upTo), "SELECT seq FROM journal WHERE shard = ? AND seq <= ? ORDER BY seq LIMIT 1 OFFSET ?", shard, through, limit-1))
	tx.Queue("DELETE FROM journal WHERE shard = ? AND seq <= ?", shard, upTo)
	return upTo < through, err
}

// Backlog returns how many entries a shard's journal holds.
func Backlog(ctx context.Context, shard *dbproxy.Shard) (entries int64, err error) {
	_, err = shard.Read(ctx, func() []sqldb.Query {
		return []sqldb.Query{sqldb.Select(sqldb.Into(&entries), "SELECT COUNT(*) FROM journal WHERE shard = ?", shard.Number())}
	})
	return entries, err
}

package dbproxy

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// ErrLogMoved refuses a Repair of a stream that has further entries.
var ErrLogMoved = errors.New("the stream has changed since its log was read")

// Repair replaces a stream's snapshot and queues with what its log replays to, up to its last entry at a position.
// It logs an entry of eventlog.TypeRepair, so that moves, backups and followers all notice.
func (s Streams[ID]) Repair(ctx context.Context, id ID, last eventlog.Position, snapshot eventlog.Snapshot, queues []eventlog.Queue) error {
	var found eventlog.Position
	shard, stream := s.shard, s.kind.Stream(id)
	stored := &Stored{Snapshot: snapshot, Texts: eventlog.Texts{}}
	load := func() []sqldb.Query {
		low, high := stream.Kind.Codes()
		return []sqldb.Query{
			// Adding zero keeps the planner from walking the whole log backwards.
			sqldb.Select(sqldb.Into(&found), "SELECT COALESCE(MAX(position + 0), 0) FROM log"+sqldb.Using("log_stream")+
				" WHERE shard = ? AND aid = ? AND kind BETWEEN ? AND ?", shard.number, id, low, high),
			shard.selectTexts(stored.Texts, snapshot.Refs),
		}
	}
	return shard.Transact(ctx, load, func(tx *Tx) error {
		if found != last {
			return ErrLogMoved
		}
		tx.head.Position++
		stored.Position = tx.head.Position
		tx.entries = []eventlog.Entry{{
			Position: stored.Position, Stream: stream, Type: eventlog.TypeRepair, Version: eventlog.Version(tx.head.Era.Floor() + int64(stored.Position)),
			Time: tx.head.Now, Actor: "verify", Origin: eventlog.OriginRecovery, Payload: []byte{},
		}}
		tx.putEntry(tx.entries[0])
		tx.putSnapshot(stream, stored, false)
		tx.Queue(deleteQueues, shard.number, sqldb.List([]ID{id}), stream.Kind)
		tx.putQueues([]eventlog.Stream{stream}, map[eventlog.Stream]Requeue{stream: {To: queues}})
		return nil
	})
}

package dbproxy

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// ErrLogMoved refuses a Repair of an archive that has further entries.
var ErrLogMoved = errors.New("the archive has changed since its log was read")

// Repair replaces an archive's snapshot and queues with what its log replays to, up to its last entry at a position.
// It logs an entry of events.KindRepair, so that moves, backups, projectors and other writers all notice.
func (s *Shard) Repair(ctx context.Context, aid idgen.AID, last events.Position, snapshot Snapshot, queues []flow.Queue) error {
	var found events.Position
	record := &Record{AID: aid, Snapshot: snapshot, Texts: events.Texts{}}
	load := func() []sqldb.Query {
		return []sqldb.Query{
			// Adding zero keeps the planner from walking the whole log backwards.
			sqldb.Select(sqldb.Into(&found), "SELECT COALESCE(MAX(position + 0), 0) FROM log"+sqldb.Using("log_stream")+" WHERE shard = ? AND aid = ?", s.number, aid),
			s.selectTexts(record.Texts, snapshot.Refs),
		}
	}
	return s.transact(ctx, load, func(t *txn) error {
		if found != last {
			return ErrLogMoved
		}
		t.head.Position++
		record.Position = t.head.Position
		t.entries = []events.Entry{{
			Position: record.Position, Kind: events.KindRepair, AID: aid, Version: events.Version(t.head.Era.Floor() + int64(record.Position)),
			Time: t.head.Now, Actor: "verify", Origin: events.OriginRecovery, Payload: []byte{},
		}}
		t.putEntry(t.entries[0])
		t.putSnapshot(record, false)
		t.Queue("DELETE FROM queues WHERE shard = ? AND aid = ?", s.number, aid)
		t.putQueues([]idgen.AID{aid}, map[idgen.AID]Requeue{aid: {To: queues}})
		return nil
	})
}

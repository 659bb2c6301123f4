package verify

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/diff"
)

// wrongSnapshot is a stream whose snapshot a finding blames.
type wrongSnapshot struct {
	id      eventlog.StreamID
	finding *apiv1.Finding
}

// rebuildSnapshots repairs those that the page has found wrong, and reports whether it repaired any.
// A log with a gap repairs nothing: the entry that it lacks may be the lock that the snapshot still knows of.
func (c *check) rebuildSnapshots(ctx context.Context, kind decider.Untyped, through eventlog.StreamID) (rebuilt bool, err error) {
	for _, wrong := range c.wrongSnapshots {
		switch {
		case wrong.id > through:
		case c.logHasGap:
			wrong.finding.Detail = "it is not rebuilt, since the shard's log has a gap; restore the shard"
		default:
			if wrong.finding.Repaired, err = c.rebuildSnapshot(ctx, kind, wrong.id); err != nil {
				return false, err
			}
			rebuilt = rebuilt || wrong.finding.GetRepaired()
		}
	}
	return rebuilt, nil
}

// rebuildSnapshot stores what a stream's log replays to. It reports false if that log, or a text that it names, is damaged too.
func (c *check) rebuildSnapshot(ctx context.Context, kind decider.Untyped, id eventlog.StreamID) (bool, error) {
	streams := dbproxy.StreamsOf(kind.Kind, c.shard)
	for {
		r, changes := &replay{Record: dbproxy.Record[eventlog.StreamID]{ID: id}}, false
		for entries, err := range streams.Histories(ctx, id-1, id) {
			if err != nil {
				return false, err
			}
			for _, entry := range entries {
				if damage := r.apply(kind, entry); damage != nil {
					return false, nil
				}
				changes = changes || entry.Type == eventlog.TypeChange
			}
		}
		if !changes {
			return false, nil
		}
		snapshot, err := r.replayed.Snapshot().Encode()
		if err != nil {
			return false, err
		}
		record, _, err := streams.Record(ctx, id)
		if err != nil {
			return false, err
		}
		// A stored run that is right as far as this program can tell may hold more, which only a newer one can replay.
		if stored, damage := kind.Decode(id, eventlog.Snapshot{Run: record.Run}); damage == nil && len(diff.Fields(r.replayed.Snapshot().Run, stored.Snapshot().Run)) == 0 {
			snapshot.Run = record.Run
		}
		texts, err := c.shard.Texts(ctx, snapshot.Refs)
		if err != nil {
			return false, err
		}
		if damage := r.replayed.LoadTexts(texts); damage != nil {
			return false, nil
		}
		if err := streams.Repair(ctx, id, r.last, snapshot, r.replayed.Queues()); !errors.Is(err, dbproxy.ErrLogMoved) {
			return err == nil, err
		}
	}
}

// withoutLostSnapshots leaves out the documents whose archives have a log and no snapshot.
// The snapshot is to blame for those, and the document is not extra.
func (c *check) withoutLostSnapshots(ctx context.Context, mismatches []mismatch) (kept []mismatch, err error) {
	for _, m := range mismatches {
		var entries []eventlog.Entry
		if !m.item.Exists() {
			if entries, err = command.Archives(c.shard).Entries(ctx, m.item.AID, eventlog.TypeChange, 0, 1); err != nil {
				return nil, err
			}
		}
		if len(entries) == 0 {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

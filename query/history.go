package query

import (
	"context"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// GetAt reads an archive as it was at a version. Counts have no history, and are the present ones.
func (q *Archives) GetAt(ctx context.Context, owner idgen.MID, aid idgen.AID, version eventlog.Version) (archive.Archive, archive.Counts, error) {
	now, counts, err := q.Get(ctx, owner, aid)
	if err != nil || version == now.Version() {
		return now, counts, err
	}
	shard := q.shardOf(aid)
	entries, err := command.Archives(shard).Entries(ctx, aid, eventlog.TypeChange, version-1, 1)
	if err != nil {
		return archive.Archive{}, counts, err
	}
	if len(entries) == 0 || entries[0].Version != version {
		return archive.Archive{}, counts, fault.New(fault.NotFound, "VERSION_NOT_FOUND", "the archive has no version %d; its history lists those that it has", version)
	}
	event, err := storedpb.EventOf(entries[0])
	if err != nil {
		return archive.Archive{}, counts, err
	}
	then := archive.Archive{AID: aid, State: archive.StateOf(event.GetAfter())}
	err = command.LoadPastTexts(ctx, shard, archive.Kind, aid, &then)
	return then, counts, err
}

// Happening is one entry of an archive's history.
type Happening struct {
	eventlog.Entry
	Type   string
	After  archive.State
	Fields []string // that it changed
	Reason string
}

// CountHistory returns how many changes an archive has had.
func (q *Archives) CountHistory(ctx context.Context, aid idgen.AID) (int64, error) {
	return command.Archives(q.shardOf(aid)).CountEntries(ctx, aid, eventlog.TypeChange)
}

// History reads an archive's changes that follow a version, oldest first. It skips some, and then reads up to limit.
func (q *Archives) History(ctx context.Context, owner idgen.MID, aid idgen.AID, after eventlog.Version, skip, limit int) ([]Happening, error) {
	err := q.checkVisible(ctx, owner, aid)
	shard := q.shardOf(aid)
	if err == nil && skip > 0 {
		after, err = command.Archives(shard).SkipEntries(ctx, aid, eventlog.TypeChange, after, skip)
	}
	if err != nil {
		return nil, err
	}
	entries, err := command.Archives(shard).Entries(ctx, aid, eventlog.TypeChange, after, limit)
	if err != nil {
		return nil, err
	}

	history := make([]Happening, len(entries))
	reasons := make([]eventlog.Position, len(entries))
	for i, entry := range entries {
		event, err := storedpb.EventOf(entry)
		if err != nil {
			return nil, err
		}
		history[i] = Happening{Entry: entry, Type: event.Type(), After: archive.StateOf(event.GetAfter()), Fields: archive.ChangedFields(event)}
		if event.GetProgressed() != nil {
			reasons[i] = history[i].After.FailureReason()
		} else if history[i].After.Working().Text != entry.Position && event.GetProduced() == nil {
			reasons[i] = entry.Position // if it has a text, that is no content
		}
	}
	texts, err := shard.Texts(ctx, reasons)
	for i := range history {
		history[i].Reason = string(texts[reasons[i]])
	}
	return history, err
}

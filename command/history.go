package command

import (
	"context"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Get reads an archive from its shard, so it shows every acknowledged write.
// Unless owner is zero, another creator's archive looks absent.
func (s *Service) Get(ctx context.Context, owner idgen.MID, aid idgen.AID) (archive.Archive, events.Counts, error) {
	record, _, err := s.store.ShardOf(aid).Record(ctx, aid)
	if err != nil {
		return archive.Archive{}, events.Counts{}, err
	}
	a, err := archive.Decode(aid, record.State, record.Texts)
	if err == nil && (!a.Exists() || a.Purged || owner != 0 && a.MID != owner) {
		return archive.Archive{}, events.Counts{}, archive.ErrNotFound
	}
	return a, record.Totals.Counts, err
}

// GetAt reads an archive as it was at a version. Counts have no history, and are the present ones.
func (s *Service) GetAt(ctx context.Context, owner idgen.MID, aid idgen.AID, version events.Version) (archive.Archive, events.Counts, error) {
	now, counts, err := s.Get(ctx, owner, aid)
	if err != nil || version == now.Version {
		return now, counts, err
	}
	shard := s.store.ShardOf(aid)
	entries, err := shard.Stream(ctx, aid, events.KindArchive, version-1, 1)
	if err != nil {
		return archive.Archive{}, counts, err
	}
	if len(entries) == 0 || entries[0].Version != version {
		return archive.Archive{}, counts, fault.New(fault.NotFound, "VERSION_NOT_FOUND", "the archive has no version %d; its history lists those that it has", version)
	}
	event, err := entries[0].Event()
	if err != nil {
		return archive.Archive{}, counts, err
	}
	then, err := loadState(ctx, shard, aid, archive.StateOf(event.GetAfter()))
	return then, counts, err
}

// loadState joins an earlier state with its texts, unless a purge has erased them.
func loadState(ctx context.Context, shard *dbproxy.Shard, aid idgen.AID, state archive.State) (archive.Archive, error) {
	texts, err := shard.Texts(ctx, state.Texts())
	if err != nil {
		return archive.Archive{}, err
	}
	a, lacking := archive.Load(aid, state, texts)
	if lacking == nil {
		return a, nil
	}
	record, _, err := shard.Record(ctx, aid)
	if err != nil {
		return a, err
	}
	if now, err := archive.DecodeState(record.State); err == nil && now.Purged {
		return a, archive.ErrNotFound
	}
	return a, lacking
}

// Happening is one entry of an archive's history.
type Happening struct {
	events.Entry
	Type   string
	After  archive.State
	Fields []string // that it changed
	Reason string
}

// History reads up to limit of an archive's changes that follow a version, oldest first.
func (s *Service) History(ctx context.Context, owner idgen.MID, aid idgen.AID, after events.Version, limit int) ([]Happening, error) {
	if _, _, err := s.Get(ctx, owner, aid); err != nil {
		return nil, err
	}
	shard := s.store.ShardOf(aid)
	entries, err := shard.Stream(ctx, aid, events.KindArchive, after, limit)
	if err != nil {
		return nil, err
	}

	history := make([]Happening, len(entries))
	var reasons []events.Position
	for i, entry := range entries {
		event, err := entry.Event()
		if err != nil {
			return nil, err
		}
		history[i] = Happening{Entry: entry, Type: event.Type(), After: archive.StateOf(event.GetAfter()), Fields: archive.ChangedFields(event)}
		if history[i].After.Working().Text != entry.Position {
			reasons = append(reasons, entry.Position) // if it has a text, that is no content
		}
	}
	texts, err := shard.Texts(ctx, reasons)
	for i := range history {
		history[i].Reason = string(texts[history[i].Position])
	}
	return history, err
}

package command

import (
	"context"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
)

// Get reads an archive from its shard, so it shows every acknowledged write.
// Unless owner is zero, another creator's archive looks absent.
func (s *Service) Get(ctx context.Context, owner idgen.MID, aid idgen.AID) (archive.Archive, events.Counts, error) {
	record, _, err := s.store.ShardOf(aid).Record(ctx, aid)
	if err != nil {
		return archive.Archive{}, events.Counts{}, err
	}
	a, err := visible(record, owner)
	if err == nil {
		err = replymem.Reserve(ctx, record.Bytes())
	}
	return a, record.Totals.Counts, err
}

// state is Get without the texts. It also returns the position of the archive's last entry.
func (s *Service) state(ctx context.Context, owner idgen.MID, aid idgen.AID) (archive.State, events.Position, error) {
	records, err := s.store.ShardOf(aid).Snapshots(ctx, []idgen.AID{aid})
	if err != nil {
		return archive.State{}, 0, err
	} else if len(records) == 0 {
		return archive.State{}, 0, archive.ErrNotFound
	}
	state, err := archive.DecodeState(records[0].State)
	if err == nil && absentTo(owner, state) {
		return archive.State{}, 0, archive.ErrNotFound
	}
	return state, records[0].Position, err
}

func absentTo(owner idgen.MID, a archive.State) bool {
	return !a.Exists() || a.Purged || owner != 0 && a.MID != owner
}

func visible(record dbproxy.Record, owner idgen.MID) (archive.Archive, error) {
	a, err := archive.Decode(record.AID, record.State, record.Texts)
	if err == nil && absentTo(owner, a.State) {
		return archive.Archive{}, archive.ErrNotFound
	}
	return a, err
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
	if _, _, err := s.state(ctx, owner, aid); err != nil {
		return nil, err
	}
	shard := s.store.ShardOf(aid)
	entries, err := shard.Stream(ctx, aid, events.KindArchive, after, limit)
	if err != nil {
		return nil, err
	}

	history := make([]Happening, len(entries))
	reasons := make([]events.Position, len(entries))
	for i, entry := range entries {
		event, err := entry.Event()
		if err != nil {
			return nil, err
		}
		history[i] = Happening{Entry: entry, Type: event.Type(), After: archive.StateOf(event.GetAfter()), Fields: archive.ChangedFields(event)}
		if event.GetProgressed() != nil {
			reasons[i] = history[i].After.Failure.Message
		} else if history[i].After.Working().Text != entry.Position {
			reasons[i] = entry.Position // if it has a text, that is no content
		}
	}
	texts, err := shard.Texts(ctx, reasons)
	for i := range history {
		history[i].Reason = string(texts[reasons[i]])
	}
	return history, err
}

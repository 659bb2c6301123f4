package command

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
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
	a, err := visible(record, owner)
	return a, record.Totals.Counts, err
}

func visible(record dbproxy.Record, owner idgen.MID) (archive.Archive, error) {
	a, err := archive.Decode(record.AID, record.State, record.Texts)
	if err == nil && (!a.Exists() || a.Purged || owner != 0 && a.MID != owner) {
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

// Timeline returns every task that an archive has had, oldest first, and the archive itself.
func (s *Service) Timeline(ctx context.Context, owner idgen.MID, aid idgen.AID) (archive.Archive, []*flow.Span, error) {
	shard := s.store.ShardOf(aid)
	record, head, err := shard.Record(ctx, aid)
	if err != nil {
		return archive.Archive{}, nil, err
	}
	a, err := visible(record, owner)
	if err != nil {
		return a, nil, err
	}
	entries, err := shard.History(ctx, aid)
	if err != nil {
		return a, nil, err
	}
	entries = slices.DeleteFunc(entries, func(e events.Entry) bool { return e.Position > record.Position })
	slices.SortFunc(entries, func(a, b events.Entry) int { return cmp.Compare(a.Position, b.Position) })
	entries = append(entries, events.Entry{})
	var timeline flow.Timeline
	for i, entry := range entries[:len(entries)-1] {
		if err := timeline.Add(entry, entries[i+1]); err != nil {
			return a, nil, err
		}
	}
	return a, timeline.Spans(head.Now), nil
}

// Messages reads the texts that explain an archive's spans and their attempts.
func (s *Service) Messages(ctx context.Context, aid idgen.AID, spans []*flow.Span) (events.Texts, error) {
	var positions []events.Position
	for _, span := range spans {
		positions = append(positions, span.Message)
		for _, attempt := range span.Attempts {
			positions = append(positions, attempt.Message)
		}
	}
	messages := events.Texts{}
	for some := range slices.Chunk(positions, 2000) {
		texts, err := s.store.ShardOf(aid).Texts(ctx, some)
		if err != nil {
			return nil, err
		}
		maps.Copy(messages, texts)
	}
	return messages, nil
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

package query

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/replymem"
)

// Archives reads archives from their shards, so it shows every acknowledged write.
// Where a method takes an owner that is not zero, another creator's archive looks absent.
type Archives struct{ store *dbproxy.Store }

// NewArchives returns the reader of a store's archives.
func NewArchives(store *dbproxy.Store) *Archives { return &Archives{store: store} }

func (q *Archives) shardOf(aid idgen.AID) *dbproxy.Shard {
	return q.store.ShardOf(archive.Kind.Stream(aid))
}

// Get reads an archive.
func (q *Archives) Get(ctx context.Context, owner idgen.MID, aid idgen.AID) (archive.Archive, archive.Counts, error) {
	record, _, err := command.Archives(q.shardOf(aid)).Record(ctx, aid)
	if err != nil {
		return archive.Archive{}, archive.Counts{}, err
	}
	a, err := visible(record, owner)
	if err == nil {
		err = replymem.Reserve(ctx, record.Bytes())
	}
	return a, record.Totals.Counts, err
}

// checkVisible fails as Get does, without reading the texts.
func (q *Archives) checkVisible(ctx context.Context, owner idgen.MID, aid idgen.AID) error {
	records, err := command.Archives(q.shardOf(aid)).Snapshots(ctx, []idgen.AID{aid})
	if err != nil {
		return err
	} else if len(records) == 0 {
		return archive.ErrNotFound
	}
	state, err := archive.DecodeState(records[0].State)
	if err == nil && absentTo(owner, state) {
		return archive.ErrNotFound
	}
	return err
}

func absentTo(owner idgen.MID, a archive.State) bool {
	return !a.Exists() || a.Purged() || owner != 0 && a.MID() != owner
}

func visible(record dbproxy.Record[idgen.AID], owner idgen.MID) (archive.Archive, error) {
	a, err := archive.Decode(record.ID, record.State, record.Texts)
	if err == nil && absentTo(owner, a.State) {
		return archive.Archive{}, archive.ErrNotFound
	}
	return a, err
}

// records reads as many of the first archives as make a page, and returns how many that is. An aid that repeats counts each time.
func (q *Archives) records(ctx context.Context, aids []idgen.AID) (found map[idgen.AID]dbproxy.Record[idgen.AID], count int, err error) {
	if count, err = command.AwaitPage(ctx, q.store, aids); err != nil {
		return nil, 0, err
	}
	records, err := dbproxy.Gather(q.store, func(shard *dbproxy.Shard) (records []dbproxy.Record[idgen.AID], err error) {
		if here := command.Archives(shard).OnShard(aids[:count]); len(here) > 0 {
			records, _, err = command.Archives(shard).Records(ctx, here)
		}
		return records, err
	})
	found = make(map[idgen.AID]dbproxy.Record[idgen.AID], len(records))
	for _, record := range records {
		found[record.ID] = record
	}
	return found, count, err
}

// Counted is an archive with its counts.
type Counted struct {
	archive.Archive
	Counts archive.Counts
}

// GetPage reads as many of the first archives as make a page, with their runs, and returns how
// many that is. It leaves out those that are absent or purged.
func (q *Archives) GetPage(ctx context.Context, aids []idgen.AID) (found map[idgen.AID]Counted, count int, err error) {
	records, count, err := q.records(ctx, aids)
	if err != nil {
		return nil, 0, err
	}
	found = make(map[idgen.AID]Counted, len(records))
	for aid, record := range records {
		a, err := archive.Kind.Load(aid, record.Snapshot, record.Texts)
		if err != nil {
			return nil, 0, err
		}
		if !a.Erased() {
			found[aid] = Counted{Archive: *a, Counts: record.Totals.Counts}
		}
	}
	return found, count, nil
}

// Export reads archives as rows, in order, and returns the aids for which it had no room. One that is absent has no row.
func (q *Archives) Export(ctx context.Context, owner idgen.MID, aids []idgen.AID) (rows []*apiv1.ImportRow, remaining []idgen.AID, err error) {
	records, count, err := q.records(ctx, aids)
	if err != nil {
		return nil, nil, err
	}
	for _, aid := range aids[:count] {
		a, err := visible(records[aid], owner)
		if err == nil {
			rows = append(rows, a.Row(records[aid].Totals.Counts))
		} else if !errors.Is(err, archive.ErrNotFound) {
			return nil, nil, err
		}
	}
	return rows, aids[count:], nil
}

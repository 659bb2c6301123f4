package legacy

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

const (
	// chunkSize is about the most archives in memory at once.
	chunkSize = 2000

	firstAID idgen.AID = math.MinInt64 // A legacy id need not be a valid aid.
	lastAID  idgen.AID = math.MaxInt64
)

func newSweep() *Sweep { return &Sweep{After: firstAID} }

// sides reads archives from our shards and from the legacy tables, in pairs.
type sides struct {
	store  *dbproxy.Store
	source *source
}

// after returns the archives that follow an aid on either side. It also returns the
// aid up to which that is all of them, which is lastAID at the end.
func (s sides) after(ctx context.Context, after idgen.AID, limit int) (pairs []mapping.Pair, last idgen.AID, err error) {
	share := limit/len(s.store.Shards()) + 1
	pages, err := dbproxy.Gather(s.store, func(shard *dbproxy.Shard) ([]dbproxy.Page[idgen.AID], error) {
		page, err := command.Archives(shard).PageAfter(ctx, after, share)
		return []dbproxy.Page[idgen.AID]{page}, err
	})
	if err != nil {
		return nil, 0, err
	}
	var records []dbproxy.Record[idgen.AID]
	last = lastAID
	for _, page := range pages {
		records = append(records, page.Records...)
		if page.Through != idgen.MaxAID {
			last = min(last, page.Through)
		}
	}
	var rows []*mapping.Row
	err = s.source.transact(ctx, func(tx mapping.Session) (err error) {
		rows, err = s.source.Between(ctx, tx, after, last, limit)
		return err
	})
	if err != nil {
		return nil, 0, err
	} else if len(rows) == limit {
		last = rows[limit-1].AID
	}
	pairs, err = pair(rows, slices.DeleteFunc(records, func(r dbproxy.Record[idgen.AID]) bool { return r.ID > last }))
	return pairs, last, err
}

// among returns those of the archives that either side has.
func (s sides) among(ctx context.Context, aids []idgen.AID) ([]mapping.Pair, error) {
	if len(aids) == 0 {
		return nil, nil
	}
	records, err := dbproxy.Gather(s.store, func(shard *dbproxy.Shard) (records []dbproxy.Record[idgen.AID], err error) {
		archives := command.Archives(shard)
		if own := archives.OnShard(aids); len(own) > 0 {
			records, _, err = archives.Records(ctx, own)
		}
		return records, err
	})
	if err != nil {
		return nil, err
	}
	var rows []*mapping.Row
	err = s.source.transact(ctx, func(tx mapping.Session) (err error) {
		rows, err = s.source.Among(ctx, tx, aids)
		return err
	})
	if err != nil {
		return nil, err
	}
	return pair(rows, records)
}

// pair matches rows with records. It leaves out the archives that were made here before the adoption, and that legacy has no row for.
func pair(rows []*mapping.Row, records []dbproxy.Record[idgen.AID]) (pairs []mapping.Pair, err error) {
	slices.SortFunc(records, func(a, b dbproxy.Record[idgen.AID]) int { return cmp.Compare(a.ID, b.ID) })
	pairs = make([]mapping.Pair, 0, max(len(rows), len(records)))
	for row, record := range diff.Pairs(rows, func(r *mapping.Row) idgen.AID { return r.AID }, records, func(r dbproxy.Record[idgen.AID]) idgen.AID { return r.ID }) {
		var p mapping.Pair
		if record != nil {
			p.AID, p.Counts = record.ID, record.Totals.Counts
			if p.Ours, err = archive.Decode(record.ID, record.State, record.Texts); err != nil {
				return nil, err
			}
		}
		if row != nil {
			p.AID, p.Row = (*row).AID, *row
		}
		if p.Row != nil || p.Ours.Shared() {
			pairs = append(pairs, p)
		}
	}
	return pairs, nil
}

// differences returns the fields in which the sides disagree. It adds mapping.Whole for an archive
// that has yet to be adopted, and for a row with faults that would otherwise go unnoticed.
func (s sides) differences(p mapping.Pair) []mapping.Field {
	fields := s.source.Differences(p)
	if !p.Ours.Shared() || len(fields) == 0 && p.Row != nil && len(p.Row.Faults) > 0 {
		return append(slices.DeleteFunc(fields, func(f mapping.Field) bool { return f == mapping.Whole }), mapping.Whole)
	}
	return fields
}

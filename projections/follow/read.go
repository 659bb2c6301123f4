package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// The ways in which a mark can stop being a point in its shard's history.
var (
	ErrNewEra = fault.New(fault.Precondition, "NEW_ERA",
		"the shard was restored or lost history since that point; start again from the beginning")
	ErrHistoryLost = fault.New(fault.Precondition, "HISTORY_LOST",
		"the shard's log no longer holds the entry at that point; start again from the beginning")
)

// Lost reports whether err says that a mark is no longer in its shard's history. Whoever holds the mark must start over.
func Lost(err error) bool { return errors.Is(err, ErrNewEra) || errors.Is(err, ErrHistoryLost) }

// ReportLoss takes the error of a read from a stored mark. If the mark shows a loss that the shard does not know of, it has
// the shard begin a new era, which tells every other follower, and returns ErrNewEra. Otherwise it returns the error as it is.
// Keep the mark until then, since it may be the only evidence. Never report for a caller's cursor, which anybody can make up.
func ReportLoss(ctx context.Context, shard *dbproxy.Shard, stored eventlog.Mark, err error) error {
	if !errors.Is(err, ErrHistoryLost) {
		return err
	}
	return cmp.Or(shard.ReportLoss(ctx, stored.Era), error(ErrNewEra))
}

// Page is a run of a shard's changes.
type Page struct {
	Entries []eventlog.Entry // of streams of every kind
	Totals  []dbproxy.TotalsChange[idgen.AID]
	Next    eventlog.Mark // to read on from
}

// Archives yields the entries of archives, and passes over those of other kinds of stream.
func (p Page) Archives() iter.Seq2[idgen.AID, eventlog.Entry] {
	return func(yield func(idgen.AID, eventlog.Entry) bool) {
		for _, entry := range p.Entries {
			if aid := archive.AIDOf(entry); aid != 0 && !yield(aid, entry) {
				return
			}
		}
	}
}

// Read returns up to limit entries and up to limit changes of totals, on the way from a mark to an end that the
// shard has been seen to reach. It may go past the end. It runs no query for a part in which the two marks agree.
func Read(ctx context.Context, shard *dbproxy.Shard, from, end eventlog.Mark, limit int) (page Page, err error) {
	page.Next = from
	if from.Era != end.Era || from.Position != end.Position || from.Sequence > end.Sequence {
		if page, _, err = ReadLog(ctx, shard, from, limit); err != nil {
			return Page{}, err
		}
		if len(page.Entries) == 0 && from.Position < end.Position {
			return Page{}, fmt.Errorf("the log ends at position %d, before its head at %d", from.Position, end.Position)
		}
	}
	page.Totals, page.Next.Sequence, err = ReadTotals(ctx, shard, from.Sequence, end.Sequence, limit)
	return page, err
}

// ReadLog returns up to limit entries that follow a mark, and the head as it was afterwards. It never skips one: a mark of
// another era, beyond the head or on an entry that has been replaced is an error, and so is a gap. Position zero is the start of any era.
func ReadLog(ctx context.Context, shard *dbproxy.Shard, from eventlog.Mark, limit int) (Page, dbproxy.Head, error) {
	// The mark's own entry is read again, to see that it is still there.
	overlap := min(from.Position, 1)
	entries, head, err := shard.Log(ctx, from.Position-overlap, limit+int(overlap))
	switch {
	case err != nil:
		return Page{}, head, err
	case overlap > 0 && head.Era != from.Era:
		return Page{}, head, ErrNewEra
	case overlap > 0 && (len(entries) == 0 || !isAt(entries[0], from)), head.Era == from.Era && head.Sequence < from.Sequence:
		return Page{}, head, ErrHistoryLost
	}
	page := Page{Entries: entries[overlap:], Next: head.Mark(from.Position)}
	page.Next.Sequence = from.Sequence
	for _, entry := range page.Entries {
		page.Next.Position++
		if entry.Position != page.Next.Position {
			return Page{}, head, fmt.Errorf("the log of shard %d has a gap at position %d", head.Shard, page.Next.Position)
		}
	}
	if len(entries) > 0 {
		page.Next.Check = entries[len(entries)-1].Check()
	}
	return page, head, nil
}

func isAt(entry eventlog.Entry, mark eventlog.Mark) bool {
	return entry.Position == mark.Position && (mark.Check == 0 || entry.Check() == mark.Check)
}

// ReadTotals is Read for the totals alone. A shard keeps only each archive's latest totals, so an archive comes at most once.
func ReadTotals(ctx context.Context, shard *dbproxy.Shard, from, end eventlog.Sequence, limit int) (changes []dbproxy.TotalsChange[idgen.AID], next eventlog.Sequence, err error) {
	if from >= end || limit == 0 {
		return nil, from, nil
	}
	if changes, _, err = command.Archives(shard).ChangedTotals(ctx, from, limit); err != nil {
		return nil, from, err
	}
	if len(changes) > 0 {
		next = changes[len(changes)-1].Sequence
	}
	if len(changes) < limit { // Other rows take sequences too, so the last change may be short of the end.
		next = max(next, end)
	}
	return changes, next, nil
}

// Check fails unless the shard's history still leads on from a mark.
func Check(ctx context.Context, shard *dbproxy.Shard, mark eventlog.Mark) error {
	_, _, err := ReadLog(ctx, shard, mark, 0)
	return err
}

// End returns the mark after everything that the shard holds now, with its Check.
func End(ctx context.Context, shard *dbproxy.Shard) (eventlog.Mark, error) {
	head, err := shard.Head(ctx)
	if err != nil {
		return eventlog.Mark{}, err
	}
	page, _, err := ReadLog(ctx, shard, head.End(), 0)
	return page.Next, err
}

// Heads returns the mark after everything that each shard holds now, in order of shard and without a Check.
func Heads(ctx context.Context, store *dbproxy.Store) (eventlog.Cursor, error) {
	ends, err := dbproxy.Gather(store, func(shard *dbproxy.Shard) ([]eventlog.Mark, error) {
		head, err := shard.Head(ctx)
		return []eventlog.Mark{head.End()}, err
	})
	if err != nil {
		return nil, err
	}
	return ends, nil
}

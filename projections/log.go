package projections

import (
	"context"
	"fmt"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

// The ways in which a mark can stop being a point in its shard's log.
var (
	ErrNewEra = fault.New(fault.Precondition, "NEW_ERA",
		"the shard was restored or lost history since that point; start again from the beginning")
	ErrHistoryLost = fault.New(fault.Precondition, "HISTORY_LOST",
		"the shard's log no longer holds the entry at that point; start again from the beginning")
)

// LogPage is a run of a shard's log.
type LogPage struct {
	Entries []eventlog.Entry
	Next    eventlog.Mark // to read on from
	Head    dbproxy.Head
}

// ReadLog returns up to limit entries that follow a mark. It never skips one: a
// mark of another era, beyond the log's end or on an entry that has been
// replaced is an error, and so is a gap. Position zero is the start of any era.
func ReadLog(ctx context.Context, shard *dbproxy.Shard, from eventlog.Mark, limit int) (LogPage, error) {
	overlap := min(from.Position, 1)
	entries, head, err := shard.Log(ctx, from.Position-overlap, limit+int(overlap))
	if err != nil {
		return LogPage{}, err
	}
	if overlap > 0 {
		if head.Era != from.Era {
			return LogPage{}, ErrNewEra
		}
		if len(entries) == 0 || entries[0].Position != from.Position || from.Check != 0 && entries[0].Check() != from.Check {
			return LogPage{}, ErrHistoryLost
		}
	}

	page := LogPage{Entries: entries[overlap:], Next: head.Mark(from.Position), Head: head}
	for _, entry := range page.Entries {
		if page.Next.Position++; entry.Position != page.Next.Position {
			return LogPage{}, fmt.Errorf("the log of shard %d has a gap at position %d", head.Shard, page.Next.Position)
		}
	}
	if len(entries) > 0 {
		page.Next.Check = entries[len(entries)-1].Check()
	}
	return page, nil
}

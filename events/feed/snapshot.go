package feed

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

const (
	scanChunk = 100
	// maxScans ends a page in a long run of archives that are not public.
	maxScans = 100
)

// SnapshotPage is some of the public archives.
type SnapshotPage struct {
	Events []topicv1.Event
	Token  string // for the next page; empty on the last
	Cursor string // on the last page
}

// Snapshot returns the page that a token names, or the first.
//
// Its cursor is taken before the first archive is read. So what changes during
// the scan is told again after it, and whole events make that harmless.
func (f *Feed) Snapshot(ctx context.Context, token string, limit int) (page SnapshotPage, err error) {
	cursor, at, err := f.openSnapshot(ctx, token)
	if err != nil {
		return page, err
	}
	shards, bytes := f.store.Shards(), 0
	full := func() bool { return len(page.Events) == limit || bytes >= pageBytes }
	for scans := 0; scans < maxScans && !full(); scans++ {
		scan, err := salvagedPage(ctx, shards[at.Shard], idgen.AID(at.Position))
		if err != nil {
			return page, err
		}
		for i := 0; i < len(scan.Records) && !full(); i++ {
			item, err := projections.ItemOf(scan.Records[i], scan.Head.Era)
			if err != nil {
				return page, err
			}
			if at.Position = eventlog.Position(item.AID); item.Shown() != 0 {
				event := topics.Snapshot(at.Shard, item.Archive)
				page.Events, bytes = append(page.Events, event), bytes+proto.Size(event.Data)
			}
		}
		if scan.Through == idgen.MaxAID && !full() {
			if at = (eventlog.Mark{Shard: at.Shard + 1}); int(at.Shard) == len(shards) {
				page.Cursor = cursor.String()
				return page, nil
			}
		}
	}
	page.Token = fmt.Sprintf("%s~%s", eventlog.Cursor{at}, cursor)
	return page, nil
}

// salvagedPage reads the archives that follow an aid, after the salvage of the era that they are read in.
func salvagedPage(ctx context.Context, shard *dbproxy.Shard, after idgen.AID) (dbproxy.Page[idgen.AID], error) {
	for era := shard.Era(); ; {
		if err := shard.AwaitSalvage(ctx, era, dbproxy.NoWitness); err != nil {
			return dbproxy.Page[idgen.AID]{}, err
		}
		page, err := command.Archives(shard).PageAfter(ctx, after, scanChunk)
		if err != nil || page.Head.Era == era {
			return page, err
		}
		era = page.Head.Era
	}
}

// openSnapshot returns a snapshot's cursor, and the shard and the aid that its scan has reached.
func (f *Feed) openSnapshot(ctx context.Context, token string) (cursor Cursor, at eventlog.Mark, err error) {
	if token == "" {
		cursor, err = f.Open(ctx, topicv1.PublicTopic, Now)
		return cursor, at, err
	}
	reached, rest, _ := strings.Cut(token, "~")
	marks, err := eventlog.ParseCursor(reached, len(f.store.Shards()))
	if err != nil || len(marks) != 1 {
		return cursor, at, eventlog.ErrBadCursor
	}
	cursor, err = ParseCursor(topicv1.PublicTopic, rest, len(f.store.Shards()))
	return cursor, marks[0], err
}

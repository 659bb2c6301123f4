package feed

import (
	"context"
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
	at, err := f.openSnapshot(ctx, token)
	if err != nil {
		return page, err
	}
	shards, bytes := f.store.Shards(), 0
	full := func() bool { return len(page.Events) == limit || bytes >= pageBytes }
	for scans := 0; scans < maxScans && !full(); scans++ {
		scan, err := salvagedPage(ctx, shards[at.shard], at.after)
		if err != nil {
			return page, err
		}
		for i := 0; i < len(scan.Records) && !full(); i++ {
			item, err := projections.ItemOf(scan.Records[i], scan.Head.Era)
			if err != nil {
				return page, err
			}
			at.after = item.AID
			if item.Shown() != 0 {
				event := topics.Snapshot(at.shard, item.Archive)
				page.Events, bytes = append(page.Events, event), bytes+proto.Size(event.Data)
			}
		}
		if scan.Through == idgen.MaxAID && !full() {
			at.shard, at.after = at.shard+1, 0
			if int(at.shard) == len(shards) {
				page.Cursor = FormatCursor(topicv1.PublicTopic, at.cursor)
				return page, nil
			}
		}
	}
	page.Token = at.String()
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

// snapshotToken is how far a snapshot's scan has come.
type snapshotToken struct {
	cursor eventlog.Cursor // of the public topic, from before the scan
	shard  idgen.Shard
	after  idgen.AID
}

// String encodes the shard and the aid as a cursor of their own, which gives them a checksum.
func (t snapshotToken) String() string {
	scanned := eventlog.Cursor{encodeNumber(t.shard, t.after)}
	return scanned.String() + "~" + FormatCursor(topicv1.PublicTopic, t.cursor)
}

// openSnapshot decodes a token. The empty one begins a snapshot.
func (f *Feed) openSnapshot(ctx context.Context, token string) (snapshotToken, error) {
	if token == "" {
		now, err := f.Open(ctx, topicv1.PublicTopic, Now)
		return snapshotToken{cursor: now.Cursor}, err
	}
	first, rest, _ := strings.Cut(token, "~")
	scanned, err := eventlog.ParseCursor(first, len(f.store.Shards()))
	if err != nil || len(scanned) != 1 {
		return snapshotToken{}, eventlog.ErrBadCursor
	}
	cursor, err := ParseCursor(topicv1.PublicTopic, rest, len(f.store.Shards()))
	return snapshotToken{cursor: cursor, shard: scanned[0].Shard, after: decodeNumber[idgen.AID](scanned[0])}, err
}

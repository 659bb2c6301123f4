package sweep

import (
	"context"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/media"
)

const ownedPage = 500

// usage is every upload that any revision of an archive has had.
type usage struct {
	uploads map[media.ID]bool
	purged  bool
}

func usageOf(ctx context.Context, store *dbproxy.Store, aid idgen.AID) (usage, error) {
	used, archives := usage{uploads: map[media.ID]bool{}}, command.Archives(store.ShardOf(archive.Kind.Stream(aid)))
	for after, more := eventlog.Version(0), true; more; {
		entries, cut, _, err := archives.EntryPage(ctx, aid, eventlog.TypeChange, after)
		if err != nil {
			return used, err
		}
		for _, entry := range entries {
			event, err := storedpb.EventOf(entry)
			if err != nil {
				return used, err
			}
			for _, id := range event.GetUploads() {
				used.uploads[media.ID(id)] = true
			}
			after, used.purged = entry.Version, event.GetAfter().GetPurged()
		}
		more = cut
	}
	return used, nil
}

// users finds the archives that use uploads. It remembers what it has read, for one page of uploads.
type users struct {
	store     *dbproxy.Store
	byArchive map[idgen.AID]usage
	byCreator map[idgen.MID]map[media.ID][]idgen.AID
}

func newUsers(store *dbproxy.Store) *users {
	return &users{store: store, byArchive: map[idgen.AID]usage{}, byCreator: map[idgen.MID]map[media.ID][]idgen.AID{}}
}

func (f *users) usageOf(ctx context.Context, aid idgen.AID) (used usage, err error) {
	used, known := f.byArchive[aid]
	if !known {
		if used, err = usageOf(ctx, f.store, aid); err == nil {
			f.byArchive[aid] = used
		}
	}
	return used, err
}

// settlementOf returns what the archives say of an upload that is due, as of a head of its shard.
func (f *users) settlementOf(ctx context.Context, head dbproxy.Head, u *upload.State, mayEnd bool) (order upload.Settle, err error) {
	order = upload.Settle{Version: u.Version(), MayEnd: mayEnd}
	doubtful := u.Doubtful(head.Now)
	for _, aid := range doubtful {
		used, err := f.usageOf(ctx, aid)
		if err != nil {
			return order, err
		}
		if used.uploads[u.ID] && !used.purged {
			order.Used = append(order.Used, aid)
		} else {
			order.Unused = append(order.Unused, aid)
		}
	}
	if !mayEnd || !u.MayLackClaim(head.Era, f.store.LatestEra()) {
		return order, nil
	}

	if len(doubtful) > 0 {
		order.MayEnd = false // The next round looks, if no claim is left.
		return order, nil
	}
	mid := u.Sender().MID
	if f.byCreator[mid] == nil {
		if f.byCreator[mid], err = f.filesOf(ctx, mid); err != nil {
			return order, err
		}
	}
	order.Found = f.byCreator[mid][u.ID]
	return order, nil
}

// filesOf reads the logs of all of a creator's archives, and returns those that keep each upload.
func (f *users) filesOf(ctx context.Context, mid idgen.MID) (map[media.ID][]idgen.AID, error) {
	files := map[media.ID][]idgen.AID{}
	for _, shard := range f.store.Shards() {
		for after := idgen.AID(0); ; {
			aids, err := command.Archives(shard).OwnedBy(ctx, mid, after, ownedPage)
			if err != nil {
				return nil, err
			} else if len(aids) == 0 {
				break
			}
			for _, aid := range aids {
				used, err := usageOf(ctx, f.store, aid)
				if err != nil {
					return nil, err
				} else if used.purged {
					continue
				}
				for id := range used.uploads {
					files[id] = append(files[id], aid)
				}
			}
			after = aids[len(aids)-1]
		}
	}
	return files, nil
}

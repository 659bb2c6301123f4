package public

import (
	"context"
	"errors"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

const (
	// A shard's answer is used for answerLife. That and confirmTimeout add up to trustFor, the longest that a takedown may go unnoticed.
	answerLife     = 2 * time.Second
	confirmTimeout = 2 * time.Second
	maxAnswers     = 1 << 16
	// maxQuestions is how many of a shard's connections viewers may use.
	maxQuestions = 2
	// maxChanges is the most of an archive's changes that are searched for a takedown.
	maxChanges = 1000
)

// viewID names what viewers see of an archive from one version on.
type viewID struct {
	aid     idgen.AID
	version eventlog.Version
}

func viewIDOf(view *apiv1.PublicArchive) viewID {
	return viewID{aid: idgen.AID(view.GetAid()), version: eventlog.Version(view.GetVersion())}
}

// confirmer asks the shards whether archives have closed, with a bounded load on them.
type confirmer struct {
	store   *dbproxy.Store
	asking  dbproxy.PerShard[semaphore.Weighted] // bounds the questions under way
	answers *otter.Cache[viewID, bool]
}

func newConfirmer(store *dbproxy.Store) *confirmer {
	c := &confirmer{store: store, answers: otter.Must(&otter.Options[viewID, bool]{
		MaximumSize: maxAnswers, ExpiryCalculator: otter.ExpiryWriting[viewID, bool](answerLife),
	})}
	c.asking.New = func(idgen.Shard) *semaphore.Weighted { return semaphore.NewWeighted(maxQuestions) }
	return c
}

func (c *confirmer) close() { c.answers.StopAllGoroutines() }

// closed reports, for some views of one shard's archives, whether the archive is closed or has been since the view.
func (c *confirmer) closed(ctx context.Context, shard idgen.Shard, views []viewID) (map[viewID]bool, error) {
	closed, err := c.answers.BulkGet(ctx, views, otter.BulkLoaderFunc[viewID, bool](func(ctx context.Context, views []viewID) (map[viewID]bool, error) {
		// Other viewers may wait for this answer, so it goes on if its own viewer leaves.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmTimeout)
		defer cancel()
		if c.asking.Of(shard).Acquire(ctx, 1) != nil {
			return nil, ErrOverloaded
		}
		defer c.asking.Of(shard).Release(1)
		closed, err := askShard(ctx, c.store.Shards()[shard], views)
		if err != nil && !errors.Is(err, dbproxy.ErrProgramTooOld) {
			return nil, dbproxy.ErrDown.Because(err)
		}
		return closed, err
	}))
	if err == nil {
		err = ctx.Err() // BulkGet leaves out what it had no time to ask.
	}
	return closed, err
}

func askShard(ctx context.Context, shard *dbproxy.Shard, views []viewID) (map[viewID]bool, error) {
	aids := make([]idgen.AID, len(views))
	for i, view := range views {
		aids[i] = view.aid
	}
	records, err := command.Archives(shard).Snapshots(ctx, aids)
	if err != nil {
		return nil, err
	}
	open := map[idgen.AID]eventlog.Version{} // when what viewers see last changed
	for _, record := range records {
		if state, err := archive.DecodeState(record.State); err == nil && state.Shown() != 0 {
			open[record.ID] = state.ShownVersion()
		}
	}

	closed := make(map[viewID]bool, len(views))
	for _, view := range views {
		changed, isOpen := open[view.aid]
		closed[view] = !isOpen
		if changed > view.version {
			if closed[view], err = closedSince(ctx, shard, view); err != nil {
				return nil, err
			}
		}
	}
	return closed, nil
}

// closedSince searches an open archive's changes since a view for a takedown. In doubt it reports one.
func closedSince(ctx context.Context, shard *dbproxy.Shard, view viewID) (bool, error) {
	entries, err := command.Archives(shard).Entries(ctx, view.aid, eventlog.TypeChange, view.version, maxChanges)
	for _, entry := range entries {
		if closed, unreadable := closes(entry); closed || unreadable != nil {
			return true, nil //nolint:nilerr // An entry that cannot be read may be the takedown.
		}
	}
	return len(entries) == maxChanges, err
}

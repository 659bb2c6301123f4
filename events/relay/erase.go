package relay

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/idgen"
)

// Overwriting a message takes the broker milliseconds, and an archive may have thousands.
const (
	// eraseFirst is how long erasing may hold up a purge's own event. What is left then is postponed.
	eraseFirst = 250 * time.Millisecond
	// eraseSlice is how long postponed erasing may hold up each batch of events.
	eraseSlice = 20 * time.Millisecond
)

// erasing is the progress of taking purged archives' events off the broker.
type erasing struct {
	aids      []idgen.AID
	positions []events.Position // what is left of the first archive's; empty until they are read
	note      *broker.Erasure   // if it was postponed
}

// erase takes the archives' events off the broker, or leaves a note there to do so.
// The event of a purge is published afterwards, and keeps a late relay from adding earlier ones again.
func (l *lane) erase(ctx context.Context, aids []idgen.AID) error {
	l.erased.Store(true)
	if !l.topic.HasHistory() {
		for _, aid := range aids {
			if err := l.out.Withdraw(ctx, aid); err != nil {
				return err
			}
		}
		return nil
	}
	for work := (&erasing{aids: aids}); ; {
		if err := l.eraseFor(ctx, work, eraseFirst); err != nil || len(work.aids) == 0 {
			return err
		}
		// If the broker has no room for a note, the topic has to wait.
		if l.out.PostponeErasure(ctx, work.aids) == nil {
			l.postponed = true
			return nil
		}
	}
}

// erasePostponed does a little of the erasing that has been postponed, and reports whether there may be more.
func (l *lane) erasePostponed(ctx context.Context) (more bool, err error) {
	if !l.postponed {
		return false, nil
	}
	if l.erasing == nil {
		note, err := l.out.NextErasure(ctx)
		if err != nil {
			return false, err
		}
		if note == nil {
			l.postponed = false
			return false, nil
		}
		l.erasing = &erasing{aids: note.AIDs, note: note}
	}
	if err := l.eraseFor(ctx, l.erasing, eraseSlice); err != nil || len(l.erasing.aids) > 0 {
		return true, err
	}
	note := l.erasing.note
	l.erasing = nil
	return true, l.out.FinishErasure(ctx, note)
}

// eraseFor works until all is erased or the time is up, and always makes some progress.
func (l *lane) eraseFor(ctx context.Context, work *erasing, limit time.Duration) (err error) {
	until := time.Now().Add(limit)
	for len(work.aids) > 0 {
		if len(work.positions) == 0 {
			if work.positions, err = l.beforePurge(ctx, work.aids[0]); err != nil {
				return err
			}
		}
		if work.positions, err = l.out.Erase(ctx, work.aids[0], work.positions, until); err != nil {
			return err
		}
		if len(work.positions) == 0 {
			work.aids = work.aids[1:]
		}
		if time.Now().After(until) {
			break
		}
	}
	return nil
}

// beforePurge returns, in order, the positions of an archive's entries before the event
// of its purge. It returns none if the log has no purge, which a restore can have undone.
func (l *lane) beforePurge(ctx context.Context, aid idgen.AID) (positions []events.Position, _ error) {
	var last events.Entry // of the archive's own stream
	for entries, err := range l.shard.Histories(ctx, aid-1, aid) {
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			positions = append(positions, e.Position)
			if e.Kind == events.KindArchive {
				last = e
			}
		}
	}
	if last.Position == 0 {
		return nil, nil
	}
	if event, err := last.Event(); err != nil || event.GetPurged() == nil {
		return nil, err
	}
	slices.Sort(positions)
	return slices.DeleteFunc(positions, func(p events.Position) bool { return p >= last.Position }), nil
}

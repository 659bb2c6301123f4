package relay

import (
	"context"
	"slices"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/idgen"
)

// Overwriting a message takes the broker milliseconds, and an archive may have thousands.
const (
	// eraseFirst messages are erased before a purge's own event is published. The rest are postponed.
	eraseFirst = 32
	// eraseSlice postponed messages are erased after each batch of events.
	eraseSlice = 4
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
		if err := l.eraseSome(ctx, work, eraseFirst); err != nil || len(work.aids) == 0 {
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
	if err := l.eraseSome(ctx, l.erasing, eraseSlice); err != nil || len(l.erasing.aids) > 0 {
		return true, err
	}
	note := l.erasing.note
	l.erasing = nil
	return true, l.out.FinishErasure(ctx, note)
}

// eraseSome goes on with the work for at most so many messages.
func (l *lane) eraseSome(ctx context.Context, work *erasing, most int) (err error) {
	for len(work.aids) > 0 && most > 0 {
		if len(work.positions) == 0 {
			if work.positions, err = l.beforePurge(ctx, work.aids[0]); err != nil {
				return err
			}
		}
		n := min(most, len(work.positions))
		if err := l.out.Erase(ctx, work.aids[0], work.positions[:n]); err != nil {
			return err
		}
		work.positions, most = work.positions[n:], most-max(n, 1)
		if len(work.positions) == 0 {
			work.aids = work.aids[1:]
		}
	}
	return nil
}

// beforePurge returns, in order, the positions of an archive's events on the topic before
// that of its purge. It returns none if the log has no purge, which a restore can have undone.
func (l *lane) beforePurge(ctx context.Context, aid idgen.AID) ([]events.Position, error) {
	var positions []events.Position
	var purge events.Position
	for entries, err := range l.shard.Histories(ctx, aid-1, aid) {
		if err != nil {
			return nil, err
		}
		changes, err := topics.Decode(l.at.Mark, entries)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			if c.Purges() {
				purge = c.Position
			} else if c.On(l.topic) {
				positions = append(positions, c.Position)
			}
		}
	}
	slices.Sort(positions)
	return slices.DeleteFunc(positions, func(p events.Position) bool { return p >= purge }), nil
}

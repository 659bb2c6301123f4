package relay

import (
	"context"
	"slices"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/idgen"
)

// budget limits how long a partition erases before it goes back to publishing.
type budget struct {
	messages int
	time     time.Duration
}

// Overwriting a message takes the broker tens of milliseconds. An archive may have thousands, and every partition may have some.
var (
	// beforeAnnouncing is spent before a purge's own event is published. What is left then is postponed.
	beforeAnnouncing = budget{messages: 32, time: time.Second}
	// betweenPages is spent on postponed erasing after each page of events.
	betweenPages = budget{messages: 4, time: 200 * time.Millisecond}
)

// erasing is the progress of taking purged archives' events off the broker.
type erasing struct {
	aids      []idgen.AID
	positions []eventlog.Position // what is left of the first archive's; empty until they are read
	note      *broker.Erasure     // if it was postponed
}

// Erase implements Partition. What it has no time for, it leaves in a note on the broker.
func (p *natsPartition) Erase(ctx context.Context, aids []idgen.AID) error {
	if p.out.Reconnected() {
		return broker.ErrChanged
	}
	p.erased.Store(true)
	if !p.topic.HasHistory() {
		for _, aid := range aids {
			if err := p.out.Withdraw(ctx, aid); err != nil {
				return err
			}
		}
		return nil
	}
	for work := (&erasing{aids: aids}); ; {
		if err := p.eraseSome(ctx, work, beforeAnnouncing); err != nil || len(work.aids) == 0 {
			return err
		}
		// If the broker has no room for a note, the erasing goes on here, and the topic has to wait.
		if p.out.PostponeErasure(ctx, work.aids) == nil {
			p.postponed = true
			return nil
		}
	}
}

// erasePostponed does a little of the erasing that has been postponed, and reports whether there may be more.
func (p *natsPartition) erasePostponed(ctx context.Context) (more bool, err error) {
	if !p.postponed {
		return false, nil
	}
	if p.erasing == nil {
		note, err := p.out.NextErasure(ctx)
		if err != nil {
			return false, err
		}
		if note == nil {
			p.postponed = false
			return false, nil
		}
		p.erasing = &erasing{aids: note.AIDs, note: note}
	}
	if err := p.eraseSome(ctx, p.erasing, betweenPages); err != nil || len(p.erasing.aids) > 0 {
		return true, err
	}
	note := p.erasing.note
	p.erasing = nil
	return true, p.out.FinishErasure(ctx, note)
}

// eraseSome goes on with the work until that or the budget ends.
func (p *natsPartition) eraseSome(ctx context.Context, work *erasing, limit budget) error {
	inTime, cancel := context.WithTimeout(ctx, limit.time)
	defer cancel()
	for n := 0; n < limit.messages && len(work.aids) > 0; n++ {
		done, ok := p.broker.TurnToErase(inTime)
		if !ok {
			break
		}
		err := p.eraseOne(ctx, work)
		done()
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// eraseOne takes the work a step further, which erases at most one message.
func (p *natsPartition) eraseOne(ctx context.Context, work *erasing) (err error) {
	if len(work.positions) == 0 {
		if work.positions, err = p.beforePurge(ctx, work.aids[0]); err != nil {
			return err
		}
	}
	if len(work.positions) > 0 {
		if work.positions, err = p.out.EraseNext(ctx, work.aids[0], work.positions); err != nil {
			return err
		}
	}
	if len(work.positions) == 0 {
		work.aids = work.aids[1:]
	}
	return nil
}

// beforePurge returns, in order, the positions of an archive's events on the topic before
// that of its purge. It returns none if the log has no purge, which a restore can have undone.
func (p *natsPartition) beforePurge(ctx context.Context, aid idgen.AID) ([]eventlog.Position, error) {
	var positions []eventlog.Position
	var purge eventlog.Position
	for entries, err := range command.Archives(p.shard).Histories(ctx, aid-1, aid) {
		if err != nil {
			return nil, err
		}
		changes, err := topics.Decode(eventlog.Mark{}, entries)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			if c.Purges() {
				purge = c.Position
			} else if c.On(p.topic) {
				positions = append(positions, c.Position)
			}
		}
	}
	slices.Sort(positions)
	return slices.DeleteFunc(positions, func(at eventlog.Position) bool { return at >= purge }), nil
}

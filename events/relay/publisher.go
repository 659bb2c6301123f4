package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// pageSize is small because every publisher may hold a page at once, in several forms.
const pageSize = 256

// publisher is the handler that publishes one topic of one shard.
type publisher struct {
	store   *dbproxy.Store
	shard   *dbproxy.Shard
	topic   topicv1.Topic
	sink    Sink
	log     *slog.Logger
	reached *atomic.Pointer[eventlog.Mark] // a copy of at, for the lag

	out     Partition // nil until it has been opened
	info    PartitionInfo
	at      eventlog.Mark
	resumed bool // at has been set
}

func (p *publisher) step(ctx context.Context) (more bool, err error) {
	if p.out == nil {
		err = p.resume(ctx)
	}
	if err == nil {
		p.resumed = true
		p.reached.Store(new(p.at))
		more, err = p.advance(ctx)
	}
	if err == nil {
		p.reached.Store(new(p.at))
		return more, nil
	}
	p.out = nil
	if errors.Is(err, broker.ErrChanged) {
		return true, nil
	}
	if errors.Is(err, broker.ErrForeign) {
		p.resumed = false
	}
	return false, err
}

// resume opens the partition, and finds the mark to go on from.
func (p *publisher) resume(ctx context.Context) (err error) {
	if p.out, p.info, err = p.sink.Open(ctx, p.topic, p.shard); err != nil {
		return err
	}
	if p.info.Resume != "" {
		return p.resumeFromLast(ctx)
	}
	// Groups may have waited for longer than the retention, so it counts from the partition's creation if nothing better is known.
	from := p.info.Created
	if p.resumed {
		from = time.Now()
	}
	start, err := p.oldest(ctx, from)
	if err != nil {
		return err
	}
	// The partition has become empty, after a purge or a loss, and what this publisher has yet to send may be older than start.
	if p.resumed && p.topic.HasHistory() && (p.at.Era != start.Era || p.at.Position < start.Position) {
		return nil
	}
	p.at = start
	switch {
	case (start.Era > 0 || p.info.Replaced) && time.Since(p.info.Created) < p.info.Retention:
		// Subscribers may have known the store before a restore, or the store whose streams it took.
		return p.resync(ctx)
	case p.resumed:
		// What came before is on the broker, or was lost with a stream whose successor says so.
		return nil
	default:
		return p.noteStart(ctx, start)
	}
}

// resumeFromLast goes on from the first mark in the partition's last message, if the log still has all of its marks.
func (p *publisher) resumeFromLast(ctx context.Context) error {
	marks, err := parseResume(p.topic, p.info.Resume, len(p.store.Shards()))
	if err != nil {
		return err
	}
	for _, mark := range slices.Backward(marks) {
		p.at = mark
		if err := follow.Check(ctx, p.shard, mark); err != nil {
			return p.resyncIfLost(ctx, err)
		}
	}
	// Totals of format 1 are all published again. A group that holds their versions
	// would ignore later totals and even closings, so a resync has it forget them.
	if p.info.OldTotals && p.info.HasGroups {
		return p.resync(ctx)
	} else if p.info.OldTotals {
		p.at.Sequence = 0
	}
	return nil
}

// oldest returns the mark before the events that the sink is meant to keep at a time.
func (p *publisher) oldest(ctx context.Context, at time.Time) (eventlog.Mark, error) {
	return feed.Since(ctx, p.shard, p.topic, eventlog.TimeOf(at.Add(-p.info.Retention)))
}

// noteStart has the sink say so if the partition starts after the log does.
func (p *publisher) noteStart(ctx context.Context, start eventlog.Mark) error {
	if !p.topic.HasHistory() || start.Position == 0 {
		return nil
	}
	return p.out.NoteTruncated(ctx)
}

func (p *publisher) advance(ctx context.Context) (more bool, err error) {
	page, err := feed.ReadRecent(ctx, p.shard, p.topic, p.at, pageSize)
	if err != nil {
		return false, p.resyncIfLost(ctx, err)
	}
	// A purge's own event is published after the erasing. It keeps a publisher that has outlived its lease from adding the earlier events again.
	if len(page.Erased) > 0 {
		if err := p.out.Erase(ctx, page.Erased); err != nil {
			return false, err
		}
	}
	if err := p.leaveOutHidden(ctx, &page); err != nil {
		return false, err
	}
	if len(page.Events) > 0 {
		if err := p.publish(ctx, page); err != nil {
			return false, err
		}
	}
	p.at = page.Next
	more, err = p.out.Tend(ctx)
	return more || page.More, err
}

// leaveOutHidden keeps the replay that follows a resync from showing, even for a
// moment, an archive that is hidden now. Its subscribers have forgotten that it had closed.
func (p *publisher) leaveOutHidden(ctx context.Context, page *feed.Page) error {
	replayed := func(e feed.Event) (idgen.AID, bool) {
		data, shows := e.Data.(*topicv1.PublicArchive)
		return idgen.AID(data.GetAid()), shows && data.GetVersion() <= page.Next.Era.Floor()
	}
	var aids []idgen.AID
	for _, event := range page.Events {
		if aid, ok := replayed(event); ok {
			aids = append(aids, aid)
		}
	}
	if len(aids) == 0 {
		return nil
	}
	states, err := statesOf(ctx, p.shard, aids)
	page.Events = slices.DeleteFunc(page.Events, func(e feed.Event) bool {
		aid, ok := replayed(e)
		return ok && states[aid].Shown() == 0
	})
	return err
}

// publish sends a page. Each message names the marks at which the page begins and ends, so that a page
// which was cut short is sent again. The last message is stored only if all the others are, so it names only the end.
func (p *publisher) publish(ctx context.Context, page feed.Page) (err error) {
	messages, resume := make([]*message.Message, len(page.Events)), formatResume(p.topic, p.at, page.Next)
	for i, event := range page.Events {
		if messages[i], err = messageOf(ctx, p.topic, event, p.info.Room); err != nil {
			return err
		}
		messages[i].Metadata[broker.ResumeHeader] = resume
	}
	messages[len(messages)-1].Metadata[broker.ResumeHeader] = formatResume(p.topic, page.Next)
	if err := p.out.Publish(ctx, messages); err != nil {
		return err
	}
	command.TraceFollowed("publish "+string(p.topic), page.Entries)
	return nil
}

// resyncIfLost takes the error of a read of the log. Unless that says that history was lost, it returns it as it is.
func (p *publisher) resyncIfLost(ctx context.Context, err error) error {
	if err := follow.ReportLoss(ctx, p.shard, p.at, err); !follow.Lost(err) {
		return err
	}
	p.log.Warn("the shard has lost history; telling subscribers to resynchronise", "topic", p.topic, "shard", p.at.Shard, "position", p.at.Position)
	return p.resync(ctx)
}

// resync puts a notice in place of the partition's messages. It returns broker.ErrChanged, so that publishing resumes from the notice.
func (p *publisher) resync(ctx context.Context) error {
	start, err := p.oldest(ctx, time.Now())
	if err != nil {
		return err
	}
	// The messages that the notice replaces may be the only record of a takedown.
	if err := p.shard.AwaitSalvage(ctx, start.Era, dbproxy.BrokerWitness); err != nil {
		return err
	}
	if err := p.noteStart(ctx, start); err != nil {
		return err
	}
	notice, err := messageOf(ctx, p.topic, feed.Event{Event: topics.Resync(p.topic, p.at, start.Era, eventlog.TimeOf(time.Now()))}, p.info.Room)
	if err != nil {
		return err
	}
	notice.Metadata[broker.ResumeHeader] = formatResume(p.topic, start)
	return cmp.Or(p.out.Publish(ctx, []*message.Message{notice}), broker.ErrChanged)
}

package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
)

// lane is one topic's progress on one shard.
type lane struct {
	*Relay
	shard     *dbproxy.Shard
	topic     topicv1.Topic
	published prometheus.Counter

	out     *broker.Partition // nil until it has found its place
	at      feed.Place
	placed  bool // at has been set
	checked time.Time
	erased  atomic.Bool // since the last sweep began

	postponed bool     // the broker may have notes of erasing to be done
	erasing   *erasing // the note in hand
}

func (l *lane) key() laneKey { return laneKey{l.topic, l.shard.Number()} }

func (l *lane) name() string {
	return fmt.Sprintf("publishing %s of shard %d", l.topic, l.shard.Number())
}

func (l *lane) step(ctx context.Context) (more bool, err error) {
	resuming := l.out == nil || l.out.Reconnected()
	if resuming {
		more, err = true, l.resume(ctx)
	} else {
		more, err = l.advance(ctx)
	}
	if err != nil {
		l.out = nil
	} else {
		l.placed = true
		l.reached.Store(l.key(), l.at.Mark)
	}
	switch {
	case errors.Is(err, broker.ErrChanged):
		return true, nil
	case errors.Is(err, broker.ErrForeign): // The broker's own alarm tells of this and the next.
		l.placed = false
		l.Failures.Note(l.name(), nil)
	case errors.Is(err, broker.ErrDown):
		l.Failures.Note(l.name(), nil)
	case err != nil || !resuming: // Finding its place again is not yet progress.
		l.Failures.Note(l.name(), err)
	}
	return more, err
}

func (l *lane) resume(ctx context.Context) (err error) {
	if l.out, err = l.Broker.Open(ctx, l.topic, int(l.shard.Number())); err != nil {
		return err
	}
	l.checked, l.postponed, l.erasing = time.Now(), l.topic.HasHistory(), nil
	if l.out.Resume != "" {
		return l.resumeAt(ctx, l.out.Resume)
	}
	// Groups may have waited for longer than the retention, so it counts from the stream's start if nothing better is known.
	from := l.out.Created
	if l.placed {
		from = time.Now()
	}
	start, err := l.oldest(ctx, from)
	switch {
	case err != nil:
		return err
	// The partition is empty, after a purge or a loss, and what this relay has yet to publish may be older still.
	case l.placed && l.topic.HasHistory() && (l.at.Era != start.Era || l.at.Position < start.Position):
		return nil
	// Subscribers may have known the store before a restore, or the store whose streams it took.
	case (start.Era > 0 || l.out.Emptied) && time.Since(l.out.Created) < l.Broker.Retention:
		l.at = start
		return l.resync(ctx)
	}
	l.at = start
	if l.placed { // What came before is on the broker, or was lost with a stream whose successor says so.
		return nil
	}
	return l.noteStart(ctx, start)
}

// noteStart has the broker say so if the partition starts after the log does.
func (l *lane) noteStart(ctx context.Context, start feed.Place) error {
	if !l.topic.HasHistory() || start.Position == 0 {
		return nil
	}
	return l.Broker.NoteTruncated(ctx, l.topic)
}

// resumeAt goes on from the first of a message's places, if the log still has them all.
func (l *lane) resumeAt(ctx context.Context, resume string) error {
	places, err := placesIn(l.topic, resume, len(l.Store.Shards()))
	if err != nil {
		return err
	}
	for _, place := range slices.Backward(places) {
		l.at = place
		if _, err := projections.ReadLog(ctx, l.shard, l.at.Mark, 0); err != nil {
			return l.answer(ctx, err)
		}
	}
	if !l.topic.HasHistory() && topics.IsFormat1Counted(l.out.LastID) {
		return l.replaceTotals(ctx)
	}
	return nil
}

// replaceTotals publishes every archive's totals again, in place of those of format 1. A group that
// holds their versions would ignore later totals and even closings, so a resync has it forget them.
func (l *lane) replaceTotals(ctx context.Context) error {
	groups, err := l.Broker.GroupNames(ctx, l.topic)
	if err != nil {
		return err
	}
	if len(groups) > 0 {
		return l.resync(ctx)
	}
	l.at.Totals = 0
	return nil
}

// oldest returns the place before the events that the broker is meant to keep at a time.
func (l *lane) oldest(ctx context.Context, at time.Time) (feed.Place, error) {
	return feed.Since(ctx, l.shard, l.topic, eventlog.TimeOf(at.Add(-l.Broker.Retention)))
}

func (l *lane) advance(ctx context.Context) (more bool, err error) {
	page, err := feed.ReadRecent(ctx, l.shard, l.topic, l.at, batchSize)
	if err != nil {
		return true, l.answer(ctx, err)
	}
	if len(page.Erased) > 0 {
		if err := l.erase(ctx, page.Erased); err != nil {
			return false, err
		}
	}
	if err := l.leaveOutHidden(ctx, &page); err != nil {
		return false, err
	}
	if len(page.Events) > 0 {
		err = l.publish(ctx, page)
	} else if time.Since(l.checked) > checkEvery {
		l.checked, err = time.Now(), l.out.Check(ctx)
	}
	if err != nil {
		return false, err
	}
	l.at = page.Next
	more, err = l.erasePostponed(ctx)
	return more || page.More, err
}

// leaveOutHidden keeps the replay that follows a resync from showing, even for a
// moment, an archive that is hidden now. Its subscribers have forgotten that it had closed.
func (l *lane) leaveOutHidden(ctx context.Context, page *feed.Page) error {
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
	states, err := statesOf(ctx, l.shard, aids)
	page.Events = slices.DeleteFunc(page.Events, func(e feed.Event) bool {
		aid, ok := replayed(e)
		return ok && states[aid].Shown() == 0
	})
	return err
}

// publish has each message say where its batch begins and ends. The last is stored only if all are, and names only the end.
func (l *lane) publish(ctx context.Context, page feed.Page) (err error) {
	messages, end := make([]*message.Message, len(page.Events)), cursor(l.topic, page.Next)
	resume := cursor(l.topic, l.at) + " " + end
	for i, event := range page.Events {
		if messages[i], err = messageOf(ctx, l.topic, event, l.out.Room()); err != nil {
			return err
		}
		messages[i].Metadata[broker.ResumeHeader] = resume
	}
	messages[len(messages)-1].Metadata[broker.ResumeHeader] = end
	if err := l.out.Publish(string(l.topic), messages...); err != nil {
		return err
	}
	command.TraceFollowed("publish "+string(l.topic), page.Entries)
	l.published.Add(float64(len(messages)))
	return nil
}

// answer deals with a failure to read the log.
func (l *lane) answer(ctx context.Context, err error) error {
	if !feed.Lost(err) {
		return err
	}
	if errors.Is(err, projections.ErrHistoryLost) {
		if err := l.shard.ReportLoss(ctx, l.at.Era); err != nil {
			return err
		}
	}
	l.Log.Warn("the shard has lost history; telling subscribers to resynchronise", "topic", l.topic, "shard", l.at.Shard, "position", l.at.Position)
	return l.resync(ctx)
}

// resync puts a notice in place of the partition's messages, and starts it over.
func (l *lane) resync(ctx context.Context) error {
	start, err := l.oldest(ctx, time.Now())
	if err != nil {
		return err
	}
	// The messages that the notice replaces may be the only record of a takedown.
	if err := l.shard.AwaitSalvage(ctx, start.Era, dbproxy.BrokerWitness); err != nil {
		return err
	}
	if err := l.noteStart(ctx, start); err != nil {
		return err
	}
	notice, err := messageOf(ctx, l.topic, feed.Event{Event: topics.Resync(l.topic, l.at.Mark, start.Era, eventlog.TimeOf(time.Now()))}, l.out.Room())
	if err != nil {
		return err
	}
	notice.Metadata[broker.ResumeHeader] = cursor(l.topic, start)
	return cmp.Or(l.out.Publish(string(l.topic), notice), broker.ErrChanged)
}

func messageOf(ctx context.Context, topic topicv1.Topic, event feed.Event, room int) (*message.Message, error) {
	payload, err := event.Encode()
	if len(payload) > room {
		// One large archive must not stop the partition for good.
		event.Data, event.DataRef = nil, "/v1/topics/"+string(topic)+"/events/"+event.ID+"/data"
		payload, err = event.Encode()
	}
	if err != nil {
		return nil, err
	}
	m := message.NewMessageWithContext(ctx, event.ID, payload)
	m.Metadata[topicv1.ContentTypeHeader], m.Metadata[topicv1.IDHeader], m.Metadata[topicv1.TypeHeader] = topicv1.ContentType, event.ID, string(event.Type)
	if event.Subject != "" {
		m.Metadata[topicv1.AIDHeader] = event.Subject
	}
	if event.Position != 0 {
		m.Metadata[broker.PositionHeader] = strconv.FormatInt(int64(event.Position), 10)
	}
	if event.TraceParent != "" {
		m.Metadata[topicv1.TraceHeader] = event.TraceParent
	}
	return m, nil
}

func cursor(topic topicv1.Topic, at feed.Place) string {
	return feed.Cursor{Topic: topic, Places: []feed.Place{at}}.String()
}

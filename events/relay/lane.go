package relay

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/tracing"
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
}

func (l *lane) key() laneKey { return laneKey{l.topic, l.shard.Number()} }

func (l *lane) step(ctx context.Context) (more bool, err error) {
	if l.out == nil || l.out.Reconnected() {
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
	if errors.Is(err, broker.ErrChanged) {
		return true, nil
	}
	return more, err
}

func (l *lane) resume(ctx context.Context) (err error) {
	if l.out, err = l.Broker.Open(ctx, l.topic, int(l.shard.Number())); err != nil {
		return err
	}
	if l.checked = time.Now(); l.out.Resume != "" {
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
	// A restored store with a new broker may still have subscribers who knew the old one.
	case start.Era > 0 && time.Since(l.out.Created) < l.Broker.Retention:
		l.at = start
		return l.resync(ctx)
	}
	l.at = start
	return nil
}

// resumeAt goes on from the first of a message's places, if the log still has them all.
func (l *lane) resumeAt(ctx context.Context, resume string) error {
	places, err := l.placesIn(l.topic, resume)
	if err != nil {
		return err
	}
	for _, place := range slices.Backward(places) {
		l.at = place
		if _, err := projections.ReadLog(ctx, l.shard, l.at.Mark, 0); err != nil {
			return l.answer(ctx, err)
		}
	}
	return nil
}

// oldest returns the place before the events that the broker is meant to keep at a time.
func (l *lane) oldest(ctx context.Context, at time.Time) (feed.Place, error) {
	return feed.Since(ctx, l.shard, l.topic, events.TimeOf(at.Add(-l.Broker.Retention)))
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
	if len(page.Events) > 0 {
		err = l.publish(ctx, page)
	} else if time.Since(l.checked) > checkEvery {
		l.checked, err = time.Now(), l.out.Check(ctx)
	}
	if err != nil {
		return false, err
	}
	l.at = page.Next
	return page.More, nil
}

// erase takes the archives' events off the broker. A purge's own goes on afterwards, and keeps a late relay's off for good.
func (l *lane) erase(ctx context.Context, aids []idgen.AID) error {
	l.erased.Store(true)
	for _, aid := range aids {
		positions, err := l.beforePurge(ctx, aid)
		if err == nil {
			err = l.out.Erase(ctx, aid, positions)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// beforePurge returns, in order, the positions of an archive's entries before the last of its own stream.
func (l *lane) beforePurge(ctx context.Context, aid idgen.AID) (positions []events.Position, err error) {
	if !l.topic.HasHistory() {
		return nil, nil
	}
	entries, err := l.shard.History(ctx, aid)
	var purge events.Position
	for _, e := range entries {
		if positions = append(positions, e.Position); e.Kind == events.KindArchive {
			purge = e.Position
		}
	}
	slices.Sort(positions)
	return slices.DeleteFunc(positions, func(p events.Position) bool { return p >= purge }), err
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
	tracing.Followed("publish "+string(l.topic), page.Entries)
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
	notice, err := messageOf(ctx, l.topic, feed.Event{Event: topics.Resync(l.topic, l.at.Mark, start.Era, events.TimeOf(time.Now()))}, l.out.Room())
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
		query := url.Values{"topic": {string(topic)}, "cursor": {cursor(topic, event.After)}, "page_size": {"1"}}
		event.Data, event.DataRef = nil, "/v1/events?"+query.Encode()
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

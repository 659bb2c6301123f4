package salvage

import (
	"context"
	"iter"
	"maps"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// Published is what a broker holds of the shards' logs.
type Published interface {
	// Retained yields a topic's events of a shard past a position, each archive's in order.
	Retained(ctx context.Context, topic topicv1.Topic, shard idgen.Shard, after eventlog.Position) iter.Seq2[topicv1.Event, error]
	// LastRetained returns how far a topic of the shard has been published, or nil if nothing has.
	LastRetained(ctx context.Context, topic topicv1.Topic, shard idgen.Shard) (*eventlog.Mark, error)
}

// witnessTopics are both read: the production topic says more of each archive, but the public one may have been published further.
var witnessTopics = []topicv1.Topic{topicv1.ProductionTopic, topicv1.PublicTopic}

// Broker makes a witness of a broker, which can be asked once ready is closed. No other witness records a purge.
func Broker(published Published, ready <-chan struct{}) Witness {
	w := brokerWitness{Published: published, ready: ready}
	return Witness{Name: dbproxy.BrokerWitness, Predates: w.predates, Sightings: w.sightings, Explains: true}
}

type brokerWitness struct {
	Published
	ready <-chan struct{}
}

func (w brokerWitness) predates(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era) (bool, error) {
	select {
	case <-w.ready:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	for _, topic := range witnessTopics {
		if last, err := w.LastRetained(ctx, topic, shard.Number()); err != nil || last != nil && last.Era < era {
			return err == nil, err
		}
	}
	return false, nil
}

func (w brokerWitness) sightings(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, take func([]Sighting) error) error {
	last := map[idgen.AID]Sighting{}
	for _, topic := range witnessTopics {
		if err := w.addSightings(ctx, shard, era, topic, last); err != nil {
			return err
		}
	}
	for page := range slices.Chunk(slices.Collect(maps.Values(last)), pageSize) {
		if err := take(page); err != nil {
			return err
		}
	}
	return nil
}

// addSightings keeps in last the latest event of each archive, from a little before the first event that the shard has lost.
func (w brokerWitness) addSightings(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, topic topicv1.Topic, last map[idgen.AID]Sighting) error {
	end, err := w.LastRetained(ctx, topic, shard.Number())
	if err != nil || end == nil || end.Era >= era {
		return err
	}
	after, err := w.beforeLoss(ctx, shard, topic, end.Position)
	if err != nil {
		return err
	}
	for event, err := range w.Retained(ctx, topic, shard.Number(), after) {
		if err != nil {
			return err
		}
		s, tells := sightInEvent(event)
		earlier := last[s.AID]
		if !tells || s.Version <= earlier.Version {
			continue
		}
		// In the trash, the state does not show a lock. Only its reason or the events before can.
		if data, ok := event.Data.(*topicv1.ProductionArchive); ok && s.State == apiv1.State_STATE_DELETED && !s.Purged {
			s.Locked = s.Locked || data.GetCause() == topicv1.Cause_CAUSE_LOCK || earlier.Locked && data.GetCause() != topicv1.Cause_CAUSE_UNLOCK
		}
		last[s.AID] = s
	}
	return nil
}

// beforeLoss looks further and further back from the end, for a position whose next event the shard's log still has.
func (w brokerWitness) beforeLoss(ctx context.Context, shard *dbproxy.Shard, topic topicv1.Topic, end eventlog.Position) (eventlog.Position, error) {
	for back := eventlog.Position(pageSize); back < end; back *= 4 {
		for event, err := range w.Retained(ctx, topic, shard.Number(), end-back) {
			if err != nil {
				return 0, err
			}
			mark, _ := topics.ParseID(event.ID)
			entries, _, err := shard.Log(ctx, mark.Position-1, 1)
			if err != nil || len(entries) == 1 && entries[0].Check() == mark.Check {
				return end - back, err
			}
			break
		}
	}
	return 0, nil
}

// sightInEvent reports false for an event that does not say how its archive stands.
func sightInEvent(event topicv1.Event) (Sighting, bool) {
	s := Sighting{Time: eventlog.TimeOf(event.Time)}
	switch data := event.Data.(type) {
	case *topicv1.ProductionArchive:
		s.AID, s.Version, s.Purged = idgen.AID(data.GetAid()), eventlog.Version(data.GetVersion()), data.GetPurged()
		s.Private, s.Unapproved = data.GetPrivate(), data.GetLiveRevision() == 0 && !s.Purged
		s.Revision, s.PublishAt = data.GetRevision(), eventlog.TimeOfProto(data.GetPublishAt())
		s.SetState(apiv1.State(data.GetState()), data.GetLockReason())
	case *topicv1.PublicArchive:
		s.AID, s.Version, s.State = idgen.AID(data.GetAid()), eventlog.Version(data.GetVersion()), apiv1.State_STATE_OPEN
	case *topicv1.ClosedArchive:
		s.AID, s.Version = idgen.AID(data.GetAid()), eventlog.Version(data.GetVersion())
		switch data.GetCause() {
		case topicv1.Cause_CAUSE_PURGE:
			s.Purged = true
		case topicv1.Cause_CAUSE_LOCK:
			s.SetState(apiv1.State_STATE_LOCKED, "")
		case topicv1.Cause_CAUSE_DELETE:
			s.SetState(apiv1.State_STATE_DELETED, "")
		case topicv1.Cause_CAUSE_VISIBILITY:
			s.State, s.Private = apiv1.State_STATE_OPEN, true
		default:
			s.Closed = true
		}
	default:
		return s, false
	}
	return s, true
}

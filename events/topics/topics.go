// Package topics says what each topic tells of a change. It is pure.
//
// An event is made from one log entry and the texts that it names, never from an
// archive's present state. So a position reads the same on every replay, until a
// purge takes its texts away. The public topic is made from archive.PublicView
// alone, and is handed no text but the approved one.
package topics

import (
	"cmp"
	"fmt"
	"slices"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

// Change is a decoded entry of a shard's log.
type Change struct {
	eventlog.Entry
	// AID is zero for an entry of another kind of stream.
	AID idgen.AID
	// Mark is the point just after the entry.
	Mark eventlog.Mark

	// An entry that no topic tells of has neither.
	event *storedpb.Event
	step  *storedpb.StepEvent
	after archive.State
}

// Decode reads entries of the log that a mark is in.
func Decode(log eventlog.Mark, entries []eventlog.Entry) (changes []Change, err error) {
	changes = make([]Change, len(entries))
	for i, entry := range entries {
		log.Position, log.Check = entry.Position, entry.Check()
		c := &changes[i]
		c.Entry, c.Mark, c.AID = entry, log, archive.AIDOf(entry)
		switch {
		case c.AID == 0:
		case entry.Type == eventlog.TypeStep:
			c.step, err = storedpb.StepEventOf(entry)
		case entry.Type == eventlog.TypeChange:
			c.event, err = storedpb.EventOf(entry)
			c.after = archive.StateOf(c.event.GetAfter())
		}
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// On reports whether the public or the production topic tells of the change.
func (c Change) On(topic topicv1.Topic) bool {
	if c.event == nil {
		return topic == topicv1.ProductionTopic && c.step != nil &&
			c.step.GetChange() != storedpb.StepChange_STEP_CHANGE_EXTENDED && c.step.GetChange() != storedpb.StepChange_STEP_CHANGE_ENDED
	}
	// One part's results are told with the next change, which stores the revision whole.
	if c.after.IsDraft() || c.event.GetProduced().GetOnePart() {
		return false
	}
	// A purge is news to everyone who may hold a copy.
	return topic == topicv1.ProductionTopic || c.after.ShownVersion() == c.Version || c.Purges() && c.after.ShownVersion() != 0
}

// Purges reports whether the change erases its archive.
func (c Change) Purges() bool { return c.event.GetPurged() != nil }

// Texts returns the positions of the texts that the topic's event is made from.
func (c Change) Texts(topic topicv1.Topic) []eventlog.Position {
	switch shown, before := c.after.Shown(), eventlog.Position(c.event.GetShownBefore()); {
	case topic == topicv1.ProductionTopic:
		return c.after.Texts()
	case shown == 0:
		return nil
	case before == 0:
		return []eventlog.Position{shown}
	default:
		return []eventlog.Position{shown, before}
	}
}

// Lacks reports whether a text that the topic's event needs is missing.
func (c Change) Lacks(topic topicv1.Topic, texts eventlog.Texts) bool {
	return slices.ContainsFunc(c.Texts(topic), func(at eventlog.Position) bool { return texts[at] == nil })
}

// Event returns what a topic that the change is On says of it. Texts that it
// Lacks are taken to be purged, so the caller makes sure that they are.
func (c Change) Event(topic topicv1.Topic, texts eventlog.Texts) (topicv1.Event, error) {
	render := c.public
	if topic == topicv1.ProductionTopic {
		render = c.production
	}
	kind, data, err := render(texts)
	if err != nil {
		return topicv1.Event{}, fmt.Errorf("shard %d, position %d: %w", c.Mark.Shard, c.Position, err)
	}
	event := newEvent(topic, kind, ID(c.Mark), c.Mark.Shard, c.Time, data)
	event.Subject, event.TraceParent = c.AID.String(), string(c.Trace)
	return event, nil
}

const idFormat = "%d-%d-%d-%08x"

// ID returns the id of the events at a mark. The check tells them from those of
// a history that was lost.
func ID(m eventlog.Mark) string {
	return fmt.Sprintf(idFormat, m.Shard, m.Era, m.Position, m.Check)
}

// ParseID returns the mark that ID was given, and reports whether text is such an id.
func ParseID(text string) (m eventlog.Mark, ok bool) {
	_, err := fmt.Sscanf(text, idFormat, &m.Shard, &m.Era, &m.Position, &m.Check)
	return m, err == nil && m.Position > 0 && ID(m) == text
}

// Resync tells subscribers that a shard's log no longer leads on from the lost mark.
func Resync(topic topicv1.Topic, lost eventlog.Mark, era eventlog.Era, now eventlog.Time) topicv1.Event {
	id := fmt.Sprintf("resync-%d-%s", era, ID(lost))
	return newEvent(topic, topicv1.TypeResync, id, lost.Shard, now, &topicv1.Resync{Partition: int32(lost.Shard), Era: int64(era)})
}

// IsFormat1Counted reports whether an id on the counts topic is that of totals in
// format 1, whose version was unrelated to the archive's. Only those begin with a digit.
func IsFormat1Counted(id string) bool { return id != "" && unicode.IsDigit(rune(id[0])) }

// Counted returns the counts topic's event for the totals of a public archive. Its
// version is that of the archive's latest public event, so it never outranks a later one.
// The time of the totals' last change may be unknown.
func Counted(shard idgen.Shard, aid idgen.AID, s archive.State, totals archive.Counts, totalsVersion int64, changed eventlog.Time) topicv1.Event {
	c := archive.CountsView(totals)
	id := fmt.Sprintf("counts-%d-%d-%d", aid, s.ShownVersion(), totalsVersion)
	// Either time changes only together with one of the id's versions.
	event := newEvent(topicv1.CountsTopic, topicv1.TypeCounted, id, shard, cmp.Or(changed, s.PublishedAt()), &topicv1.Counts{
		Aid: int64(aid), Bvid: aid.BVID(), Mid: int64(s.MID()), Version: int64(s.ShownVersion()), TotalsVersion: totalsVersion,
		View: c.GetView(), Like: c.GetLike(), Coin: c.GetCoin(), Favorite: c.GetFavorite(),
		Share: c.GetShare(), Reply: c.GetReply(), Danmaku: c.GetDanmaku(),
	})
	event.Subject = aid.String()
	return event
}

// Superseded reports whether an event's topic has said something later of its archive, which is now in a state.
// A step change tells of only some tasks, so nothing but a purge supersedes it.
func Superseded(event topicv1.Event, now archive.State) bool {
	public := int64(now.ShownVersion())
	if now.Purged() {
		public = int64(now.Version())
	}
	switch data := event.Data.(type) {
	case *topicv1.PublicArchive:
		return data.GetVersion() < public
	case *topicv1.ClosedArchive:
		return data.GetVersion() < public
	case *topicv1.ProductionArchive:
		return data.GetVersion() < int64(now.Version())
	case *topicv1.Counts:
		return now.Shown() == 0
	default:
		return now.Purged()
	}
}

func newEvent(topic topicv1.Topic, kind topicv1.Type, id string, shard idgen.Shard, at eventlog.Time, data proto.Message) topicv1.Event {
	return topicv1.Event{
		Attributes: topicv1.Attributes{ID: id, Source: topic.Source(), Type: kind, Time: at.Std(), Partition: int(shard)},
		Data:       data,
	}
}

func causeOf(event *storedpb.Event) topicv1.Cause {
	switch event.GetChange().(type) {
	case *storedpb.Event_Submitted:
		return topicv1.Cause_CAUSE_SUBMIT
	case *storedpb.Event_Imported:
		return topicv1.Cause_CAUSE_IMPORT
	case *storedpb.Event_Edited:
		return topicv1.Cause_CAUSE_EDIT
	case *storedpb.Event_EditDiscarded:
		return topicv1.Cause_CAUSE_DISCARD_EDIT
	case *storedpb.Event_Approved:
		return topicv1.Cause_CAUSE_APPROVAL
	case *storedpb.Event_Rejected:
		return topicv1.Cause_CAUSE_REJECTION
	case *storedpb.Event_Released:
		return topicv1.Cause_CAUSE_SCHEDULE
	case *storedpb.Event_Rescheduled:
		return topicv1.Cause_CAUSE_RESCHEDULE
	case *storedpb.Event_VisibilityChanged:
		return topicv1.Cause_CAUSE_VISIBILITY
	case *storedpb.Event_Locked:
		return topicv1.Cause_CAUSE_LOCK
	case *storedpb.Event_Unlocked:
		return topicv1.Cause_CAUSE_UNLOCK
	case *storedpb.Event_Deleted:
		return topicv1.Cause_CAUSE_DELETE
	case *storedpb.Event_Restored:
		return topicv1.Cause_CAUSE_RESTORE
	case *storedpb.Event_Progressed, *storedpb.Event_Produced:
		return topicv1.Cause_CAUSE_PRODUCTION
	case *storedpb.Event_Purged:
		return topicv1.Cause_CAUSE_PURGE
	default:
		return topicv1.Cause_CAUSE_UNSPECIFIED
	}
}

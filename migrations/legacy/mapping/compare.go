package mapping

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
)

// Whole is the difference of an archive that one side lacks.
const Whole Field = "archive"

const (
	open       = apiv1.State_STATE_OPEN
	processing = apiv1.State_STATE_PROCESSING
	inReview   = apiv1.State_STATE_IN_REVIEW
	scheduled  = apiv1.State_STATE_SCHEDULED
	rejected   = apiv1.State_STATE_REJECTED
	failed     = apiv1.State_STATE_FAILED
	locked     = apiv1.State_STATE_LOCKED
	deleted    = apiv1.State_STATE_DELETED
	private    = apiv1.Visibility_VISIBILITY_PRIVATE
	public     = apiv1.Visibility_VISIBILITY_PUBLIC
)

// standIns lists the states whose codes can be written for a state, the best first.
var standIns = map[apiv1.State][]apiv1.State{
	open:      {open},
	scheduled: {scheduled, inReview, processing, locked, rejected, failed},
	inReview:  {inReview, processing, locked, rejected, failed},
	rejected:  {rejected, failed, locked, inReview, processing},
	locked:    {locked, rejected, failed, inReview, processing},
}

// class merges the states that an import does not tell apart.
func class(state apiv1.State) apiv1.State {
	switch state {
	case processing:
		return inReview
	case failed:
		return rejected
	default:
		return state
	}
}

// Pair is an archive on both sides.
type Pair struct {
	AID    idgen.AID
	Row    *Row            // nil if legacy has none
	Ours   archive.Archive // which may not exist
	Counts archive.Counts
}

// ours returns what a row can say of our archive: the live revision if there is
// one, so that an edit is never written back before it is approved.
func (p Pair) ours() standing {
	a := p.Ours
	a.Content = cmp.Or(a.LiveContent, a.Content)
	beneath := a.With(func(f *storedpb.Facts) {
		f.TrashedAt = 0
		if a.Live().Exists() {
			f.PendingRevision, f.Progress, f.PublishAt = 0, storedpb.Progress_PROGRESS_NONE, 0
		}
	})
	v := a.OwnerView(p.Counts)
	return standing{deleted: a.Trashed(), ImportRow: content.Copy(&apiv1.ImportRow{
		Aid: int64(p.AID), Mid: v.GetMid(), Channel: v.GetChannel(),
		Parts: v.GetParts(),
		State: class(beneath.Status()), Visibility: v.GetVisibility(), Counts: v.GetCounts(),
		CreatedAt: v.GetCreatedAt(), PublishedAt: v.GetPublishedAt(), PublishAt: beneath.PublishAt().Proto(),
	}, v)}
}

// meant returns the state that a row stands for, given its time to open.
func (s standing) meant() apiv1.State {
	switch state := class(s.state()); {
	case state == open && s.GetPublishAt().AsTime().After(time.Now()):
		return scheduled
	case state == scheduled && s.GetPublishAt() == nil:
		return inReview
	default:
		return state
	}
}

// hidden returns our state, or locked if only that can keep legacy from showing a
// private archive, now or once its reviewers have approved it.
func (l *Layout) hidden(ours standing) apiv1.State {
	if ours.GetVisibility() != private || l.saysPrivate() {
		return ours.GetState()
	}
	return locked
}

func (l *Layout) saysPrivate() bool {
	_, coded := l.archive.codes[Visibility].codes[int32(private)]
	return coded
}

// express returns what to write for our archive, or false if it must have no row.
func (l *Layout) express(ours standing) (standing, bool) {
	said := standing{ImportRow: proto.CloneOf(ours.ImportRow), deleted: ours.deleted && l.archive.has(Deleted)}
	choices := standIns[l.hidden(ours)]
	if ours.deleted && !said.deleted {
		choices = []apiv1.State{deleted}
	}
	for _, said.State = range choices {
		_, coded := l.archive.codes[State].codes[int32(said.GetState())]
		if said.GetState() == scheduled && !l.archive.has(PublishAt) {
			continue
		} else if coded || said.GetState() == open && !l.archive.has(State) {
			return said, true
		}
	}
	// A soft delete hides a row that has no state, but undoing it there would publish the content.
	said.State = open
	return said, said.deleted && (ours.GetState() == open || !l.archive.has(State))
}

// Differences returns the mapped fields in which the two sides disagree.
func (l *Layout) Differences(p Pair) (fields []Field) {
	if absent := !p.Ours.Exists() || p.Ours.Purged(); absent && p.Row == nil {
		return nil
	} else if absent {
		return []Field{Whole}
	}
	ours := p.ours()
	said, hasRow := l.express(ours)
	if p.Row == nil {
		if hasRow && !ours.deleted {
			return []Field{Whole}
		}
		return nil
	}

	row, state := p.Row, p.Row.meant()
	if exact := (standing{ImportRow: &apiv1.ImportRow{State: l.hidden(ours)}, deleted: ours.deleted}); state != exact.state() && (!hasRow || state != class(said.state())) {
		fields = append(fields, State)
	}
	l.complete(row, ours)
	for _, c := range l.codecs {
		switch {
		case c.field == State:
		case c.field == PublishAt && (state == open || state == locked || state == deleted):
		case (c.field == CreatedAt || c.field == PublishedAt) && c.write(row.ImportRow) == "": // We have filled it in.
		case c.field == Visibility && c.write(ours.ImportRow) == "" && l.hidden(ours) == locked:
		case c.write(row.ImportRow) != c.write(ours.ImportRow):
			fields = append(fields, c.field)
		}
	}
	if l.video != nil && !slices.EqualFunc(row.GetParts(), l.ordered(ours.GetParts()), samePart) {
		fields = append(fields, Parts)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(fields, row.unread...))))
}

// complete gives a row's parts what only we can know of them.
func (l *Layout) complete(row *Row, ours standing) {
	known := make(map[int64]*apiv1.Part, len(ours.GetParts()))
	for _, part := range ours.GetParts() {
		known[part.GetCid()] = part
	}
	for i, part := range row.GetParts() {
		if part.GetCid() == 0 && i < len(ours.GetParts()) {
			part.Cid = ours.GetParts()[i].GetCid()
		}
		if l.video == nil {
			continue
		}
		old := known[part.GetCid()]
		if !l.video.has(Filename) {
			part.Filename = old.GetFilename()
		}
		if !l.video.has(Title) {
			part.Title = old.GetTitle()
		}
		if !l.video.has(Duration) {
			part.DurationSeconds = old.GetDurationSeconds()
		}
	}
}

// ordered returns parts in the order in which the video table gives them back.
func (l *Layout) ordered(parts []*apiv1.Part) []*apiv1.Part {
	if l.video.has(Position) {
		return parts
	}
	return slices.SortedFunc(slices.Values(parts), func(a, b *apiv1.Part) int { return cmp.Compare(a.GetCid(), b.GetCid()) })
}

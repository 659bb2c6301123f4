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

// standIns lists the states whose codes may be written for a state, the best first. No hidden state is written as open.
var standIns = map[apiv1.State][]apiv1.State{
	open:      {open},
	scheduled: {scheduled, inReview, processing, locked, rejected, failed},
	inReview:  {inReview, processing, locked, rejected, failed},
	rejected:  {rejected, failed, locked, inReview, processing},
	locked:    {locked, rejected, failed, inReview, processing},
}

// importedState merges the states that an import does not tell apart.
func importedState(state apiv1.State) apiv1.State {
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
func (p Pair) ours() rowValues {
	a := p.Ours
	a.Content = cmp.Or(a.LiveContent, a.Content)
	beneath := a.With(func(f *storedpb.Facts) {
		f.TrashedAt = 0
		if a.Live().Exists() {
			f.PendingRevision, f.Progress, f.PublishAt = 0, storedpb.Progress_PROGRESS_NONE, 0
		}
	})
	v := a.StatedView(p.Counts)
	return rowValues{deleted: a.Trashed(), ImportRow: content.Copy(&apiv1.ImportRow{
		Aid: int64(p.AID), Mid: v.GetMid(), Channel: v.GetChannel(),
		Parts: v.GetParts(),
		State: importedState(beneath.Status()), Visibility: v.GetVisibility(), Counts: v.GetCounts(),
		CreatedAt: v.GetCreatedAt(), PublishedAt: v.GetPublishedAt(), PublishAt: beneath.PublishAt().Proto(),
	}, v)}
}

// effectiveState returns the state that a row stands for now. An open row whose time has not come is only scheduled.
func (s rowValues) effectiveState() apiv1.State {
	switch state := importedState(s.state()); {
	case state == open && s.GetPublishAt().AsTime().After(time.Now()):
		return scheduled
	case state == scheduled && s.GetPublishAt() == nil:
		return inReview
	default:
		return state
	}
}

// stateToWrite returns our state, or locked for a private archive if legacy has no code for private.
// Only a lock then keeps legacy from showing it, now or once its reviewers have approved it.
func (l *Layout) stateToWrite(ours rowValues) apiv1.State {
	if ours.GetVisibility() != private || l.hasPrivateCode() {
		return ours.GetState()
	}
	return locked
}

func (l *Layout) hasPrivateCode() bool {
	_, coded := l.archive.codes[Visibility].codes[int32(private)]
	return coded
}

// toRow returns what to write for our archive, or false if it must have no row.
func (l *Layout) toRow(ours rowValues) (rowValues, bool) {
	wanted := rowValues{ImportRow: proto.CloneOf(ours.ImportRow), deleted: ours.deleted && l.archive.has(Deleted)}
	choices := standIns[l.stateToWrite(ours)]
	if ours.deleted && !wanted.deleted {
		choices = []apiv1.State{deleted}
	}
	for _, state := range choices {
		wanted.State = state
		_, coded := l.archive.codes[State].codes[int32(wanted.GetState())]
		if wanted.GetState() == scheduled && !l.archive.has(PublishAt) {
			continue
		} else if coded || wanted.GetState() == open && !l.archive.has(State) {
			return wanted, true
		}
	}
	// A soft delete hides a row that has no state, but undoing it there would publish the content.
	wanted.State = open
	return wanted, wanted.deleted && (ours.GetState() == open || !l.archive.has(State))
}

// Differences returns the mapped fields in which the two sides disagree.
func (l *Layout) Differences(p Pair) (fields []Field) {
	if absent := !p.Ours.Exists() || p.Ours.Purged(); absent && p.Row == nil {
		return nil
	} else if absent {
		return []Field{Whole}
	}
	ours := p.ours()
	wanted, hasRow := l.toRow(ours)
	if p.Row == nil {
		if hasRow && !ours.deleted {
			return []Field{Whole}
		}
		return nil
	}

	row, state := p.Row, p.Row.effectiveState()
	if exact := (rowValues{ImportRow: &apiv1.ImportRow{State: l.stateToWrite(ours)}, deleted: ours.deleted}); state != exact.state() && (!hasRow || state != importedState(wanted.state())) {
		fields = append(fields, State)
	}
	l.completeParts(row, ours)
	for _, c := range l.codecs {
		switch {
		case c.field == State:
		case c.field == PublishAt && (state == open || state == locked || state == deleted):
		case (c.field == CreatedAt || c.field == PublishedAt) && c.write(row.ImportRow) == "": // We have filled it in.
		case c.field == Visibility && c.write(ours.ImportRow) == "" && l.stateToWrite(ours) == locked:
		case c.write(row.ImportRow) != c.write(ours.ImportRow):
			fields = append(fields, c.field)
		}
	}
	if l.video != nil && !slices.EqualFunc(row.GetParts(), l.ordered(ours.GetParts()), samePart) {
		fields = append(fields, Parts)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(fields, row.unread...))))
}

// completeParts copies into a row's parts the fields that legacy has no columns for, so that those never differ.
func (l *Layout) completeParts(row *Row, ours rowValues) {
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

package mapping

import (
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/events"
)

// Adoption is how our archive comes to agree with legacy's row.
type Adoption struct {
	Row *apiv1.ImportRow
	// Counters, if not nil, are the only ones that the row sets. Ours may have risen since they were read.
	Counters []events.Counter
	// KeepRevisions spares what the row cannot express, since its content is unchanged.
	KeepRevisions bool
	// Unreviewed, if not nil, follows the import, and puts what legacy's reviewers could not see before ours.
	Unreviewed *archive.Edit
}

// Adopt has legacy win in the fields that differ. An archive that legacy has removed
// goes to the trash, and one that cannot be mapped is locked, lest it be out of date.
func (l *Layout) Adopt(p Pair, differences []Field) Adoption {
	if !p.Ours.Exists() {
		row := proto.CloneOf(p.Row.ImportRow)
		row.State = p.Row.meant()
		return Adoption{Row: row}
	}
	ours := p.ours()
	row := ours.ImportRow
	row.Counts = nil
	switch {
	case p.Row == nil:
		row.State = deleted
		return Adoption{Row: row, KeepRevisions: true}
	case len(p.Row.Faults) > 0:
		row.State = locked
		return Adoption{Row: row, KeepRevisions: true}
	}

	state, restated := p.Row.meant(), slices.Contains(differences, State)
	keep := !restated || state == locked || state == deleted || state == open && p.Ours.Live.Exists()
	for _, field := range differences {
		if field != State && field != Deleted {
			slotOf(field).copy(row, p.Row.ImportRow)
		}
		keep = keep && (isCounter(field) || slices.Contains([]Field{State, Visibility, "channel", CreatedAt, PublishedAt}, field))
	}
	if row.State = ours.state(); restated || !keep {
		row.State = state
		if state == open {
			row.PublishAt = nil
		}
	}
	if restated && state != locked && state != deleted && p.Row.GetVisibility() != private {
		row.Visibility = public
	}

	adoption := Adoption{Row: row, KeepRevisions: keep}
	for counter := range events.Counter(len(p.Counts)) {
		if slices.Contains(differences, Field("counts."+counter.String())) {
			adoption.Counters = append(adoption.Counters, counter)
		}
	}
	if approved := p.Ours.Live.Exists() || p.Ours.Progress == events.Progress_PROGRESS_SCHEDULED; !keep && !approved && (state == open || state == scheduled) {
		// An archive has one pending revision, and a schedule needs that for itself.
		if edit := l.withhold(row, p.Row); len(edit.Mask) > 0 && state == open {
			adoption.Unreviewed = &edit
		}
	}
	return adoption
}

// withhold takes out of a row the content that legacy does not hold, which its
// approval cannot vouch for, and returns the edit that puts it back.
func (l *Layout) withhold(row *apiv1.ImportRow, seen *Row) archive.Edit {
	var parts []*apiv1.PartInput
	for _, part := range row.GetParts() {
		input := &apiv1.PartInput{Filename: part.GetFilename(), Title: new(part.GetTitle()), DurationSeconds: new(part.GetDurationSeconds())}
		if l.video != nil { // Otherwise the part itself is withheld.
			input.Cid = part.GetCid()
		}
		parts = append(parts, input)
	}
	edit := archive.Edit{Draft: archive.DraftOf(row, parts...)}
	for _, field := range archive.Editable {
		name, before := Field(field), proto.CloneOf(row)
		switch {
		case l.archive.has(name), name == Visibility, name == PublishAt:
		case name != Parts || l.video == nil:
			slotOf(name).copy(row, seen.ImportRow)
		case !l.video.has(Title):
			for _, part := range row.GetParts() {
				part.Title = ""
			}
		}
		if !proto.Equal(before, row) {
			edit.Mask = append(edit.Mask, field)
		}
	}
	return edit
}

package mapping

import (
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
)

// Adoption is how our archive comes to agree with legacy's row.
type Adoption struct {
	Row *apiv1.ImportRow
	// Counters, if not nil, are the only ones that the row sets. Ours may have risen since they were read.
	Counters []archive.Counter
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
		row.State = p.Row.effectiveState()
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

	state, stateChanges := p.Row.effectiveState(), slices.Contains(differences, State)
	keep := !stateChanges || state == locked || state == deleted || state == open && p.Ours.Live().Exists()
	for _, field := range differences {
		switch {
		case field == Whole: // The archive was imported here before the adoption.
			continue
		case field == State, field == Deleted:
		case field == Duration && len(row.GetParts()) > 0:
			spreadDuration(row.GetParts(), p.Row.GetParts())
		default:
			slotOf(field).copy(row, p.Row.ImportRow)
		}
		keep = keep && (isCounter(field) || slices.Contains([]Field{State, Visibility, "channel", CreatedAt, PublishedAt}, field))
	}
	row.State = ours.state()
	if stateChanges || !keep {
		row.State = state
		if state == open {
			row.PublishAt = nil
		}
	}

	adoption := Adoption{Row: row, KeepRevisions: keep}
	for counter := range archive.Counter(len(p.Counts)) {
		if slices.Contains(differences, Field("counts."+counter.String())) {
			adoption.Counters = append(adoption.Counters, counter)
		}
	}
	if approved := p.Ours.Live().Exists() || p.Ours.Progress() == storedpb.Progress_PROGRESS_SCHEDULED; !keep && !approved && (state == open || state == scheduled) {
		// An archive has one pending revision, and a schedule needs that for itself.
		if edit := l.withhold(row, p.Row); len(edit.Mask) > 0 && state == open {
			adoption.Unreviewed = &edit
		}
	}
	return adoption
}

// spreadDuration makes our parts add up to the one duration that legacy holds, and keeps all else of them.
func spreadDuration(ours, theirs []*apiv1.Part) {
	var left int32
	for _, part := range theirs {
		left += part.GetDurationSeconds()
	}
	for _, part := range ours {
		part.DurationSeconds = min(part.GetDurationSeconds(), left)
		left -= part.GetDurationSeconds()
	}
	ours[len(ours)-1].DurationSeconds += left
}

// OpensUnasked reports whether adopting the row would open our archive only because legacy has no state column.
func (l *Layout) OpensUnasked(p Pair) bool {
	switch {
	case l.archive.has(State), p.Row == nil, p.Row.deleted, !p.Ours.Exists():
		return false
	case p.Ours.Shared():
		// Write-back removes the row of a hidden archive, so a row that is there is legacy's own act.
		// But it keeps a soft-deleted row, and undoing that delete says nothing of a lock.
		return p.Ours.Locked() && p.Ours.Trashed()
	}
	state := p.ours().state()
	return state != open && state != p.Row.effectiveState()
}

// StaysPrivate reports whether legacy shows, or may come to show, an archive that
// is private here, and has no way to say that it is. Adopt leaves it private.
func (l *Layout) StaysPrivate(p Pair, differences []Field) bool {
	if p.Row == nil || !p.Ours.Private() || l.hasPrivateCode() || !slices.Contains(differences, State) {
		return false
	}
	state := p.Row.effectiveState()
	return state != locked && state != deleted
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
	edit := archive.Edit{Input: archive.InputOf(row, parts...)}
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

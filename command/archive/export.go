package archive

import (
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
)

// Row returns the archive as a row, from which an import makes one that is no more public.
func (a Archive) Row(counts Counts) *apiv1.ImportRow {
	row := rowOfView(a.StatedView(counts))
	if a.Live().Exists() && a.Status() != apiv1.State_STATE_OPEN {
		row.LiveContent = statedContent(a.LiveContent)
	}
	if a.Trashed() {
		// Format 1 did not record who deleted an archive, and it may have been staff.
		row.DeletedByStaff = new(a.Remover() != storedpb.Remover_REMOVER_CREATOR)
	}
	restored := a.With(leaveTrash)
	unlocked := restored.With(unlock)
	row.OtherStates = slices.Compact([]apiv1.State{a.Status(), restored.Status(), unlocked.Status()})[1:]
	return row
}

// rowOfView returns as much of an archive's row as its owner's view shows.
func rowOfView(v *apiv1.Archive) *apiv1.ImportRow {
	return content.Copy(&apiv1.ImportRow{
		Aid: v.GetAid(), Mid: v.GetMid(), Channel: v.GetChannel(), Parts: v.GetParts(),
		State: v.GetState(), Visibility: v.GetVisibility(), LockReason: v.GetLockReason(), RejectReason: v.GetRejectReason(),
		CreatedAt: v.GetCreatedAt(), PublishedAt: v.GetPublishedAt(), PublishAt: v.GetPublishAt(), Counts: v.GetCounts(),
	}, v)
}

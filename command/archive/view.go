package archive

import (
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// OwnerView returns the archive as its creator and staff see it.
func (a Archive) OwnerView(counts Counts) *apiv1.Archive {
	view := a.StatedView(counts)
	view.CoverUrl = a.coverURL(a.Content)
	view.CoverProduced = view.GetCoverUrl() != "" && a.Content.GetCoverUrl() == ""
	a.addMedia(view.GetParts(), a.Content)
	return view
}

// StatedView is OwnerView for another store, in which our addresses would mean nothing. An upload appears only by its name.
func (a Archive) StatedView(counts Counts) *apiv1.Archive {
	c := a.Content
	view := content.Copy(&apiv1.Archive{
		Aid:          int64(a.AID),
		Bvid:         a.AID.BVID(),
		Mid:          int64(a.MID()),
		Channel:      a.Channel(),
		State:        a.Status(),
		Version:      int64(a.Version()),
		Revision:     a.Working().Number,
		LiveRevision: a.Live().Number,
		Parts:        partsView(c),
		Visibility:   apiv1.Visibility_VISIBILITY_PUBLIC,
		PublishAt:    a.PublishAt().Proto(),
		Counts:       CountsView(counts),
		CreatedAt:    a.CreatedAt().Proto(),
		UpdatedAt:    a.UpdatedAt().Proto(),
		PublishedAt:  a.PublishedAt().Proto(),
		DeletedAt:    eventlog.Time(a.facts.GetTrashedAt()).Proto(),
		PurgeAt:      a.PurgeAt().Proto(),
		RejectReason: a.Reasons.Reject,
		LockReason:   a.Reasons.Lock,

		DeletedByStaff: a.Remover() == storedpb.Remover_REMOVER_STAFF,
	}, c)
	if f := a.facts.GetFailure(); f != nil {
		view.Failure = &apiv1.Failure{Step: f.GetStep(), Cid: f.GetCid(), Reason: a.Reasons.Failure}
	}
	if a.Private() {
		view.Visibility = apiv1.Visibility_VISIBILITY_PRIVATE
	}
	return view
}

// ContentView returns one of the archive's revisions as workers and reviewers see it.
func (a Archive) ContentView(c *storedpb.Content) *apiv1.Content {
	view := statedContent(c)
	view.CoverUrl = a.coverURL(c)
	a.addMedia(view.GetParts(), c)
	return view
}

func statedContent(c *storedpb.Content) *apiv1.Content {
	return content.Copy(&apiv1.Content{Parts: partsView(c)}, c)
}

func partsView(c *storedpb.Content) []*apiv1.Part {
	parts := make([]*apiv1.Part, len(c.GetParts()))
	for i, p := range c.GetParts() {
		parts[i] = &apiv1.Part{Cid: p.GetCid(), Filename: p.GetFilename(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds()}
	}
	return parts
}

// PublicView returns what viewers see, without counts, or nil if they see nothing.
func (a Archive) PublicView() *apiv1.PublicArchive {
	if a.Shown() == 0 {
		return nil
	}
	c := a.LiveContent
	view := content.Copy(&apiv1.PublicArchive{
		Aid:         int64(a.AID),
		Bvid:        a.AID.BVID(),
		Mid:         int64(a.MID()),
		Version:     int64(a.ShownVersion()),
		PublishedAt: a.PublishedAt().Proto(),
		Parts:       make([]*apiv1.PublicPart, len(c.GetParts())),
	}, c)
	view.CoverUrl = a.coverURL(c)
	for i, p := range c.GetParts() {
		view.Parts[i] = &apiv1.PublicPart{Cid: p.GetCid(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds(), Media: a.mediaOf(p)}
	}
	return view
}

// CountsView returns signed totals as they are shown: never below zero.
func CountsView(c Counts) *apiv1.Counts {
	return &apiv1.Counts{
		View:     max(c[View], 0),
		Like:     max(c[Like], 0),
		Coin:     max(c[Coin], 0),
		Favorite: max(c[Favorite], 0),
		Share:    max(c[Share], 0),
		Reply:    max(c[Reply], 0),
		Danmaku:  max(c[Danmaku], 0),
	}
}

// CountsOf is the inverse of CountsView.
func CountsOf(c *apiv1.Counts) Counts {
	return Counts{
		View:     c.GetView(),
		Like:     c.GetLike(),
		Coin:     c.GetCoin(),
		Favorite: c.GetFavorite(),
		Share:    c.GetShare(),
		Reply:    c.GetReply(),
		Danmaku:  c.GetDanmaku(),
	}
}

// ChangedFields names the fields of a creator's that an event changed.
func ChangedFields(event *storedpb.Event) []string {
	switch c := event.GetChange().(type) {
	case *storedpb.Event_Edited:
		return c.Edited.GetFields()
	case *storedpb.Event_Imported:
		return c.Imported.GetFields()
	case *storedpb.Event_VisibilityChanged:
		return []string{string(FieldVisibility)}
	case *storedpb.Event_Rescheduled:
		return []string{string(FieldPublishAt)}
	default:
		return nil
	}
}

package archive

import (
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events"
)

// OwnerView returns the archive as its creator and staff see it.
func (a Archive) OwnerView(counts events.Counts) *apiv1.Archive {
	c := a.Content
	view := &apiv1.Archive{
		Aid:          int64(a.AID),
		Bvid:         a.AID.BVID(),
		Mid:          int64(a.MID),
		Channel:      a.Channel,
		State:        a.Status(),
		Version:      int64(a.Version),
		Revision:     a.Working().Number,
		LiveRevision: a.Live.Number,
		Title:        c.GetTitle(),
		Description:  c.GetDescription(),
		Tags:         c.GetTags(),
		CategoryId:   c.GetCategoryId(),
		CoverUrl:     c.GetCoverUrl(),
		Copyright:    apiv1.Copyright(c.GetCopyright()),
		Source:       c.GetSource(),
		Parts:        partsView(c),
		Visibility:   apiv1.Visibility_VISIBILITY_PUBLIC,
		PublishAt:    a.PublishAt.Proto(),
		Counts:       CountsView(counts),
		CreatedAt:    a.CreatedAt.Proto(),
		UpdatedAt:    a.UpdatedAt.Proto(),
		PublishedAt:  a.PublishedAt.Proto(),
		DeletedAt:    a.TrashedAt.Proto(),
		PurgeAt:      a.PurgeAt.Proto(),
		RejectReason: a.Reasons.Reject,
		LockReason:   a.Reasons.Lock,

		DeletedByStaff: a.Remover == events.Remover_REMOVER_STAFF,
	}
	if f := a.Failure; f != (Failure{}) {
		view.Failure = &apiv1.Failure{Step: f.Step, Cid: int64(f.CID), Reason: a.Reasons.Failure}
	}
	if a.Private {
		view.Visibility = apiv1.Visibility_VISIBILITY_PRIVATE
	}
	return view
}

// ContentView returns a revision as workers and reviewers see it.
func ContentView(c *events.Content) *apiv1.Content {
	return &apiv1.Content{
		Title: c.GetTitle(), Description: c.GetDescription(), Tags: c.GetTags(), CategoryId: c.GetCategoryId(),
		CoverUrl: c.GetCoverUrl(), Copyright: apiv1.Copyright(c.GetCopyright()), Source: c.GetSource(), Parts: partsView(c),
	}
}

func partsView(c *events.Content) []*apiv1.Part {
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
	view := &apiv1.PublicArchive{
		Aid:         int64(a.AID),
		Bvid:        a.AID.BVID(),
		Mid:         int64(a.MID),
		Version:     int64(a.ShownVersion),
		Title:       c.GetTitle(),
		Description: c.GetDescription(),
		Tags:        c.GetTags(),
		CategoryId:  c.GetCategoryId(),
		CoverUrl:    c.GetCoverUrl(),
		Copyright:   apiv1.Copyright(c.GetCopyright()),
		Source:      c.GetSource(),
		PublishedAt: a.PublishedAt.Proto(),
		Parts:       make([]*apiv1.PublicPart, len(c.GetParts())),
	}
	for i, p := range c.GetParts() {
		view.Parts[i] = &apiv1.PublicPart{Cid: p.GetCid(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds()}
	}
	return view
}

// CountsView returns signed totals as they are shown: never below zero.
func CountsView(c events.Counts) *apiv1.Counts {
	return &apiv1.Counts{
		View:     max(c[events.View], 0),
		Like:     max(c[events.Like], 0),
		Coin:     max(c[events.Coin], 0),
		Favorite: max(c[events.Favorite], 0),
		Share:    max(c[events.Share], 0),
		Reply:    max(c[events.Reply], 0),
		Danmaku:  max(c[events.Danmaku], 0),
	}
}

// CountsOf is the inverse of CountsView.
func CountsOf(c *apiv1.Counts) events.Counts {
	return events.Counts{
		events.View:     c.GetView(),
		events.Like:     c.GetLike(),
		events.Coin:     c.GetCoin(),
		events.Favorite: c.GetFavorite(),
		events.Share:    c.GetShare(),
		events.Reply:    c.GetReply(),
		events.Danmaku:  c.GetDanmaku(),
	}
}

// ChangedFields names the fields of a creator's that an event changed.
func ChangedFields(event *events.Event) []string {
	switch c := event.GetChange().(type) {
	case *events.Event_Edited:
		return c.Edited.GetFields()
	case *events.Event_Imported:
		return c.Imported.GetFields()
	case *events.Event_VisibilityChanged:
		return []string{string(FieldVisibility)}
	case *events.Event_Rescheduled:
		return []string{string(FieldPublishAt)}
	default:
		return nil
	}
}

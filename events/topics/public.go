package topics

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
)

func (c Change) public(texts eventlog.Texts) (topicv1.Type, proto.Message, error) {
	cause, purged := causeOf(c.event), c.Lacks(topicv1.PublicTopic, texts)
	if purged {
		cause = topicv1.Cause_CAUSE_PURGE
	} else if cause == topicv1.Cause_CAUSE_PRODUCTION { // Which step came last is no concern of viewers.
		cause = topicv1.Cause_CAUSE_APPROVAL
	}
	if purged || c.after.Shown() == 0 {
		return topicv1.TypeClosed, &topicv1.ClosedArchive{
			Aid: int64(c.AID), Bvid: c.AID.BVID(), Mid: int64(c.after.MID()), Version: int64(c.Version), Cause: cause,
		}, nil
	}

	shown, err := archive.DecodeContent(texts[c.after.Shown()])
	if err != nil {
		return "", nil, err
	}
	data := publicArchive(archive.Archive{AID: c.AID, State: c.after, LiveContent: shown}, cause)
	if c.event.GetShownBefore() == 0 {
		data.FirstOpen = c.event.GetFirstOpen() && cause != topicv1.Cause_CAUSE_IMPORT
		return topicv1.TypeOpened, data, nil
	}
	before, err := archive.DecodeContent(texts[eventlog.Position(c.event.GetShownBefore())])
	if err != nil {
		return "", nil, err
	}
	data.ChangedFields = archive.Diff(c.shownOf(before), c.shownOf(shown))
	return topicv1.TypeUpdated, data, nil
}

// shownOf puts what viewers get of the files in place of the names, so that only a change that they can see is named.
func (c Change) shownOf(revision *storedpb.Content) *storedpb.Content {
	view := archive.Archive{AID: c.AID}.ContentView(revision)
	revision.CoverUrl = view.GetCoverUrl()
	for i, part := range revision.GetParts() {
		part.Filename = ""
		for _, playable := range view.GetParts()[i].GetMedia() {
			part.Filename += playable.GetUrl() + " "
		}
	}
	return revision
}

func mediaOf(views []*apiv1.Media) (playable []*topicv1.Media) {
	for _, m := range views {
		playable = append(playable, &topicv1.Media{Url: m.GetUrl(), MimeType: m.GetMimeType(), Width: m.GetWidth(), Height: m.GetHeight()})
	}
	return playable
}

// Snapshot returns the event that stands for an open archive in a snapshot.
func Snapshot(shard idgen.Shard, a archive.Archive) topicv1.Event {
	id := fmt.Sprintf("snapshot-%d-%d", a.AID, a.ShownVersion())
	// The time of its last change would tell of unapproved edits.
	event := newEvent(topicv1.PublicTopic, topicv1.TypeOpened, id, shard, a.PublishedAt(), publicArchive(a, topicv1.Cause_CAUSE_SNAPSHOT))
	event.Subject = a.AID.String()
	return event
}

func publicArchive(a archive.Archive, cause topicv1.Cause) *topicv1.PublicArchive {
	v := a.PublicView()
	data := content.Copy(&topicv1.PublicArchive{
		Aid: v.GetAid(), Bvid: v.GetBvid(), Mid: v.GetMid(), Version: v.GetVersion(),
		PublishedAt: v.GetPublishedAt(), Cause: cause,
	}, v)
	for _, p := range v.GetParts() {
		data.Parts = append(data.Parts, &topicv1.PublicPart{Cid: p.GetCid(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds(), Media: mediaOf(p.GetMedia())})
	}
	return data
}

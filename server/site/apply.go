package site

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/public"
)

// store commits events together with the round's cursors.
func (r *round) store(ctx context.Context, page []*apiv1.CloudEvent) error {
	views := public.Views{}
	var recounts []dbproxy.TotalsChange[idgen.AID]
	for _, event := range page {
		data := topicv1.Type(event.GetType()).NewData()
		if data == nil {
			continue // Home may be newer, and have more types.
		}
		if err := proto.Unmarshal(event.GetDataBase64(), data); err != nil {
			return fmt.Errorf("decode event %s: %w", event.GetId(), err)
		}
		switch d := data.(type) {
		case *topicv1.PublicArchive:
			views[idgen.AID(d.GetAid())] = viewOf(d)
		case *topicv1.ClosedArchive:
			views[idgen.AID(d.GetAid())] = nil
		case *topicv1.Counts:
			recounts = append(recounts, dbproxy.TotalsChange[idgen.AID]{ID: idgen.AID(d.GetAid()), Counts: archive.Counts{
				archive.View: d.GetView(), archive.Like: d.GetLike(), archive.Coin: d.GetCoin(), archive.Favorite: d.GetFavorite(),
				archive.Share: d.GetShare(), archive.Reply: d.GetReply(), archive.Danmaku: d.GetDanmaku(),
			}})
		}
	}
	r.at.Store = r.cursors.stored()
	batch := r.at.Next()
	batch.Recounts = recounts
	if err := r.Model.Put(ctx, batch, views); err != nil {
		return err
	}
	r.at = batch.Checkpoint
	return nil
}

func viewOf(d *topicv1.PublicArchive) *apiv1.PublicArchive {
	view := content.Copy(&apiv1.PublicArchive{
		Aid: d.GetAid(), Bvid: d.GetBvid(), Mid: d.GetMid(), Version: d.GetVersion(),
		PublishedAt: d.GetPublishedAt(),
	}, d)
	for _, p := range d.GetParts() {
		part := &apiv1.PublicPart{Cid: p.GetCid(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds()}
		for _, m := range p.GetMedia() {
			part.Media = append(part.Media, &apiv1.Media{Url: m.GetUrl(), MimeType: m.GetMimeType(), Width: m.GetWidth(), Height: m.GetHeight()})
		}
		view.Parts = append(view.Parts, part)
	}
	return view
}

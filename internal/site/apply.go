package site

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/public"
)

// payload is the data of an event about one archive.
type payload interface{ GetAid() int64 }

// store commits events together with the round's place.
func (r *round) store(ctx context.Context, page []*apiv1.CloudEvent) error {
	var (
		news []payload
		aids []idgen.AID
	)
	for _, event := range page {
		data := topicv1.Type(event.GetType()).NewData()
		if about, known := data.(payload); known { // Home may be newer, and have more types.
			if err := proto.Unmarshal(event.GetDataBase64(), data); err != nil {
				return fmt.Errorf("decode event %s: %w", event.GetId(), err)
			}
			news, aids = append(news, about), append(aids, idgen.AID(about.GetAid()))
		}
	}
	views, err := r.Model.Views(ctx, r.at.Build, aids)
	if err != nil {
		return err
	}
	for _, data := range news {
		apply(views, data)
	}
	r.at.Turn, r.at.Store = r.at.Turn+1, r.place.stored()
	return r.Model.Put(ctx, r.at, views)
}

func apply(views public.Views, data payload) {
	aid := idgen.AID(data.GetAid())
	switch d := data.(type) {
	case *topicv1.PublicArchive:
		view := viewOf(d)
		if before := views[aid]; before != nil {
			view.Counts = before.GetCounts()
		}
		views[aid] = view
	case *topicv1.ClosedArchive:
		views[aid] = nil
	case *topicv1.Counts:
		if view := views[aid]; view != nil {
			view.Counts = &apiv1.Counts{
				View: d.GetView(), Like: d.GetLike(), Coin: d.GetCoin(), Favorite: d.GetFavorite(),
				Share: d.GetShare(), Reply: d.GetReply(), Danmaku: d.GetDanmaku(),
			}
		}
	}
}

func viewOf(d *topicv1.PublicArchive) *apiv1.PublicArchive {
	view := &apiv1.PublicArchive{
		Aid: d.GetAid(), Bvid: d.GetBvid(), Mid: d.GetMid(), Version: d.GetVersion(),
		Title: d.GetTitle(), Description: d.GetDescription(), Tags: d.GetTags(), CategoryId: d.GetCategoryId(),
		CoverUrl: d.GetCoverUrl(), Copyright: apiv1.Copyright(d.GetCopyright()), Source: d.GetSource(),
		PublishedAt: d.GetPublishedAt(), Counts: new(apiv1.Counts),
	}
	for _, p := range d.GetParts() {
		view.Parts = append(view.Parts, &apiv1.PublicPart{Cid: p.GetCid(), Title: p.GetTitle(), DurationSeconds: p.GetDurationSeconds()})
	}
	return view
}

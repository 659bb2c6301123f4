// Package demo fills an empty store with sample archives, whose videos play, for `gaojian serve --demo`.
package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/query"
)

// Samples names some of the sample archives.
type Samples struct {
	MID           idgen.MID
	Open, Waiting idgen.AID
	Video         string // the path at which Open plays, or empty if it does not
}

const (
	channel  = "demo"
	firstAID = 1 << 40
	archives = 240
	creators = 4
)

var (
	subjects   = []string{"橘猫", "手冲咖啡", "长安夜景", "Go 并发", "木工", "川菜", "城市骑行", "黑猫", "水彩", "Lo-fi piano", "ラーメン", "서울 산책"}
	titleForms = []string{"%s的一天", "十分钟学会%s", "%s：从入门到放弃", "【4K】%s", "%s, explained", "关于%s的七个误会", "%s · 幕后花絮"}
	tags       = []string{"日常", "教程", "vlog", "美食", "科技", "音乐", "旅行", "手作"}

	categories = category.List{{ID: 1, Name: "生活"}, {ID: 2, Name: "美食"}, {ID: 3, Name: "科技"}, {ID: 4, Name: "音乐"}, {ID: 5, Name: "手作"}}
	// categoryOf has the subjects that are not in the first category.
	categoryOf = map[string]int32{"手冲咖啡": 2, "川菜": 2, "ラーメン": 2, "Go 并发": 3, "Lo-fi piano": 4, "木工": 5, "水彩": 5}

	descriptions = []string{
		"拍了三天，剪了一周，希望你喜欢。", "Everything I wish I had known when I started.", "材料和步骤都在置顶评论里。", "Shot in one take. Headphones recommended.",
	}
	// states gives the state of every creator's nth archive, in each run of 30. The rest are open.
	states = map[int]apiv1.State{
		1: apiv1.State_STATE_IN_REVIEW, 23: apiv1.State_STATE_DELETED,
	}
)

// Seed fills an empty store with sample archives. It leaves a store that
// has them as it is, and refuses one that holds anything else.
func Seed(ctx context.Context, store *dbproxy.Store, commands *command.Service, uploads *command.Uploads) (Samples, error) {
	samples, stored := Samples{MID: 1, Open: firstAID, Waiting: firstAID + creators}, query.NewArchives(store)
	first, _, err := stored.Get(ctx, 0, samples.Open)
	if errors.Is(err, archive.ErrNotFound) || err == nil && first.Channel() != channel {
		if err = fill(ctx, store, commands, uploads, samples.MID); err == nil {
			first, _, err = stored.Get(ctx, 0, samples.Open)
		}
	}
	if parts := first.LiveContent.GetParts(); len(parts) > 0 {
		samples.Video = first.URLOf(parts[0].GetFile())
	}
	return samples, err
}

func fill(ctx context.Context, store *dbproxy.Store, commands *command.Service, uploads *command.Uploads, mid idgen.MID) error {
	for _, shard := range store.Shards() {
		if head, err := shard.Head(ctx); err != nil {
			return err
		} else if head.Position > 0 {
			return errors.New("--demo needs an empty store, and this one holds real data or unfinished samples; give it a new --data directory")
		}
	}
	call := command.Call{Actor: channel, Origin: eventlog.OriginImport}
	for _, c := range categories {
		if err := commands.Categories().Change(ctx, call, category.Add{Category: c}); err != nil {
			return err
		}
	}
	videos, err := uploadClips(ctx, uploads)
	if err != nil {
		return err
	}

	random := rand.New(rand.NewPCG(1, 1))
	rows := make([]*apiv1.ImportRow, archives)
	for i := range rows {
		rows[i] = sampleRow(random, videos, i)
	}
	if _, _, err := ingest.Load(ctx, commands, call, rows); err != nil {
		return err
	}
	if err := playStories(ctx, store, videos, mid); err != nil {
		return err
	}
	// The newest archive is a published one, so that the creator's list does not begin with a failure.
	newest := sampleRow(random, videos, archives)
	newest.CreatedAt, newest.PublishedAt = timestamppb.Now(), timestamppb.Now()
	_, _, err = ingest.Load(ctx, commands, call, []*apiv1.ImportRow{newest})
	return err
}

func sampleRow(random *rand.Rand, videos library, i int) *apiv1.ImportRow {
	subject, mid, nth := subjects[random.IntN(len(subjects))], idgen.MID(i%creators+1), i/creators
	if i == 0 {
		subject = "手冲咖啡" // playStories edits this one.
	}
	created := timestamppb.New(time.Now().Add(-time.Duration(nth*50+random.IntN(40)+1) * time.Hour))
	row := &apiv1.ImportRow{
		Aid:         firstAID + int64(i),
		Mid:         int64(mid),
		Channel:     channel,
		Title:       fmt.Sprintf(titleForms[random.IntN(len(titleForms))], subject),
		Description: descriptions[random.IntN(len(descriptions))],
		Tags:        []string{subject, tags[random.IntN(len(tags))]},
		CategoryId:  max(categoryOf[subject], 1),
		CoverUrl:    videos.nth(mid, nth).cover,
		Copyright:   apiv1.Copyright_COPYRIGHT_ORIGINAL,
		State:       states[nth%30],
		CreatedAt:   created,
	}
	for part := range random.IntN(3) + 1 {
		v := videos.nth(mid, nth+part)
		row.Parts = append(row.Parts, &apiv1.Part{Filename: v.file, Title: fmt.Sprintf("P%d", part+1), DurationSeconds: v.seconds})
	}
	if row.GetState() == apiv1.State_STATE_UNSPECIFIED {
		views := int64(random.ExpFloat64() * 40_000)
		row.PublishedAt = created
		row.Counts = &apiv1.Counts{
			View: views, Like: views / (8 + random.Int64N(20)), Coin: views / 60, Favorite: views / 45, Share: views / 200, Reply: views / 150, Danmaku: views / 90,
		}
	}
	return row
}

// Package demo fills an empty store with sample archives, for `gaojian serve --demo`.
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
}

const (
	demoChannel  = "demo"
	demoFirstAID = 1 << 40
	demoArchives = 240
	demoCreators = 4
)

var (
	demoSubjects = []string{"橘猫", "手冲咖啡", "长安夜景", "Go 并发", "木工", "川菜", "城市骑行", "黑猫", "水彩", "Lo-fi piano", "ラーメン", "서울 산책"}
	demoForms    = []string{"%s的一天", "十分钟学会%s", "%s：从入门到放弃", "【4K】%s", "%s, explained", "关于%s的七个误会", "%s · 幕后花絮"}
	demoTags     = []string{"日常", "教程", "vlog", "美食", "科技", "音乐", "旅行", "手作"}

	demoDescriptions = []string{
		"拍了三天，剪了一周，希望你喜欢。", "Everything I wish I had known when I started.", "材料和步骤都在置顶评论里。", "Shot in one take. Headphones recommended.",
	}
	// The rest are open.
	demoStates = map[int]apiv1.State{
		1: apiv1.State_STATE_IN_REVIEW, 23: apiv1.State_STATE_DELETED,
	}
)

// Seed fills an empty store with sample archives. It leaves a store that
// has them as it is, and refuses one that holds anything else.
func Seed(ctx context.Context, store *dbproxy.Store, commands *command.Service) (Samples, error) {
	demo := Samples{MID: 1, Open: demoFirstAID, Waiting: demoFirstAID + demoCreators}
	first, _, err := query.NewArchives(store).Get(ctx, 0, demo.Open)
	if err != nil && !errors.Is(err, archive.ErrNotFound) || first.Channel() == demoChannel {
		return demo, err
	}
	for _, shard := range store.Shards() {
		if head, err := shard.Head(ctx); err != nil {
			return demo, err
		} else if head.Position > 0 {
			return demo, errors.New("--demo would mix samples into a store that holds real archives; give it a new --data directory")
		}
	}

	random := rand.New(rand.NewPCG(1, 1))
	rows := make([]*apiv1.ImportRow, demoArchives)
	for i := range rows {
		rows[i] = demoRow(random, i)
	}
	call := command.Call{Actor: demoChannel, Origin: eventlog.OriginImport}
	if _, _, err := ingest.Load(ctx, commands, call, rows); err != nil {
		return demo, err
	}
	if err := playDemo(ctx, store, demo.MID); err != nil {
		return demo, err
	}
	// The list opens with a success.
	newest := demoRow(random, demoArchives)
	newest.CreatedAt, newest.PublishedAt = timestamppb.Now(), timestamppb.Now()
	_, _, err = ingest.Load(ctx, commands, call, []*apiv1.ImportRow{newest})
	return demo, err
}

func demoRow(random *rand.Rand, i int) *apiv1.ImportRow {
	subject, nth := demoSubjects[random.IntN(len(demoSubjects))], i/demoCreators
	if i == 0 {
		subject = "手冲咖啡" // playDemo edits this one.
	}
	created := timestamppb.New(time.Now().Add(-time.Duration(nth*50+random.IntN(40)+1) * time.Hour))
	row := &apiv1.ImportRow{
		Aid:         demoFirstAID + int64(i),
		Mid:         int64(i%demoCreators + 1),
		Channel:     demoChannel,
		Title:       fmt.Sprintf(demoForms[random.IntN(len(demoForms))], subject),
		Description: demoDescriptions[random.IntN(len(demoDescriptions))],
		Tags:        []string{subject, demoTags[random.IntN(len(demoTags))]},
		CategoryId:  random.Int32N(5) + 1,
		Copyright:   apiv1.Copyright_COPYRIGHT_ORIGINAL,
		State:       demoStates[nth%30],
		CreatedAt:   created,
	}
	for part := range random.IntN(3) + 1 {
		row.Parts = append(row.Parts, &apiv1.Part{
			Filename: fmt.Sprintf("demo/%d-%d.mp4", i, part+1), Title: fmt.Sprintf("P%d", part+1), DurationSeconds: random.Int32N(1200) + 30,
		})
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

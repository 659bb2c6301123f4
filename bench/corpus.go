package main

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// corpus is an endless series of made-up archives, of about 500 bytes each. The
// same seed and index always give the same archive.
type corpus struct {
	seed     uint64
	creators int // their mids are 1 and up, evenly used
}

var words = strings.Fields(`原创 翻唱 手书 实况 攻略 教程 测评 开箱 日常 旅行 美食 探店 科普 历史 纪录片 动画 混剪 舞蹈 钢琴 吉他
	编程 数码 摄影 健身 猫咪 游戏 速通 剧情 解说 合集 第一次 挑战 深夜 周末 夏天 城市 山间 海边 新手 完结 高能 治愈 搞笑 幕后
	vlog MMD 4K Live Remix Minecraft`)

func phrase(random *rand.Rand, least, most int) string {
	var text strings.Builder
	n := least + random.IntN(most-least+1)
	text.Grow(n * 9)
	for range n {
		text.WriteString(words[random.IntN(len(words))])
	}
	return text.String()
}

// aid rises with the index, and lies below any that a server gives out.
func (c corpus) aid(i int) int64 { return 1e9 + int64(i)*97 + int64(c.seed%97) }

// id is aid as requests spell it.
func (c corpus) id(i int) string { return strconv.FormatInt(c.aid(i), 10) }

// row returns an open, public archive.
func (c corpus) row(i int) *apiv1.ImportRow {
	random := rand.New(rand.NewPCG(c.seed, uint64(i)))
	row := &apiv1.ImportRow{
		Aid:         c.aid(i),
		Mid:         1 + random.Int64N(int64(c.creators)),
		Title:       phrase(random, 5, 12),
		Description: phrase(random, 0, 64),
		CategoryId:  1 + random.Int32N(30),
		CoverUrl:    fmt.Sprintf("https://covers.example/%016x.jpg", random.Uint64()),
		Copyright:   apiv1.Copyright_COPYRIGHT_ORIGINAL,
		PublishedAt: timestamppb.New(time.Unix(1.6e9+random.Int64N(1e8), 0)),
	}
	for first, n := random.IntN(len(words)), 4+random.IntN(7); n > 0; n-- {
		row.Tags = append(row.Tags, words[(first+n)%len(words)])
	}
	for part := range max(1, random.IntN(10)-6) {
		row.Parts = append(row.Parts, &apiv1.Part{
			Cid: row.GetAid()*4 + int64(part), Filename: fmt.Sprintf("%016x.mp4", random.Uint64()),
			Title: phrase(random, 3, 8), DurationSeconds: 10 + random.Int32N(3600),
		})
	}
	return row
}

// rows returns the first n archives.
func (c corpus) rows(n int) iter.Seq[*apiv1.ImportRow] {
	return func(yield func(*apiv1.ImportRow) bool) {
		for i := range n {
			if !yield(c.row(i)) {
				return
			}
		}
	}
}

// submit returns an archive as its creator would send it.
func (c corpus) submit(i int) (mid int64, req *apiv1.SubmitArchiveRequest) {
	row := c.row(i)
	req = &apiv1.SubmitArchiveRequest{
		RequestId: "submit-" + strconv.Itoa(i), Title: row.GetTitle(), Description: row.GetDescription(), Tags: row.GetTags(),
		CategoryId: row.GetCategoryId(), CoverUrl: row.GetCoverUrl(), Copyright: row.GetCopyright(),
	}
	for _, part := range row.GetParts() {
		req.Parts = append(req.Parts, &apiv1.PartInput{Filename: part.GetFilename(), Title: &part.Title, DurationSeconds: &part.DurationSeconds})
	}
	return row.GetMid(), req
}

// zipf draws indexes with a skew of 0.99, which math/rand's cannot: it needs more than 1.
type zipf struct{ cumulative []float64 }

func newZipf(n int) zipf {
	cumulative, sum := make([]float64, n), 0.0
	for rank := range cumulative {
		sum += math.Pow(float64(rank+1), -0.99)
		cumulative[rank] = sum
	}
	return zipf{cumulative}
}

// draw returns an index below n. The popular ones are scattered, so that they share no database page.
func (z zipf) draw(random *rand.Rand) int {
	const prime = 2654435761
	n := len(z.cumulative)
	rank, _ := slices.BinarySearch(z.cumulative, random.Float64()*z.cumulative[n-1])
	return int(int64(rank) * prime % int64(n))
}

// archiveOf returns a row as the baselines keep it.
func archiveOf(row *apiv1.ImportRow) *apiv1.Archive {
	return &apiv1.Archive{
		Aid: row.GetAid(), Mid: row.GetMid(), Title: row.GetTitle(), Description: row.GetDescription(), Tags: row.GetTags(),
		CategoryId: row.GetCategoryId(), CoverUrl: row.GetCoverUrl(), Parts: row.GetParts(), CreatedAt: row.GetCreatedAt(),
	}
}

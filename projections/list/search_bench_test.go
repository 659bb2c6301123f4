package list_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

func BenchmarkACreatorWith50000Archives(b *testing.B) {
	e, err := list.OpenEmbedded(b.Context(), testenv.SQLite(b))
	testenv.OK(b, err)
	testenv.Close(b, e)
	pt.Serve(b, e)
	random, items := rand.New(rand.NewPCG(1, 2)), make([]projections.Item, 50_000)
	for i := range items {
		items[i] = pt.Item(idgen.AID(i+1), 1, fmt.Sprintf("橘猫的日常 第%d集", i), "宠物", "生活")
		items[i].State = items[i].With(func(f *storedpb.Facts) { f.CreatedAt += int64(i) })
		items[i].Totals.Counts = archive.Counts{random.Int64N(1e6), random.Int64N(1e4), random.Int64N(1e3)}
	}
	pt.Put(b, e, items...)

	for name, change := range map[string]func(*list.Query){
		"newest":      func(*list.Query) {},
		"by views":    func(q *list.Query) { q.Key = "view" },
		"by coins":    func(q *list.Query) { q.Key = "coin" },
		"common word": func(q *list.Query) { q.Terms = []string{"猫"} },
		"rare word":   func(q *list.Query) { q.Terms = []string{"第123集"} },
	} {
		q := list.Query{Filter: list.Filter{MID: pt.MID}, Tab: apiv1.Tab_TAB_ALL, Key: list.CreatedAt, Descending: true, Limit: 21}
		change(&q)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := e.Search(b.Context(), q)
				testenv.OK(b, err)
			}
		})
	}
}

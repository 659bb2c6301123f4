package query_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/projections/list"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/query"
)

type request = apiv1.ListArchivesRequest

// suite is the lists on one engine.
type suite struct {
	engine list.Engine
	lists  *query.Lists
}

// Both engines are held to the same answers. Each test has creators and aids of its own.
func TestEngines(t *testing.T) {
	for name, open := range map[string]func(*testing.T) list.Engine{
		"embedded": func(t *testing.T) list.Engine {
			engine, err := list.OpenEmbedded(t.Context(), testenv.SQLite(t))
			testenv.OK(t, err)
			testenv.Close(t, engine)
			return engine
		},
		"search": func(t *testing.T) list.Engine {
			return elastictest.Open(t, "suite"+control.StoreID(fmt.Sprint(rand.Int64())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := open(t)
			pt.Serve(t, engine)
			s := suite{engine, query.NewLists(engine, func() int { return 2 })}
			t.Run("text", s.testText)
			t.Run("neighbours", s.testNeighbours)
			t.Run("filters and orders", s.testAgainstModel)
			t.Run("tokens", s.testTokens)
			t.Run("purge", s.testPurge)
			t.Run("long list", s.testLongList)
		})
	}
}

// put stores items as a creator's, and waits until lists include them.
func (s suite) put(t *testing.T, mid idgen.MID, items ...projections.Item) {
	t.Helper()
	for i := range items {
		items[i].State = items[i].With(func(f *storedpb.Facts) { f.Mid = int64(mid) })
	}
	testenv.OK(t, s.engine.Await(t.Context(), pt.Put(t, s.engine, items...)))
}

// all pages through a list.
func (s suite) all(t *testing.T, req *request) (aids []int64, last *apiv1.ListArchivesResponse) {
	t.Helper()
	for {
		page, err := s.lists.List(t.Context(), req)
		testenv.OK(t, err)
		if last != nil && !proto.Equal(page.GetTabCounts(), last.GetTabCounts()) {
			t.Fatalf("after %d archives the tab counts go from %v to %v", len(aids), last.GetTabCounts(), page.GetTabCounts())
		}
		last = page
		for _, a := range page.GetArchives() {
			aids = append(aids, a.GetAid())
		}
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			testenv.Equal(t, "total size", int(page.GetTotalSize()), len(aids))
			s.checkSkips(t, req, aids)
			return aids, page
		}
	}
}

// checkSkips compares pages that are reached by skipping with those of the whole list.
func (s suite) checkSkips(t *testing.T, req *request, aids []int64) {
	t.Helper()
	read := func(token string, skip int, size int32) *apiv1.ListArchivesResponse {
		skipping := proto.CloneOf(req)
		skipping.PageToken, skipping.Skip, skipping.PageSize = token, int32(skip), size
		page, err := s.lists.List(t.Context(), skipping)
		testenv.OK(t, err)
		return page
	}
	if len(aids) > 3 {
		second := read("", 1, 1)
		fourth := read(second.GetNextPageToken(), 1, 1)
		testenv.Equal(t, "after skipping from a token", fourth.GetArchives()[0].GetAid(), aids[3])
	}
	for _, skip := range []int{max(len(aids)-2, 1), len(aids) + 1} {
		page := read("", skip, 5)
		var got []int64
		for _, a := range page.GetArchives() {
			got = append(got, a.GetAid())
		}
		testenv.Equal(t, fmt.Sprint("after skipping ", skip), fmt.Sprint(got, page.GetTotalSize()), fmt.Sprint(aids[min(skip, len(aids)):], len(aids)))
	}
}

func (s suite) testText(t *testing.T) {
	s.put(t, 1,
		pt.Item(901, 1, "我的猫咪日常", "宠物", "生活"),
		pt.Item(902, 1, "咪猫 ひらがな ｶﾞｲﾄﾞ"),
		pt.Item(903, 1, "안녕하세요 ＭＭＤ Straße"),
		pt.Item(904, 1, "好耶🎉👨‍👩‍👧 𠮷"),
		pt.Item(905, 1, `100% a_b "quoted" it's c:\d *?`),
		pt.Item(906, 1, "100x axb quoted 901", "two words"),
		pt.Item(907, 1, strings.Repeat("长", 200), slices.Repeat([]string{strings.Repeat("标", 99) + "签"}, 100)...),
	)
	for text, want := range map[string]string{
		"av901": "[901]", "https://videos.example/video/av902?p=2": "[902]",
		"猫": "[901 902]", "猫咪": "[901]", "咪猫": "[902]", "猫咪日": "[901]", "猫日": "[]", "狗": "[]",
		"宠物": "[901]", "物生": "[]", "常宠": "[]", "日常　生活": "[901]", "日常 狗": "[]", "猫 猫": "[901 902]",
		"らが": "[902]", "ガイド": "[902]", "カイト": "[]", "녕": "[903]", "하세요": "[903]", "\u1112\u1161": "[903]",
		"mmd": "[903]", "Ｍｍｄ": "[903]", "STRASSE": "[903]", "🎉": "[904]", "🎈": "[]", "👩": "[904]", "耶🎉": "[904]", "𠮷": "[904]",
		"%": "[905]", "100%": "[905]", "_": "[905]", "a_b": "[905]", `"quoted"`: "[905]", "quoted": "[905 906]", "'": "[905]",
		`\`: "[905]", `\ "`: "[905]", "*": "[905]", "?": "[905]", "a*b": "[]", "' OR 1=1 --": "[]", "words two": "[906]", "twowords": "[]",
		"901": "[901 906]", "902": "[902]", idgen.AID(903).BVID(): "[903]", "902 猫": "[]", "999": "[]",
		strings.Repeat("长", 200): "[907]", strings.Repeat("长", 201): "[]", "标签": "[907]", "签标": "[]", strings.Repeat("ﷺ", query.MaxQuery): "[]",
	} {
		got, _ := s.all(t, &request{Mid: 1, Query: text, OrderBy: "created_at"})
		testenv.Equal(t, fmt.Sprintf("the archives for %q", text), fmt.Sprint(got), want)
	}
}

// With more creators than index shards, some share one.
func (s suite) testNeighbours(t *testing.T) {
	mids := []idgen.MID{20, 21, 1<<63 - 2, 1<<63 - 1}
	testenv.Equal(t, "more creators than index shards", len(mids) > elastictest.Shards, true)
	for i, mid := range mids {
		s.put(t, mid, pt.Item(idgen.AID(2000+i), 1, "same"))
	}
	for i, mid := range mids {
		got, page := s.all(t, &request{Mid: int64(mid)})
		testenv.Equal(t, "archives", fmt.Sprint(got), fmt.Sprint([]int{2000 + i}))
		testenv.Equal(t, "published", page.GetTabCounts().GetPublished(), 1)
		got, _ = s.all(t, &request{Mid: int64(mid), Query: fmt.Sprint(2000 + (i+1)%len(mids))})
		testenv.Equal(t, "a neighbour's archives found by aid", len(got), 0)
	}
}

// Values are drawn from few, so that nearly every page ends in a tie.
func (s suite) testAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	const epoch = eventlog.Time(1e15)
	items, views := make([]projections.Item, 80), make([]*apiv1.Archive, 80)
	for version := range eventlog.Version(2) { // the second moves archives between tabs
		for i := range items {
			item := pt.Item(idgen.AID(3000+i), version+1, "a")
			item.Content.CategoryId = 1 + random.Int32N(2)
			item.State = item.With(func(f *storedpb.Facts) {
				f.Private, f.Locked = random.IntN(3) == 0, random.IntN(5) == 0
				f.CreatedAt, f.PublishedAt = int64(epoch)+int64(random.IntN(4)), int64(epoch)*int64(random.IntN(2))
				f.TrashedAt, f.PendingRevision = int64(random.IntN(5)/4), random.Int32N(4)/3
			})
			for counter := range item.Totals.Counts {
				item.Totals.Counts[counter] = []int64{-1, 0, 1, 1 << 60, 1<<60 + 1}[random.IntN(5)]
			}
			items[i], views[i] = item, item.OwnerView(item.Totals.Counts)
		}
		s.put(t, 3, items...)
	}

	for round := range 3 * len(list.SortKeys) {
		key, sign := round%len(list.SortKeys), 1-2*random.IntN(2)
		req := &request{
			Mid: 3, Tab: apiv1.Tab(1 + random.IntN(8)%5), PageSize: 7, OrderBy: string(list.SortKeys[key]) + map[int]string{1: " asc", -1: " desc"}[sign],
			CategoryId: random.Int32N(2), Visibility: apiv1.Visibility(random.IntN(3)),
		}
		after, before := epoch, epoch+9
		if round%3 == 0 {
			after, before = epoch+1, epoch+3
			req.CreatedAfter, req.CreatedBefore = after.Proto(), before.Proto()
		}

		sizes := map[apiv1.Tab]int32{}
		var places [][2]int64
		for i, view := range views {
			if cmp.Or(req.GetCategoryId(), view.GetCategoryId()) != view.GetCategoryId() || cmp.Or(req.GetVisibility(), view.GetVisibility()) != view.GetVisibility() ||
				items[i].CreatedAt() < after || items[i].CreatedAt() >= before {
				continue
			}
			tab, counts := archive.TabOf(view.GetState()), archive.CountsOf(view.GetCounts())
			sizes[tab]++
			if tab == req.GetTab() || req.GetTab() == apiv1.Tab_TAB_ALL && tab != apiv1.Tab_TAB_TRASH {
				places = append(places, [2]int64{append([]int64{int64(items[i].CreatedAt()), int64(items[i].PublishedAt())}, counts[:]...)[key], view.GetAid()})
			}
		}
		slices.SortFunc(places, func(a, b [2]int64) int { return sign * slices.Compare(a[:], b[:]) })

		got, page := s.all(t, req)
		if !slices.EqualFunc(got, places, func(aid int64, place [2]int64) bool { return aid == place[1] }) {
			t.Errorf("%v gives %v, want %v", req, got, places)
		}
		c := page.GetTabCounts()
		testenv.Equal(t, "tab counts", [...]int32{c.GetInProgress(), c.GetPublished(), c.GetFailed(), c.GetTrash()},
			[...]int32{sizes[apiv1.Tab_TAB_IN_PROGRESS], sizes[apiv1.Tab_TAB_PUBLISHED], sizes[apiv1.Tab_TAB_FAILED], sizes[apiv1.Tab_TAB_TRASH]})
	}
}

func (s suite) testTokens(t *testing.T) {
	for i := range 3 {
		item := pt.Item(idgen.AID(4000+i), 1, "mine")
		item.State = item.With(func(f *storedpb.Facts) { f.Mid = 4 })
		cursor := pt.Put(t, s.engine, item)
		got, _ := s.all(t, &request{Mid: 4, ConsistencyToken: []string{cursor.String()}})
		testenv.Equal(t, "archives", len(got), i+1)

		cursor[0].Position++
		impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if page, err := s.lists.List(impatient, &request{Mid: 4, ConsistencyToken: []string{cursor.String()}}); err == nil {
			t.Errorf("a write that was never projected is taken to be in %v", page)
		}
		cancel()
	}
}

func (s suite) testPurge(t *testing.T) {
	s.put(t, 5, pt.Item(5000, 1, "secret"))
	purged := pt.Item(5000, 2, "")
	purged.State = purged.With(func(f *storedpb.Facts) { f.TrashedAt, f.Purged = 1, true })
	s.put(t, 5, purged)
	_, page := s.all(t, &request{Mid: 5, Tab: apiv1.Tab_TAB_TRASH})
	testenv.Equal(t, "archives in any tab", page.GetTabCounts().GetAll()+page.GetTabCounts().GetTrash(), 0)
}

// Even the short form passes the 10,000 at which offsets stop.
func (s suite) testLongList(t *testing.T) {
	size := 10_500
	if os.Getenv("GAOJIAN_TEST_LONG") != "" {
		size = 50_000
	}
	items := make([]projections.Item, size)
	for i := range items {
		items[i] = pt.Item(idgen.AID(100_000+i), 1, "x")
		items[i].State = items[i].With(func(f *storedpb.Facts) { f.CreatedAt += int64(i / 250) })
	}
	// Each part becomes a segment of the index, which later pages lie wholly beyond.
	for part := range slices.Chunk(items, size/3) {
		s.put(t, 6, part...)
	}
	got, _ := s.all(t, &request{Mid: 6, PageSize: 100})
	testenv.Equal(t, "archives", len(got), size)
	for i, aid := range got {
		if aid != int64(100_000+size-1-i) {
			t.Fatalf("archive %d is at place %d", aid, i)
		}
	}
}

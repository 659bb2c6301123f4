package acceptance_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// sample returns the real file of that name if one lies beside the repository, and otherwise a generated one.
func sample(t *testing.T, name string, generate func(*bytes.Buffer, *rand.Rand)) (path string, text []byte) {
	t.Helper()
	path = filepath.Join("..", "..", "..", "shared", "data", name)
	if text, err := os.ReadFile(path); err == nil {
		t.Logf("%s is real", name)
		return path, text
	}
	var file bytes.Buffer
	generate(&file, rand.New(rand.NewPCG(1, 2)))
	path = filepath.Join(t.TempDir(), name)
	testenv.OK(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path, file.Bytes()
}

// row is a line of archives.jsonl, read without the product's help.
type row struct {
	AID, MID           int64
	Title, Description string
	Tags               []string
	PublishedAt        time.Time `json:"published_at"`
	Counts             struct{ View, Like int64 }
}

type readable interface {
	GetAid() int64
	GetMid() int64
	GetTitle() string
	GetDescription() string
	GetTags() []string
	GetCounts() *apiv1.Counts
}

func rowOf(a readable, published time.Time) row {
	r := row{AID: a.GetAid(), MID: a.GetMid(), Title: a.GetTitle(), Description: a.GetDescription(), Tags: a.GetTags(), PublishedAt: published}
	r.Counts.View, r.Counts.Like = a.GetCounts().GetView(), a.GetCounts().GetLike()
	return r
}

func generateArchives(file *bytes.Buffer, random *rand.Rand) {
	for i := range 1500 {
		mid := int64(1001)
		if i%3 > 0 {
			mid = 3_700_000_000_000_000 + random.Int64N(100)
		}
		// The aids share their low bits, and the times collide.
		fmt.Fprintf(file, `{"aid": %d, "mid": %d, "title": "【东方】第%d话 🐈", "description": "一\n二", "tags": ["MMD", "t%d"], "published_at": "2025-10-%02dT15:14:43Z",`+
			` "parts": [{"cid": %d, "duration_seconds": 125}], "counts": {"view": %d}}`+"\n", int64(i+1)<<24, mid, i, i%7, random.IntN(28)+1, i+1, random.IntN(1e6))
	}
}

func TestAnImportedCatalogueReadsBackExactly(t *testing.T) {
	t.Parallel()
	file, text := sample(t, "archives.jsonl", generateArchives)
	var rows []row
	byCreator := map[int64][]row{}
	for line := range bytes.Lines(text) {
		var r row
		testenv.OK(t, json.Unmarshal(line, &r))
		rows, byCreator[r.MID] = append(rows, r), append(byCreator[r.MID], r)
	}
	inAnyOrder := cmp.Options{cmpopts.EquateEmpty(), cmpopts.SortSlices(func(a, b row) bool { return a.AID < b.AID })}

	withVitess(t, 8, func(t *testing.T, store sqldb.URL) {
		s := servertest.Start(t, store)
		testenv.Equal(t, "the report", strings.Contains(s.CLI("import", file), fmt.Sprintf("%d rows: %[1]d created", len(rows))), true)

		admin := s.As(auth.Admin)
		for mid, want := range byCreator {
			listed, err := listAll(admin, s.Client, &apiv1.ListArchivesRequest{Mid: mid, PageSize: 37})
			testenv.OK(t, err)
			var got []row
			for _, a := range listed {
				got = append(got, rowOf(a, a.GetPublishedAt().AsTime()))
			}
			if diff := cmp.Diff(want, got, inAnyOrder); diff != "" {
				t.Fatalf("creator %d's list differs from the file:\n%s", mid, diff)
			}
			testenv.Equal(t, "newest first", slices.IsSortedFunc(got, func(a, b row) int { return b.PublishedAt.Compare(a.PublishedAt) }), true)
		}

		for _, want := range rows {
			for _, id := range []string{idgen.AID(want.AID).String(), idgen.AID(want.AID).BVID()} {
				testenv.Eventually(t, func() error {
					got, err := s.Viewers.GetPublicArchive(admin, &apiv1.GetPublicArchiveRequest{Id: id})
					if err == nil && !cmp.Equal(want, rowOf(got, got.GetPublishedAt().AsTime()), inAnyOrder) {
						t.Fatalf("viewers see %s as %v, want %+v", id, got, want)
					}
					return err
				})
			}
		}

		testenv.Equal(t, "the second report", strings.Contains(s.CLI("import", file), fmt.Sprintf("0 created, 0 updated, %d unchanged", len(rows))), true)
		testenv.Equal(t, "shards", len(s.Store.Shards()), 8)
		share := float64(len(rows)) / 8
		for _, shard := range s.Store.Shards() {
			held, err := dbproxytest.Records(t.Context(), archive.Kind.Kind, shard)
			testenv.OK(t, err)
			if math.Abs(float64(len(held))-share) > 4*math.Sqrt(share) {
				t.Errorf("shard %d holds %d archives, over four standard deviations from %.0f", shard.Number(), len(held), share)
			}
		}
		s.CLI("verify")
	})
}

func records(t *testing.T, text []byte) (records []map[string]string) {
	t.Helper()
	lines, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).ReadAll()
	testenv.OK(t, err)
	for _, line := range lines[1:] {
		record := map[string]string{}
		for i, name := range lines[0] {
			record[name] = line[i]
		}
		records = append(records, record)
	}
	return records
}

func TestAScrapedTableImportsWithAMap(t *testing.T) {
	t.Parallel()
	file, text := sample(t, "one_creator.csv", func(file *bytes.Buffer, random *rand.Rand) {
		file.WriteString("play,title,mid,created,length,video_review,aid,bvid,like,rank,typeid,hide_click\n")
		for i := range 120 {
			aid := idgen.AID(700_000_000 + i)
			fmt.Fprintf(file, "%d,\"降旗, 第%d集\",2001,%d,%02d:24,%d,%d,%s,%d.5万,,21,False\n", random.IntN(1e6), i, 1636948887+i, i%60, i, aid, aid.BVID(), i)
		}
	})
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		s, want := servertest.Start(t, store, twoShards), records(t, text)
		s.CLI("import", file, "--map", "published_at=created", "--map", "counts.danmaku=video_review", "--map", "duration_seconds=length")
		listed, err := listAll(s.Creator(2001), s.Client, &apiv1.ListArchivesRequest{Mid: 2001})
		testenv.OK(t, err)
		testenv.Equal(t, "archives", len(listed), len(want))
		for _, a := range listed {
			record := want[slices.IndexFunc(want, func(r map[string]string) bool { return r["bvid"] == a.GetBvid() })]
			seconds := a.GetParts()[0].GetDurationSeconds()
			testenv.Equal(t, a.GetBvid(),
				fmt.Sprintf("%d %s %d %d %d %02d:%02d", a.GetAid(), a.GetTitle(), a.GetPublishedAt().GetSeconds(), a.GetCounts().GetView(), a.GetCounts().GetDanmaku(), seconds/60, seconds%60),
				strings.Join([]string{record["aid"], record["title"], record["created"], record["play"], record["video_review"], record["length"]}, " "))
			if tenThousands, err := strconv.ParseFloat(strings.TrimSuffix(record["like"], "万"), 64); err == nil && strings.HasSuffix(record["like"], "万") {
				testenv.Equal(t, record["like"], a.GetCounts().GetLike(), int64(math.Round(tenThousands*1e4)))
			}
		}
	})
}

func TestPublishedPairsOfIDsConvertBothWays(t *testing.T) {
	t.Parallel()
	_, text := sample(t, "bvid_pairs.csv", func(file *bytes.Buffer, _ *rand.Rand) {
		file.WriteString("aid,bvid\n170001,BV17x411w7KC\n2,BV1xx411c7mD\n")
	})
	for _, column := range []string{"aid", "bvid"} {
		args, want := []string{"bvid"}, ""
		for _, pair := range records(t, text) {
			args, want = append(args, pair[column]), want+pair["aid"]+"\t"+pair["bvid"]+"\n"
		}
		testenv.Equal(t, "from each "+column, servertest.Exec(t, args...).Stdout, want)
	}
}

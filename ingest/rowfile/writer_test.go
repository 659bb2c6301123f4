package rowfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

func export(t failer, format Format, archives ...*apiv1.ImportRow) string {
	t.Helper()
	var file strings.Builder
	w := NewWriter(&file, format, nil)
	for _, a := range archives {
		if err := w.Write(a); err != nil {
			t.Fatalf("%v", err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatalf("%v", err)
	}
	return file.String()
}

func TestLocalTimesAreForTheEyeOnly(t *testing.T) {
	row := &apiv1.ImportRow{Aid: 1, Mid: 2, Title: "A", State: apiv1.State_STATE_IN_REVIEW, Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}
	row.PublishAt = timestamppb.New(time.Date(2200, 1, 2, 20, 0, 0, 0, time.UTC))
	var file strings.Builder
	w := NewWriter(&file, CSV, time.FixedZone("", 8*3600))
	testenv.OK(t, errors.Join(w.Write(row), w.Flush()))
	testenv.Equal(t, "ends in the local time", strings.HasSuffix(file.String(), ",,,2200-01-03 04:00:00\r\n"), true)
	wantArchives(t, file.String(), Options{}, row)
	r, err := newReader(strings.NewReader(file.String()), "", Options{})
	testenv.OK(t, err)
	testenv.Close(t, r)
	_, err = drain(r)
	testenv.OK(t, err)
	testenv.Equal(t, "columns that feed nothing", fmt.Sprint(r.Unread()), "[]")
}

func drawArchive(t *rapid.T) *apiv1.ImportRow {
	awkward := rapid.SampledFrom([]string{
		"'", "=", "+1", "-", "@", "\t", "\r", "\n", "\r\n", `"`, ",", "，", "|", ";", " ", "[", "]", `\`, "NULL", "title", "东", "\ufeff", "\x00",
	})
	texts := rapid.Map(rapid.SliceOfN(rapid.OneOf(awkward, awkward, rapid.StringN(1, 3, -1)), 1, 4),
		func(pieces []string) string { return strings.Join(pieces, "") })
	text := func() string { return rapid.OneOf(rapid.Just(""), texts).Draw(t, "text") }
	between := func(low, high int64) int64 { return rapid.Int64Range(low, high).Draw(t, "number") }
	count := func() int64 { return between(0, math.MaxInt64) }
	when := func() *timestamppb.Timestamp {
		if between(0, 3) == 0 {
			return nil
		}
		return timestamppb.New(time.Unix(between(0, 1<<33), between(0, 1e9-1)))
	}
	a := &apiv1.ImportRow{
		Aid: between(1, int64(idgen.MaxAID)), Mid: between(1, math.MaxInt64),
		Title: texts.Draw(t, "title"), Description: text(), Source: text(), Channel: text(),
		Tags:       rapid.SliceOfN(texts, 0, 3).Draw(t, "tags"),
		CategoryId: int32(between(0, math.MaxInt32)),
		CoverUrl:   rapid.SampledFrom([]string{"", "https://example.com/a,b.jpg?x=1&y=2"}).Draw(t, "cover"),
		Language:   rapid.SampledFrom([]string{"", "en", "zh-Hans", "nan"}).Draw(t, "language"),
		Copyright:  apiv1.Copyright(between(0, int64(len(apiv1.Copyright_name)-1))),
		State:      apiv1.State(between(1, int64(len(apiv1.State_name)-1))),
		Visibility: apiv1.Visibility(between(1, int64(len(apiv1.Visibility_name)-1))),
		CreatedAt:  when(), PublishedAt: when(), PublishAt: when(),
	}
	for range between(0, 3) {
		a.Parts = append(a.Parts, &apiv1.Part{Cid: count(), Filename: text(), Title: text(), DurationSeconds: int32(between(0, math.MaxInt32))})
	}
	if between(0, 3) > 0 {
		a.Counts = &apiv1.Counts{View: count(), Like: count(), Coin: count(), Favorite: count(), Share: count(), Reply: count(), Danmaku: count()}
	}
	if between(0, 1) > 0 {
		a.OtherStates = []apiv1.State{apiv1.State_STATE_LOCKED, apiv1.State_STATE_REJECTED}
		a.LockReason, a.RejectReason, a.DeletedByStaff = text(), text(), new(between(0, 1) > 0)
		a.LiveContent = &apiv1.Content{
			Title: text(), Description: text(), Tags: rapid.SliceOfN(texts, 0, 3).Draw(t, "tags"), Copyright: apiv1.Copyright_COPYRIGHT_REPOST,
			Parts: []*apiv1.Part{{Cid: count(), Filename: "live " + text()}},
		}
	}
	return a
}

func TestExportsReadBack(t *testing.T) {
	generator := rapid.Custom(drawArchive)
	var archives []*apiv1.ImportRow
	for seed := range 500 {
		archives = append(archives, generator.Example(seed))
	}
	wantArchives(t, export(t, CSV, archives...), Options{}, archives...)
	wantArchives(t, export(t, JSONL, archives...), Options{}, archives...)
	wantArchives(t, export(t, CSV), Options{})

	table, err := csv.NewReader(strings.NewReader(export(t, CSV, archives...))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range table {
		for _, cell := range row {
			if strings.IndexAny(cell, "\t\r") == 0 || strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				t.Errorf("a spreadsheet could run %q", cell)
			}
		}
	}
}

func TestExportSurvivesASpreadsheet(t *testing.T) {
	a := &apiv1.ImportRow{Aid: 115316516593368, Mid: 3700000000000001, Title: "=1+1", State: apiv1.State_STATE_LOCKED, Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}
	file := export(t, CSV, a)
	if !strings.Contains(file, `,'3700000000000001,"'=1+1",`) {
		t.Errorf("the mid or the title is not kept as text:\n%s", file)
	}
	wantArchives(t, strings.Replace(file, "115316516593368", "1.15317E+14", 1), Options{}, a)
}

func TestWriterRefusals(t *testing.T) {
	wantError(t, NewWriter(io.Discard, CSV, nil).Write(&apiv1.ImportRow{Aid: 1}), "has no state")
	wantError(t, NewWriter(io.Discard, "xml", nil).Write(&apiv1.ImportRow{State: apiv1.State_STATE_OPEN}), "no export format")
}

// BenchmarkRead reads archives with a Chinese title and description, ten tags and a part.
func BenchmarkRead(b *testing.B) {
	const rows = 10_000
	title := strings.Repeat("东方", 10)
	archives := make([]*apiv1.ImportRow, rows)
	for i := range archives {
		archives[i] = &apiv1.ImportRow{
			Aid: 115316516593368 + int64(i), Mid: 1001, Title: title, Description: title + "\n" + title,
			Tags: strings.Fields(strings.Repeat("博丽灵梦 ", 10)), State: apiv1.State_STATE_OPEN, Visibility: apiv1.Visibility_VISIBILITY_PUBLIC,
			PublishedAt: &timestamppb.Timestamp{Seconds: 1759590883},
			Parts:       []*apiv1.Part{{Cid: 32841141891, Title: title, DurationSeconds: 125}},
		}
	}
	for _, format := range []Format{JSONL, CSV} {
		file := export(b, format, archives...)
		b.Run(string(format), func(b *testing.B) {
			b.SetBytes(int64(len(file)))
			b.ReportAllocs()
			for b.Loop() {
				r, err := newReader(strings.NewReader(file), "", Options{})
				if err != nil {
					b.Fatal(err)
				}
				for range rows {
					if row, err := r.Next(); err != nil || row.Err != nil {
						b.Fatal(err, row.Err)
					}
				}
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

package rowfile

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
)

func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[T][]string, bad map[error][]string) {
	t.Helper()
	for want, texts := range good {
		for _, text := range texts {
			if got, err := parse(text); err != nil || got != want {
				t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
			}
		}
	}
	for want, texts := range bad {
		for _, text := range texts {
			if got, err := parse(text); !errors.Is(err, want) {
				t.Errorf("%q: got %v, %v; want error %q", text, got, err, want)
			}
		}
	}
}

func TestCounts(t *testing.T) {
	checkParser(t, parseCount, map[int64][]string{
		1234:      {"1234", "1,234", "1\u00a0234", "1'234", "1234.0", "1,234.00", "1.234,00", "１２３４", "1.234k", "+1234"},
		79000:     {"7.9万", "7.9 w", "79K", "7,9万", "7.9万+", "7.9E+04"},
		120000000: {"1.2亿", "120M", "120.000.000", "12,00,00,000", "1,2000,0000"},
	}, map[error][]string{
		errAmbiguous: {"1.234", "1.000"},
		errNotNumber: {"-1", "1.5", "12,34", "many", "0x10", "1/2", "万"},
		errTooLarge:  {"9223372036854775808", "9e99"},
	})
}

func TestIDs(t *testing.T) {
	checkParser(t, parseMID, map[int64][]string{
		math.MaxInt64:    {"9223372036854775807", `="9223372036854775807"`},
		3700000000000001: {"'3700000000000001", "3700000000000001.0", "3.700000000000001e15"},
		42:               {"UID:42", "https://space.example.com/42/video"},
	}, map[error][]string{
		errRounded:  {"3.7e15", "1.15317E+14", "1,15317E+14", "9007199254740994.0"},
		errNotMID:   {"0", "-1", "某人", "1万", "1.5"},
		errTooLarge: {"9223372036854775808"},
	})
	checkParser(t, parseAID, map[idgen.AID][]string{
		170001: {"170001", "AV170001", "bv17x411w7KC", "https://example.com/video/av170001/", "//example.com/player?bvid=BV17x411w7KC&p=1"},
	}, map[error][]string{
		errNotAID:   {"BV17x411w7K", "BV17x411w7KCC", "BV10000000000", "https://example.com/abc"},
		errTooLarge: {"2251799813685248"},
	})
}

func TestAnAIDCutTo15DigitsIsRecovered(t *testing.T) {
	const aid = 1234567890123456
	bvid, want := idgen.AID(aid).BVID(), &apiv1.ImportRow{Aid: aid, Mid: 1, Title: "t"}
	wantArchives(t, "mid,title,aid,bvid\n1,t,1234567890123450,"+bvid+"\n1,t,1.23457E+15,"+bvid, Options{}, want, want)
	wantArchives(t, "mid,title,bvid,aid\n1,t,"+bvid+",1234567890123460", Options{}, want)
}

func TestDurations(t *testing.T) {
	checkParser(t, parseDuration, map[int32][]string{
		144:  {"144", "143.6", "02:24", "0:02:24", "PT2M24S", "2分24秒", "2m 24s", "０２：２４"},
		7384: {"123:04", "2:03:04", "7,384", "2小时3分钟4秒"},
	}, map[error][]string{
		errAmbiguous: {"1.234"},
		errNotLength: {"1:60", "-5", "-5s", "long", "1:2:3:4"},
		errTooLarge:  {"2147483648"},
	})
}

func TestTimes(t *testing.T) {
	c := clock{zone: time.FixedZone("", 8*3600)}
	checkParser(t, func(text string) (string, error) {
		stamp, err := c.timestamp(text)
		return formatTime(stamp), err
	}, map[string][]string{
		"2024-01-02T07:04:05Z": {
			"1704179045", "1704179045.0", "1704179045000", "1704179045000000", "45293.6278356481",
			"2024-01-02T07:04:05Z", "2024-01-02 15:04:05", "2024/1/2 3:04:05 PM", "2024-01-02 02:04:05-0500",
			"2024-01-02 07:04:05+00", "2024-01-02 07:04:05 UTC", "2024-01-02 15:04:05 +0800 CST", "20240102150405",
			"20240102T070405Z", "Tue Jan  2 15:04:05 2024", "Tue, 02 Jan 2024 07:04:05 GMT", "02.01.2024 15:04:05",
			"Tue Jan 02 2024 15:04:05 GMT+0800 (China Standard Time)", "Tue Jan 02 07:04:05 +0000 2024",
			"2024年1月2日 15时4分5秒", "2024年01月02日 下午3:04:05", "January 2nd, 2024 at 3:04:05 pm",
		},
		"2024-01-01T16:00:00Z":    {"2024-01-02", "2024年1月2日", "2024.1.2", "20240102", "45293", "2-Jan-24", "2024/1/2 12:00 AM"},
		"2024-08-22T16:00:00Z":    {"23/08/2024", "8/23/2024", "August 23, 2024", "23 august 2024", "23 AUGUST 2024"},
		"2024-01-02T07:04:05.25Z": {"1704179045250", "1704179045.25", "2024-01-02 15:04:05,25"},
		"":                        {"0", "0000-00-00"},
	}, map[error][]string{
		errDayOrder:  {"01/02/2024", "1-2-2024 10:00"},
		errZoneName:  {"2024-01-02 15:04:05 CST", "Tue Jan 2 15:04:05 PST 2024"},
		errNotTime:   {"2024", "2024-02-30", "2024-01-02 25:00", "1/2/24", "01-02", "3天前", "15:04", "2024-01"},
		errTimeRange: {"0000-01-01T00:00:00Z"},
	})
}

func TestTags(t *testing.T) {
	for text, want := range map[string][]string{
		"a, b,,c":         {"a", "b", "c"},
		"a,b|c":           {"a,b", "c"},
		"东方，MMD":          {"东方", "MMD"},
		"Steins;Gate":     {"Steins;Gate"},
		"[MMD],x":         {"[MMD]", "x"},
		`["a|b", " c",1]`: {"a|b", " c", "1"},
		`['a,b', "c's"]`:  {"a,b", "c's"},
		"[]":              nil,
	} {
		if got, err := parseTags(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`["a", "b`, `[{"name": "a"}]`} {
		if got, err := parseTags(text); err == nil {
			t.Errorf("%s: got %q, want an error", text, got)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1,234.0", "7.9万", "1.15317E+14", "1:02:03", "Tue Jan  2 15:04:05 2024", `[{"cid":1}]`, "['a']"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := newLayout(Options{})
		if err != nil {
			t.Fatal(err)
		}
		for i, field := range fields {
			d := l.newDraft()
			if d.fill(i, cell{column: new(column), text: text}) != nil {
				continue
			}
			if row := d.row; min(row.Aid, row.Mid, int64(row.CategoryId), row.Counts.GetView()) < 0 || d.duration != nil && *d.duration < 0 {
				t.Errorf("%s: %q gave a negative number", field.name, text)
			}
		}
		if want, err := strconv.ParseInt(text, 10, 64); err == nil && want > 0 {
			if got, err := parseCount(text); err == nil && got != want {
				t.Errorf("%q gave %d", text, got)
			}
		}
	})
}

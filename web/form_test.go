package web

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestParseClock(t *testing.T) {
	for text, want := range map[string]int32{"": 0, "245": 245, "4:05": 245, "４：０５": 245, "1:00:01": 3601, "90:00": 5400} {
		got, ok := parseClock(text)
		testenv.Equal(t, "read "+text, ok, true)
		testenv.Equal(t, text, got, want)
	}
	for _, text := range []string{"4:60", "-1", "1:2:3:4", "4:", "four", "2147483647:00"} {
		_, ok := parseClock(text)
		testenv.Equal(t, "read "+text, ok, false)
	}
}

func FuzzClock(f *testing.F) {
	f.Add("1:02:03")
	f.Fuzz(func(t *testing.T, text string) {
		if seconds, ok := parseClock(text); ok {
			again, _ := parseClock(clock(seconds))
			testenv.Equal(t, text, again, seconds)
		}
	})
}

func TestTypedTags(t *testing.T) {
	for text, want := range map[string][]string{
		"猫，狗、 fish,,\n":              {"猫", "狗", "fish"},
		`a, "one, two"，"一，二"`:        {"a", "one, two", "一，二"},
		`12" vinyl, "Hi" he said, "`: {`12" vinyl`, `"Hi" he said`, `"`},
		"\"a,b\"\n\"\"\nc":           {"a,b", "c"},
	} {
		if got := splitTags(text); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func FuzzTagsSurviveTheForm(f *testing.F) {
	f.Add("one, two", ` "a"`)
	f.Add(`"`, "一，\n二\"")
	f.Add(`a"`, `","`)
	f.Fuzz(func(t *testing.T, first, second string) {
		tags := slices.DeleteFunc([]string{first, second}, func(tag string) bool { return strings.TrimSpace(tag) == "" })
		if got := splitTags(joinTags(tags)); !slices.Equal(got, tags) {
			t.Errorf("%q came back as %q", tags, got)
		}
	})
}

func TestSearchTerms(t *testing.T) {
	const id = "BV17x411w7KC"
	for typed, want := range map[string]string{
		"猫，狗、鱼,bird": "猫 狗 鱼 bird", "#猫 ＃狗＃ #a#b": "猫 狗 a b", "C# # AC/DC av1": "C# # AC/DC av1", "，": "，",
		"https://videos.example/video/" + id + "/?p=2,3#t": id, "【猫】 https://videos.example/video/av170001": id,
	} {
		testenv.Equal(t, typed, searchTerms(typed), want)
	}
}

func TestAChartsTableIsExact(t *testing.T) {
	locales, err := loadLocales("")
	testenv.OK(t, err)
	charts := locales[0].charts([]*apiv1.Openings{
		{Day: "2030-01-01", Submits: 1266},
		{Day: "2030-01-02", Measured: 1, P50: durationpb.New(time.Minute), P95: durationpb.New(time.Minute)},
	})
	testenv.Equal(t, "submits", charts[0].Days[0].Bars[0].Text, "1,266")
	testenv.Equal(t, "a day with no opening", charts[1].Days[0].Bars[0].Text, "–")
	testenv.Equal(t, "a day with one", charts[1].Days[1].Bars[0].Text, "1 min")
}

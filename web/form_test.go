package web

import (
	"slices"
	"strings"
	"testing"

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

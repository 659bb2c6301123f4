package media_test

import (
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
)

func TestWhatNamesAnUpload(t *testing.T) {
	t.Parallel()
	const name = "up_00000000000000ff"
	for text, want := range map[string]bool{
		name: true, "/v1/uploads/" + name: true, "https://example.com/v1/uploads/" + name: true, media.URL(7, 255, "image/png"): true,
		"": false, "up_ff": false, "up_00000000000000FF": false, "up_+0000000000000ff": false, "up_0000000000000000": false, "up_80000000000000ff": false,
		name + ".mp4": false, name + "?x": false, "./" + name: false,
		"https://example.com/" + name: false, "https://example.com" + media.URL(7, 255, "image/png"): true,
	} {
		id, found := media.Find(text)
		testenv.Equal(t, text+" names an upload", found && id == 255, want)
	}
}

func TestNothingIsServedAsAPage(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]media.Type{
		"\x00\x00\x00\x18ftypisom\x00\x00\x02\x00isommp41": "video/mp4",
		"\x00\x00\x00\x14ftypqt  \x00\x00\x02\x00qt  ":     "video/quicktime",
		"GIF89a<script>alert(1)</script>":                  "image/gif",
		"<!DOCTYPE html><script>alert(1)</script>":         media.Unknown,
		`<svg xmlns="http://www.w3.org/2000/svg"></svg>`:   media.Unknown,
		"%PDF-1.7": media.Unknown,
	} {
		got, err := media.TypeOf(strings.NewReader(text))
		testenv.OK(t, err)
		testenv.Equal(t, "the type of "+strconv.Quote(text), got, want)
		id, parsed, ok := media.ParseFile(path.Base(media.URL(7, 255, got)))
		testenv.Equal(t, "its URL reads back", ok && id == 255 && parsed == want, true)
	}
}

func FuzzFind(f *testing.F) {
	f.Add("up_00000000000000ff")
	f.Add(media.URL(7, 255, "video/mp4"))
	f.Fuzz(func(t *testing.T, text string) {
		if id, found := media.Find(text); found {
			again, ok := media.ParseName(id.String())
			testenv.Equal(t, "the name reads back", ok && again == id && id > 0, true)
		}
	})
}

package archive_test

import (
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestLanguage(t *testing.T) {
	speak := func(tag string) archive.Edit {
		return edit("language", archive.Draft{Content: &storedpb.Content{Language: tag}})
	}
	same(t, "bad fields", badFields(speak("简体中文").Validate()), []string{"language"})

	l := given(t, submit("one"), approve(1), speak("ZH_hans"))
	same(t, "the creator's", l.OwnerView(archive.Counts{}).GetLanguage(), "zh-Hans")
	same(t, "the workers'", archive.ContentView(l.Content).GetLanguage(), "zh-Hans")
	same(t, "the export's", l.Row(archive.Counts{}).GetLanguage(), "zh-Hans")
	same(t, "the viewers', before review", l.PublicView().GetLanguage(), "")
	events, err := l.when(speak("zh-HANS"))
	testenv.OK(t, err)
	same(t, "the events of another spelling", events, nil)

	l = given(t, submit("one"), speak("en"), archive.BulkEdit{AddTags: []string{"a"}}, approve(3))
	same(t, "the viewers'", l.PublicView().GetLanguage(), "en")
	same(t, "a cleared one", given(t, submit("one"), speak("en"), speak("")).Content.GetLanguage(), "")

	row := imported("one", open)
	row.Content.Language = "en"
	same(t, "after a row without it", given(t, row, imported("two", open)).PublicView().GetLanguage(), "en")
}

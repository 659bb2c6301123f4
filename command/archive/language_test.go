package archive_test

import (
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestLanguage(t *testing.T) {
	speak := func(tag string) archive.Edit {
		return edit("language", archive.Input{Content: &storedpb.Content{Language: tag}})
	}
	same(t, "bad fields", badFields(speak("简体中文").Validate()), []string{"language"})

	l := given(t, submit("one"), approve(1), speak("ZH_hans"))
	same(t, "the creator's", l.OwnerView(archive.Counts{}).GetLanguage(), "zh-Hans")
	same(t, "the workers'", archive.Archive{}.ContentView(l.Content).GetLanguage(), "zh-Hans")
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

// Exports and legacy's locks send stored content through validation again, so nothing may be stored that would fail it.
func TestALanguageIsRefusedIfItsStoredFormWouldBe(t *testing.T) {
	for name, tag := range map[string]string{
		"it is malformed": "de-1996-1901-en",
		"it is too long":  "sh-x" + strings.Repeat("-abcdefg", 12), // sh becomes sr-Latn
	} {
		cmd := edit("language", archive.Input{Content: &storedpb.Content{Language: tag}})
		same(t, name, badFields(cmd.Validate()), []string{"language"})
	}
}

func TestAnExportWithoutTheLanguageLeavesBothRevisionsAlone(t *testing.T) {
	first := imported("one", open)
	first.Content.Language = "en"
	l := given(t, first)

	export := imported("one", apiv1.State_STATE_LOCKED)
	export.Parts[0].CID = idgen.CID(l.Content.GetParts()[0].GetCid())
	export.OtherStates = []apiv1.State{open}
	export.Live = &archive.Input{Content: storedpb.Clone(export.Content), Parts: export.Parts}
	_, err := l.when(export)
	testenv.OK(t, err)
	same(t, "the live language", l.LiveContent.GetLanguage(), "en")
	same(t, "an edit is pending", l.Pending().Exists(), false)

	export.Content.Language = "fr"
	_, err = l.when(export)
	testenv.OK(t, err)
	same(t, "the live language, once the row has the column", l.LiveContent.GetLanguage(), "")
	same(t, "the pending language", l.Content.GetLanguage(), "fr")
}

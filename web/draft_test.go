package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

const draft = apiv1.State_STATE_DRAFT

func (s site) draft(mid idgen.MID, title string) string {
	s.t.Helper()
	saved, err := s.Archives.SubmitArchive(s.Creator(mid), &apiv1.SubmitArchiveRequest{Title: title, Parts: []*apiv1.PartInput{{Filename: "a.mp4"}}, Visibility: private, Draft: true})
	testenv.OK(s.t, err)
	return saved.GetArchive().GetBvid()
}

type autosaved struct {
	ID, Version, Problem string
	Merged               url.Values
}

func (v *visitor) autosave(path string, form url.Values) (reply autosaved) {
	v.t.Helper()
	testenv.OK(v.t, json.Unmarshal([]byte(v.post(path, form).is(http.StatusOK).body), &reply))
	return reply
}

func TestDrafts(t *testing.T) {
	t.Parallel()
	server := start(t).Server
	for name, test := range map[string]func(*testing.T, site){
		"without a script":                     testDraftByButtons,
		"a save that is repeated is made once": testRepeatedAutosave,
		"a stale form submits nothing unseen":  testStaleDraft,
	} {
		t.Run(name, func(t *testing.T) { test(t, site{server, t}) })
	}
}

func testDraftByButtons(t *testing.T, s site) {
	v := s.signIn(creator(1))
	v.open("/studio/new").press("id", "save-draft").is(http.StatusOK, "nothing to save")
	form := v.open("/studio/new").fill("description", "Only this")
	editor := form.press("id", "save-draft")
	editor.is(http.StatusOK, "Draft saved.", "Untitled")
	testenv.Equal(t, "a second press", form.press("id", "save-draft").url.Path, editor.url.Path)
	list := v.open("/studio?tab=draft")
	testenv.Equal(t, "tabs", list.text("tab-draft")+", "+list.text("tab-all"), "Drafts 1, All 0")
	testenv.Equal(t, "a draft's link", list.links("open-")[0], editor.url.Path)

	refused := editor.fill("source", "More").press("id", "save")
	refused.is(http.StatusBadRequest, "saved but not submitted", "Fill this in.", "Add at least one part.")
	refused.fill("title", "Whole").fill("part_filename", "a.mp4")
	refused.press("id", "save").is(http.StatusOK, "was submitted")
	refused.press("id", "save").is(http.StatusOK, "submitted already", "Only this", "More", "In review")
	list = v.open("/studio")
	testenv.Equal(t, "tabs", list.text("tab-draft")+", "+list.text("tab-all"), "Drafts 0, All 1")
	v.get(list.links("open-")[0]+"/history").is(http.StatusOK, "Draft begun", "Submitted")

	other := s.draft(1, "Unwanted")
	v.open(editPath(other)).press("id", "delete-draft").is(http.StatusOK, "moved to the trash", "No drafts")
}

func testRepeatedAutosave(t *testing.T, s site) {
	v := s.signIn(creator(2))
	form := v.get("/studio/new").fields("title", "One", "cover_url", "htt")
	testenv.Equal(t, "problem", v.autosave("/studio/drafts", form).Problem, "Cover: Upload an image, or enter an address that starts with https:// or http://.")
	form.Set("cover_url", "")
	first := v.autosave("/studio/drafts", form)
	testenv.Equal(t, "the repeat", fmt.Sprint(v.autosave("/studio/drafts", form)), fmt.Sprint(first))
	form.Set("part_filename", "a.mp4")
	v.post("/studio/new", form).is(http.StatusConflict, "saved once already")

	form.Set("version", first.Version)
	second := v.autosave("/studio/drafts/"+first.ID, form)
	testenv.Equal(t, "the repeat", fmt.Sprint(v.autosave("/studio/drafts/"+first.ID, form)), fmt.Sprint(second))
	testenv.Equal(t, "version", second.Version, fmt.Sprint(s.archive(first.ID).GetVersion()))

	// The form's row has no CID, and is still the part that another tab changes.
	s.edit(2, first.ID, &apiv1.ArchiveChanges{Parts: []*apiv1.PartInput{{Filename: "a.mp4", Title: new("Theirs")}}})
	form.Set("version", second.Version)
	form.Set("title", "Two")
	merged := v.autosave("/studio/drafts/"+first.ID, form).Merged
	testenv.Equal(t, "merged", fmt.Sprint(merged["title"], merged["part_title"]), "[Two] [Theirs]")
}

func testStaleDraft(t *testing.T, s site) {
	v, id := s.signIn(creator(3)), s.draft(3, "First")
	typing, stale := v.get(editPath(id)).fields("title", "Typed"), v.open(editPath(id))
	s.edit(3, id, &apiv1.ArchiveChanges{Visibility: public})
	v.post("/studio/drafts/"+id, typing).is(http.StatusConflict, "also changed elsewhere")
	checked := stale.press("id", "save")
	checked.is(http.StatusConflict, "saved but not submitted")
	testenv.Equal(t, "state", s.archive(id).GetState(), draft)
	checked.press("id", "save").is(http.StatusOK, "was submitted")

	v.post("/studio/drafts/"+id, typing).is(http.StatusConflict, "no longer a draft")
	again := stale.fill("title", "Late").press("id", "save-draft")
	again.is(http.StatusConflict, "has been submitted meanwhile", `value="Late"`)
	testenv.Equal(t, "title", s.archive(id).GetTitle(), "First")
	again.press("id", "save").is(http.StatusOK, "go to review")
	testenv.Equal(t, "title", s.archive(id).GetTitle(), "Late")
}

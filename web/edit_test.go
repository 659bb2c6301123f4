package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

const (
	public  = apiv1.Visibility_VISIBILITY_PUBLIC
	private = apiv1.Visibility_VISIBILITY_PRIVATE
	someday = "2200-01-02T08:00"
)

func editPath(id string) string { return "/studio/archives/" + id + "/edit" }

func partsOf(a *apiv1.Archive) string {
	var parts []string
	for _, part := range a.GetParts() {
		parts = append(parts, part.GetFilename()+":"+part.GetTitle())
	}
	return strings.Join(parts, " ")
}

// submitParts submits a video with the tags a and b, and a part for each file.
func (s site) submitParts(mid idgen.MID, files ...string) string {
	s.t.Helper()
	req := &apiv1.SubmitArchiveRequest{Title: "First", Tags: []string{"a", "b"}}
	for _, file := range files {
		req.Parts = append(req.Parts, &apiv1.PartInput{Filename: file})
	}
	saved, err := s.Archives.SubmitArchive(s.Creator(mid), req)
	testenv.OK(s.t, err)
	return saved.GetArchive().GetBvid()
}

// scheduled returns an approved video that waits for its time.
func (s site) scheduled(mid idgen.MID) string {
	s.t.Helper()
	id := s.submit(mid, "Scheduled")
	s.edit(mid, id, &apiv1.ArchiveChanges{PublishAt: timestamppb.New(time.Now().Add(48 * time.Hour))})
	s.judge(id, approve, "")
	return id
}

func TestEditing(t *testing.T) {
	t.Parallel()
	server := start(t).Server
	for name, test := range map[string]func(*testing.T, site){
		"both sides change one box":              testConflict,
		"a form that was saved is sent again":    testSentAgain,
		"many tabs save at once":                 testSavesAtOnce,
		"what cannot be saved is not called so":  testRefusedBoxes,
		"only Public publishes":                  testSchedules,
		"a video that was seen cannot wait":      testScheduleAfterOpening,
		"untouched text keeps its exact letters": testExactText,
		"history shows a schedule's change":      testHistory,
	} {
		t.Run(name, func(t *testing.T) { test(t, site{server, t}) })
	}
}

func testConflict(t *testing.T, s site) {
	v, id := s.signIn(creator(1)), s.submit(1, "First")
	form := v.get(editPath(id)).fields("title", "What I typed", "tags", "mine, mine", "publishing", "scheduled", "publish_at", someday)
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "From the phone", Description: "Theirs", Tags: []string{"theirs"}, Visibility: private})
	again := v.post(editPath(id), form).is(http.StatusConflict, `value="What I typed"`, "Saved elsewhere: From the phone", "Saved elsewhere: Private", "Theirs</textarea>")
	testenv.Equal(t, "title before saving again", s.archive(id).GetTitle(), "From the phone")
	v.post(editPath(id), again.fields()).is(http.StatusOK, "were saved")
	a := s.archive(id)
	testenv.Equal(t, "saved", fmt.Sprintf("%s %s %s %s", a.GetTitle(), a.GetDescription(), a.GetTags(), a.GetVisibility()), "What I typed Theirs [theirs mine] VISIBILITY_PUBLIC")
}

// A browser without a script may keep a form in memory, with the version and the request id that it was first shown with.
func testSentAgain(t *testing.T, s site) {
	v, id := s.signIn(creator(2)), s.submit(2, "First")
	s.edit(2, id, &apiv1.ArchiveChanges{Visibility: private})
	form := v.get(editPath(id)).fields("publishing", "now")
	v.post(editPath(id), form).is(http.StatusOK, "were saved")
	v.post(editPath(id), form).is(http.StatusOK, "already has these changes")
	s.edit(2, id, &apiv1.ArchiveChanges{Visibility: private})
	v.post(editPath(id), form).is(http.StatusConflict, "saved once already")
	form.Set("description", "Later")
	again := v.post(editPath(id), form).is(http.StatusConflict, "saved once already")
	v.post(editPath(id), again.fields()).is(http.StatusOK, "were saved")
	a := s.archive(id)
	testenv.Equal(t, "saved", fmt.Sprint(a.GetDescription(), " ", a.GetVisibility()), "Later VISIBILITY_PRIVATE")

	s.edit(2, id, &apiv1.ArchiveChanges{Visibility: public})
	form = v.get(editPath(id)).fields("title", "Second")
	v.post(editPath(id), form).is(http.StatusOK, "were saved")
	form.Set("publishing", "private")
	v.post(editPath(id), v.post(editPath(id), form).is(http.StatusConflict).fields()).is(http.StatusOK, "were saved")
	testenv.Equal(t, "a choice to hide", s.archive(id).GetVisibility(), private)
}

func testSavesAtOnce(t *testing.T, s site) {
	v, id := s.signIn(creator(3)), s.submit(3, "First")
	var forms []url.Values
	for _, tag := range numbers(4) {
		forms = append(forms, v.get(editPath(id)).fields("tags", tag))
	}
	var tabs sync.WaitGroup
	for _, form := range forms {
		tabs.Go(func() { v.post(editPath(id), form) })
	}
	tabs.Wait()
	testenv.Equal(t, "tags", fmt.Sprint(slices.Sorted(slices.Values(s.archive(id).GetTags()))), "[0 1 2 3]")
}

func testRefusedBoxes(t *testing.T, s site) {
	v, id := s.signIn(creator(4)), s.submit(4, "First")
	before := s.archive(id).GetVersion()
	for problem, typed := range map[string][]string{
		`id="part-0-filename-error">Fill this in.`: {"part_filename", ""},
		"That time has passed":                     {"publishing", "scheduled", "publish_at", "2020-01-02T08:00"},
		"Enter a time":                             {"publishing", "scheduled"},
		"A private video stays hidden":             {"publishing", "private", "publish_at", someday},
		"Choose who can see":                       {"publishing", ""},
	} {
		v.post(editPath(id), v.get(editPath(id)).fields(append(typed, "title", "Typed")...)).is(http.StatusBadRequest, problem, `value="Typed"`)
		v.post("/studio/new", v.get("/studio/new").fields(append([]string{"title", "Typed", "part_filename", "a"}, typed...)...)).is(http.StatusBadRequest, problem)
	}
	v.post(editPath(id), v.get(editPath(id)).fields("title", "First ")).is(http.StatusOK, "nothing to save")
	testenv.Equal(t, "version", s.archive(id).GetVersion(), before)
}

func testSchedules(t *testing.T, s site) {
	v, id := s.signIn(creator(5)), s.scheduled(5)
	save := func(status int, text string, typed ...string) *apiv1.Archive {
		t.Helper()
		v.post(editPath(id), v.get(editPath(id)).fields(typed...)).is(status, text)
		return s.archive(id)
	}
	save(http.StatusBadRequest, "Enter a time", "publish_at", "")
	save(http.StatusBadRequest, "That time has passed", "publish_at", "2020-01-02T08:00")
	a := save(http.StatusOK, "were saved", "publishing", "private")
	testenv.Equal(t, "cancelled", fmt.Sprint(a.GetVisibility(), a.GetPublishAt()), "VISIBILITY_PRIVATE <nil>")
	save(http.StatusOK, "go to review", "title", "Pending")
	save(http.StatusBadRequest, "Discard that edit first", "publishing", "scheduled", "publish_at", someday)
	s.judge(id, approve, "")
	a = save(http.StatusOK, "were saved", "publishing", "scheduled", "publish_at", someday)
	testenv.Equal(t, "scheduled again", a.GetState(), apiv1.State_STATE_SCHEDULED)
	v.get(editPath(id)).is(http.StatusOK, "sends it back to review")
	save(http.StatusOK, "now goes back to review", "title", "Changed")
	s.judge(id, approve, "")
	testenv.Equal(t, "was seen", s.archive(id).GetPublishedAt() != nil, false)
	testenv.Equal(t, "was published", save(http.StatusOK, "were saved", "publishing", "now").GetPublishedAt() != nil, true)
	s.Verify()
}

func testScheduleAfterOpening(t *testing.T, s site) {
	v, id := s.signIn(creator(6)), s.submit(6, "Seen")
	tooLate := v.get(editPath(id)).fields("title", "Edited", "publish_at", someday)
	s.judge(id, approve, "")
	v.post(editPath(id), tooLate).is(http.StatusConflict, "has been published meanwhile")
	v.post(editPath(id), v.get(editPath(id)).fields("publish_at", someday)).is(http.StatusBadRequest, `id="publish_at-error">This video is approved and public`)
	s.edit(6, id, &apiv1.ArchiveChanges{Visibility: private})
	form := v.get(editPath(id)).fields("title", "Edited", "publishing", "scheduled", "publish_at", someday)
	v.post(editPath(id), form).is(http.StatusBadRequest, "has been published before")
	testenv.Equal(t, "visibility", s.archive(id).GetVisibility(), private)
}

func testExactText(t *testing.T, s site) {
	v, id := s.signIn(creator(7)), s.submit(7, "First")
	s.edit(7, id, &apiv1.ArchiveChanges{Tags: []string{"one\r\ntwo"}, Parts: []*apiv1.PartInput{{Filename: " a\n.mp4", Title: new("x\ny")}}})
	form := v.get(editPath(id)).fields("part_duration_seconds", "1:00")
	form.Set("tags", form.Get("tags")+", three")
	v.post(editPath(id), form).is(http.StatusOK, "were saved")
	a := s.archive(id)
	testenv.Equal(t, "saved", strings.Join(a.GetTags(), "|")+partsOf(a), "one\r\ntwo|three a\n.mp4:x\ny")
}

func testHistory(_ *testing.T, s site) {
	v, id := s.signIn(creator(8)), s.submit(8, "First")
	path, first := "/studio/archives/"+id, s.archive(id).GetVersion()
	s.edit(8, id, &apiv1.ArchiveChanges{Visibility: private, PublishAt: timestamppb.New(time.Date(2200, 1, 2, 8, 0, 0, 0, time.UTC))})
	v.get(fmt.Sprintf("%s/versions/%d?from=%d", path, first+2, first)).is(http.StatusOK, "<del>Public</del>", "<ins>Private</ins>", "<del>None</del>", "<ins>Jan 2, 2200 08:00</ins>")
	for _, title := range numbers(99) {
		s.edit(8, id, &apiv1.ArchiveChanges{Title: title})
	}
	last := v.get(v.get(path+"/history").is(http.StatusOK, "1–100 of 102").links("last")[0])
	last.is(http.StatusOK, "101–102 of 102", fmt.Sprintf("/versions/%d?from=%d", first+100, first+99))
	v.get(last.links("previous")[0]).is(http.StatusOK, "1–100 of 102")
}

func TestPrivateOnAnOlderFormCancelsTheSchedule(t *testing.T) {
	t.Parallel()
	s := start(t)
	v, id := s.signIn(creator(1)), s.scheduled(1)
	form := v.get(editPath(id)).is(http.StatusOK, "cancels the schedule").fields("publishing", "private")
	s.edit(1, id, &apiv1.ArchiveChanges{Visibility: private})
	v.post(editPath(id), form).is(http.StatusOK, "were saved")
	a := s.archive(id)
	testenv.Equal(t, "cancelled", fmt.Sprint(a.GetVisibility(), a.GetPublishAt(), a.GetPublishedAt()), "VISIBILITY_PRIVATE <nil> <nil>")
}

func TestABulkFormThatIsSentTwiceFindsItsOwnChanges(t *testing.T) {
	t.Parallel()
	s := start(t)
	v, ids := s.signIn(creator(1)), s.submitMany(1, 3)
	for _, action := range []string{"category", "delete", "restore"} {
		form := v.get("/studio").fields("action", action, "category", "7")
		for _, id := range ids {
			form.Add("id", fmt.Sprint(id, "@", s.archive(id).GetVersion()))
		}
		v.post("/studio", form).is(http.StatusOK, ": 3.")
		v.post("/studio", form).is(http.StatusOK, "Already that way: 3.").lacks("meanwhile")
	}
}

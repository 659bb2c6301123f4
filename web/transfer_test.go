package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestOnlyThePagesOwnScriptUploads(t *testing.T) {
	t.Parallel()
	s := start(t)
	create := func(v *visitor, headers ...string) page {
		form := v.get("/").fields()
		v.header = http.Header{
			"Tus-Resumable": {"1.0.0"}, "Upload-Length": {"10"}, "Gaojian-Form-Token": {form.Get("form_token")}, "Gaojian-Account": {url.QueryEscape(form.Get("account"))},
		}
		for i := 0; i < len(headers); i += 2 {
			v.header.Set(headers[i], headers[i+1])
		}
		return v.post("/studio/uploads", nil)
	}
	owner, other := s.signIn(creator(1)), s.signIn(creator(2))
	create(s.visitor()).is(http.StatusUnauthorized)
	create(s.signIn(reviewer)).is(http.StatusForbidden)
	create(owner, "Gaojian-Form-Token", "").is(http.StatusForbidden)
	create(owner, "Sec-Fetch-Site", "cross-site").is(http.StatusForbidden)
	create(owner, "Gaojian-Account", "creator:2").is(http.StatusUnauthorized, "another account")

	upload := "/studio/uploads/" + filepath.Base(create(owner).is(http.StatusCreated).header.Get("Location"))
	create(other, apiv1.MIDHeader, "1").is(http.StatusCreated)
	other.send(http.MethodDelete, upload, nil).is(http.StatusNotFound)
	owner.send(http.MethodDelete, upload, nil).is(http.StatusNoContent)
}

func TestOnlyTheOwnerAndStaffReadAnUnapprovedFile(t *testing.T) {
	t.Parallel()
	s := start(t)
	file := servertest.Video(100, 1)
	id := s.submitParts(1, s.Upload(1, file), "elsewhere.mp4")
	owner, address := s.signIn(creator(1)), strings.Replace(s.archive(id).GetParts()[0].GetFileUrl(), "/v1/", "/studio/", 1)
	owner.get("/studio/archives/"+id).is(http.StatusOK, `<source src="`+address+`">`)
	owner.get("/studio/archives/"+id+"?part=2").is(http.StatusOK, "nothing to play").lacks("<video")
	s.visitor().get(address).is(http.StatusUnauthorized)
	s.signIn(creator(2)).get(address).is(http.StatusNotFound)
	for _, v := range []*visitor{owner, s.signIn(reviewer)} {
		v.header.Set("Range", "bytes=50-")
		got := v.get(address).is(http.StatusPartialContent)
		testenv.Equal(t, "the range", got.body, string(file[50:]))
		testenv.Equal(t, "it is sandboxed", strings.HasSuffix(got.header.Get("Content-Security-Policy"), "sandbox"), true)
	}
}

func TestResultsThatComeDuringAReview(t *testing.T) {
	t.Parallel()
	flows := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(flows, []byte("flows: [{name: f, steps: [{name: encode, per: part}, {name: review}]}]"), 0o600))
	s := start(t, func(c *server.Config) { c.Flows = flows })
	id, owner := s.submit(1, "First"), s.signIn(creator(1))
	first, verdict, editor := s.archive(id).GetVersion(), s.signIn(reviewer).open("/review/"+id), owner.open(editPath(id))
	_, err := apiv1.NewTaskServiceClient(s.Conn).CompleteTask(s.As(auth.Worker), &apiv1.CompleteTaskRequest{Id: s.claimTasks("encode", 1)[0].GetId(), Output: &apiv1.TaskOutput{
		DurationSeconds: 61, CoverUrl: "https://cdn.example/c.jpg",
		Renditions: []*apiv1.Media{{Url: "https://cdn.example/a.webm", MimeType: "video/webm"}, {Url: "https://cdn.example/a.mp4", MimeType: "video/mp4"}},
	}})
	testenv.OK(t, err)
	produced := s.archive(id).GetVersion()
	testenv.Equal(t, "the version has risen", produced > first, true)
	verdict.press("id", "approve").is(http.StatusOK, "Approved: First")
	watch := s.visitor().awaitPage("/video/"+id, http.StatusOK, `<source src="https://cdn.example/a.webm" type="video/webm">`)
	testenv.Equal(t, "the policy allows it", strings.Contains(watch.header.Get("Content-Security-Policy"), "media-src 'self' https: http:"), true)
	owner.get("/studio/archives/"+id+"/history").is(http.StatusOK, "Results stored")

	// Neither an older form nor going back makes the results the creator's, or meets a conflict in them.
	editor.fill("title", "Second").fill("part_duration_seconds", "9:99").press("id", "save").is(http.StatusOK, "were saved")
	owner.open(fmt.Sprintf("/studio/archives/%s/versions/%d", id, produced)).press("id", "revert").is(http.StatusOK, "saved as a new edit")
	a := s.archive(id)
	testenv.Equal(t, "the video", fmt.Sprint(a.GetTitle(), " ", a.GetCoverProduced(), a.GetParts()[0].GetDurationSeconds()), "First true 61")
}

func TestAReviewerWhoComesBackOrChangesPartHearsOfANewRevision(t *testing.T) {
	t.Parallel()
	const warning = "has changed this video since you opened it"
	s := start(t)
	id, staff := s.submitParts(1, "a.mp4", "b.mp4"), s.signIn(reviewer)
	opened := staff.get("/review/" + id)
	second := opened.links("play-2")[0]
	staff.get(second).is(http.StatusOK).lacks(warning)
	s.edit(1, id, &apiv1.ArchiveChanges{Parts: []*apiv1.PartInput{{Filename: "unseen.mp4"}, {Filename: "b.mp4"}}})
	staff.get(opened.address()).is(http.StatusOK, warning) // as by Back
	warned := staff.get(second).is(http.StatusOK, warning)
	staff.get(warned.links("play-1")[0]).is(http.StatusOK).lacks(warning)
}

func TestAReviewerWhoseVerdictIsRefusedHearsOfANewRevision(t *testing.T) {
	t.Parallel()
	const warning = "has changed this video since you opened it"
	s := start(t)
	id, staff := s.submit(1, "Harmless"), s.signIn(reviewer)
	opened := staff.get("/review/" + id)
	staff.decide(opened, reject, "").is(http.StatusBadRequest, `id="reason-error"`).lacks(warning)
	s.edit(1, id, &apiv1.ArchiveChanges{Title: "Swapped"})
	staff.decide(opened, reject, "").is(http.StatusBadRequest, `id="reason-error"`, "Swapped", warning)
	staff.decide(opened, approve, "").is(http.StatusConflict, "changed meanwhile").lacks(warning)
}

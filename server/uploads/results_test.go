package uploads

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

func (w *world) complete(task *apiv1.Task, output string) {
	w.t.Helper()
	w.want(http.StatusOK, w.working, "POST /v1/tasks/"+task.GetId()+":complete", `{"output": `+output+`}`)
}

// put uploads a task's output, and returns its name.
func (w *world) put(task *apiv1.Task, file []byte) string {
	w.t.Helper()
	id, err := w.Transfers(role(auth.Worker)).Upload(w.t.Context(), task.GetOutputUrl(), servertest.Section(file))
	testenv.OK(w.t, err)
	return id.String()
}

func TestResultsStayWithTheirFile(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		w := start(t, store, withFlows(t, "flows: [{name: f, steps: [{name: transcode, per: part}, {name: review}]}]"))
		original, rendition := servertest.Video(100, 1), servertest.Video(50, 2)
		first := w.Upload(ann, original)
		a := w.change(w.ann, "POST /v1/archives", `{"title": "t", "parts": [{"filename": "`+first+`", "duration_seconds": 999}]}`)
		w.approve(a)
		task := w.claim("transcode")[0]
		testenv.Equal(t, "the input", w.want(http.StatusOK, w.working, "GET "+task.GetInputUrl(), "").Body, string(original))
		made, cover := w.put(task, rendition), w.put(task, servertest.Image())
		w.complete(task, fmt.Sprintf(`{"duration_seconds": 11.6, "cover_url": %q, "renditions": [{"url": %q, "height": 720}]}`, cover, made))
		w.refused(http.StatusConflict, "LEASE_ENDED", w.working, "POST "+task.GetOutputUrl(), "", tus, length(1))

		view := w.public(a)
		part := view.GetParts()[0]
		testenv.Equal(t, "the revision, approved before the results came", w.get(a).GetLiveRevision(), 1)
		testenv.Equal(t, "the duration", part.GetDurationSeconds(), 12)
		testenv.Equal(t, "what plays", w.want(http.StatusOK, "", "GET "+part.GetMedia()[0].GetUrl(), "").Body, string(rendition))
		testenv.Equal(t, "the cover", w.want(http.StatusOK, "", "GET "+view.GetCoverUrl(), "").Header.Get("Content-Type"), "image/png")
		w.want(http.StatusNotFound, "", "GET "+task.GetInputUrl(), "")
		var opened topicv1.PublicArchive
		testenv.OK(t, proto.Unmarshal(w.events(topicv1.PublicTopic)[0].GetDataBase64(), &opened))
		testenv.Equal(t, "the topic's media", opened.GetParts()[0].GetMedia()[0].GetUrl(), part.GetMedia()[0].GetUrl())

		edit := func(part string) *apiv1.Part {
			t.Helper()
			a = w.change(w.ann, "PATCH "+at(a), fmt.Sprintf(`{"parts": [{"cid": %d, %s}]}`, a.GetParts()[0].GetCid(), part))
			return a.GetParts()[0]
		}
		testenv.Equal(t, "the duration after a claim of another", edit(`"duration_seconds": 5`).GetDurationSeconds(), 12)
		testenv.Equal(t, "the state after it", a.GetState(), apiv1.State_STATE_OPEN)
		testenv.Equal(t, "the rendition after a new title", edit(`"title": "P1"`).GetMedia()[0].GetHeight(), 720)
		testenv.Equal(t, "the tasks after it", len(w.claim("transcode")), 0)

		second := w.Upload(ann, servertest.Video(100, 3))
		replaced := edit(`"filename": "` + second + `"`)
		testenv.Equal(t, "a new file has results", replaced.GetDurationSeconds() != 0 || a.GetCoverUrl() != "" || replaced.GetMedia()[0].GetUrl() != replaced.GetFileUrl(), false)
		w.complete(w.claim("transcode")[0], `{"duration_seconds": 30, "renditions": [{"url": "https://cdn.example/a.m3u8", "mime_type": "application/vnd.apple.mpegurl"}]}`)
		testenv.Equal(t, "the pending rendition", w.get(a).GetParts()[0].GetMedia()[0].GetUrl(), "https://cdn.example/a.m3u8")
		w.want(http.StatusOK, "", "GET "+part.GetMedia()[0].GetUrl(), "")
		testenv.Equal(t, "the duration with the first file back", edit(`"filename": "`+first+`"`).GetDurationSeconds(), 12)
		w.Verify()

		w.purge(a)
		w.awaitStored()
	})
}

func TestBadOutputIsRefusedAndTheTaskGoesOn(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), withFlows(t, "flows: [{name: f, steps: [{name: poster}, {name: review, after: [poster]}]}]"))
	a := w.submit("one.mp4", "two.mp4")
	task := w.claim("poster")[0]
	for output, refusal := range map[string]string{
		`{"duration_seconds": -1}`:                                          "duration_seconds must be from 0",
		`{"duration_seconds": "NaN"}`:                                       "duration_seconds must be from 0",
		`{"duration_seconds": 5}`:                                           "several parts",
		`{"cover_url": "javascript:alert(1)"}`:                              "must be an http or https URL",
		`{"cover_url": "` + w.Upload(bob, servertest.Image()) + `"}`:        "names no upload",
		`{"cover_url": "` + w.put(task, servertest.Video(100, 1)) + `"}`:    "not a JPEG",
		`{"renditions": [{"url": "https://cdn.example/a"}]}`:                "must be a MIME type",
		`{"renditions": [{"url": "/etc/hosts", "mime_type": "video/mp4"}]}`: "must be an http or https URL",
	} {
		w.refused(http.StatusBadRequest, refusal, w.working, "POST /v1/tasks/"+task.GetId()+":complete", `{"output": `+output+`}`)
	}
	w.complete(task, `{"cover_url": "https://cdn.example/poster.jpg"}`)
	a = w.get(a)
	testenv.Equal(t, "the produced cover", a.GetCoverUrl() == "https://cdn.example/poster.jpg" && a.GetCoverProduced(), true)
	a = w.change(w.ann, "PATCH "+at(a), `{"cover_url": "https://example.com/mine.jpg"}`)
	testenv.Equal(t, "the creator's cover wins", a.GetCoverUrl() == "https://example.com/mine.jpg" && !a.GetCoverProduced(), true)
}

func TestWhatWasReadCanBeSentBack(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), withFlows(t, transcodeFirst))
	a := w.submit(w.Upload(ann, servertest.Video(100, 1)))
	task := w.claim("transcode")[0]
	w.complete(task, `{"duration_seconds": 3, "cover_url": "`+w.put(task, servertest.Image())+`"}`)
	a = w.approve(a)

	var read struct{ Parts json.RawMessage }
	printed := w.want(http.StatusOK, w.ann, "GET "+at(a), "").Body
	testenv.OK(t, json.Unmarshal([]byte(printed), &read))
	for _, cover := range []string{a.GetCoverUrl(), w.Address.URL() + a.GetCoverUrl()} {
		echoed := w.change(w.ann, "PATCH "+at(a), fmt.Sprintf(`{"cover_url": %q, "parts": %s}`, cover, read.Parts))
		testenv.Equal(t, "the version", echoed.GetVersion(), a.GetVersion())
	}

	w.awaitTab(apiv1.Tab_TAB_PUBLISHED, 1)
	for _, text := range []string{printed, w.CLI("archive", "list", "1001", "--json")} {
		file := filepath.Join(t.TempDir(), "read.json")
		testenv.OK(t, os.WriteFile(file, []byte(text), 0o600))
		start(t, testenv.SQLite(t)).CLI("import", file)
	}
}

func TestAWorkerOnTheWholeArchiveCannotGiveANewFileAnOldRendition(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), withFlows(t, "flows: [{name: f, steps: [{name: burn, inputs: [title]}, {name: review}]}]"))
	a := w.submit("old.mp4")
	task := w.claim("burn")[0]
	w.change(w.ann, "PATCH "+at(a), withFiles("new.mp4"))
	w.refused(http.StatusConflict, "LEASE_ENDED", w.working, "POST /v1/tasks/"+task.GetId()+":complete", `{"output": {"duration_seconds": 5}}`)
	testenv.Equal(t, "the file of the next attempt", w.claim("burn")[0].GetContent().GetParts()[0].GetFilename(), "new.mp4")
}

func TestResultsOfARejectedTitleDoNotOutliveIt(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), withFlows(t, "flows: [{name: f, steps: [{name: burn, per: part, inputs: [title]}, {name: review, after: [burn]}]}]"))
	burn := func(title string) {
		t.Helper()
		w.complete(w.claim("burn")[0], strings.ReplaceAll(`{"cover_url": "https://c/T", "renditions": [{"url": "https://v/T", "mime_type": "video/mp4"}]}`, "T", title))
	}
	a := w.submit("one.mp4")
	burn("good")
	w.approve(a)
	w.change(w.ann, "PATCH "+at(a), `{"title": "Bad"}`)
	burn("bad")
	a = w.change(w.ann, "PATCH "+at(a), `{"title": "A video"}`)
	testenv.Equal(t, "the tasks", len(w.claim("burn")), 0)
	testenv.Equal(t, "the results", a.GetCoverUrl()+" "+a.GetParts()[0].GetMedia()[0].GetUrl(), "https://c/good https://v/good")
	testenv.Equal(t, "the renditions", len(a.GetParts()[0].GetMedia()), 1)
}

package web_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func fileWith(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testenv.OK(t, os.WriteFile(path, content, 0o600))
	return path
}

// drop lets go of files over the page, as a file manager does.
func drop(paths ...string) step {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		for _, stage := range []input.DispatchDragEventType{input.DispatchDragEventTypeDragEnter, input.DispatchDragEventTypeDragOver, input.DispatchDragEventTypeDrop} {
			data := &input.DragData{Items: []*input.DragDataItem{}, Files: paths, DragOperationsMask: 1}
			if _, err := chromedp.Call(ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: stage, X: 300, Y: 200, Data: data}); err != nil {
				return err
			}
		}
		return nil
	})
}

// choose presses a button that asks for a file, and answers in place of the system's dialog.
func (b tab) choose(button, path string) {
	b.t.Helper()
	b.do(run(`document.getElementById("picker").click = () => {}`), click(button), chromedp.SetUploadFiles(chromedp.CSS("#picker"), []string{path}))
}

func (b tab) openForm(path string) {
	b.t.Helper()
	b.open(path)
	b.await(`document.querySelector("#files[data-ready]")`)
}

func (b tab) uploadsAre(states string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(".uploads li")].map((row) => row.dataset.state).join() === %q`, states))
}

func (b tab) plays() {
	b.t.Helper()
	b.do(run(`Object.assign(document.getElementById("video"), {muted: true}).play()`))
	b.await(`video.currentTime > 0.5 && video.getVideoPlaybackQuality().totalVideoFrames > 1 && unplayable.hidden`)
}

// proxied sends a tab's requests through a link that the test can narrow and cut.
func (s site) proxied(b tab) (tab, *testenv.Proxy) {
	proxy := testenv.NewProxy(s.t, s.Address.HTTP)
	b.root = "http://" + proxy.Addr()
	return b, proxy
}

// awaitPartOf waits until the media store has some of a file that is on its way, and returns its upload's name.
func (s site) awaitPartOf(b tab, size int) (name string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		name, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string](`Object.values(JSON.parse(Object.values(localStorage)[0]))[0].name`))
		reply := s.REST(s.Token(creator(1)), "HEAD /v1/uploads/"+name, "", "Tus-Resumable: 1.0.0")
		if offset := reply.Header.Get("Upload-Offset"); offset == "" || offset == "0" || offset == fmt.Sprint(size) {
			return fmt.Errorf("the upload %q has %q of %d bytes", name, offset, size)
		}
		return nil
	})
	return name
}

func (s site) served(url string) string {
	s.t.Helper()
	reply := s.REST(s.Token(auth.Principal{Role: auth.Reviewer}), "GET "+url, "")
	testenv.Equal(s.t, "the status of "+url, reply.Status, http.StatusOK)
	return reply.Body
}

func TestFromADroppedFileToAViewerInChromium(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "橘猫 at home.mp4")
	const options = "-v error -f lavfi -i testsrc=s=320x180:d=4,noise=alls=60:allf=t -f lavfi -i sine=d=4 -c:v mpeg4 -q:v 8"
	printed, err := exec.CommandContext(t.Context(), testenv.Program(t, "ffmpeg"), append(strings.Fields(options), path)...).CombinedOutput()
	if err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, printed)
	}
	file, err := os.ReadFile(path)
	testenv.OK(t, err)
	browser, s := startBrowser(t), start(t, func(c *server.Config) { c.Flows = "../deploy/ffmpeg.yaml" })
	owner, link := s.proxied(s.tabOf(browser, creator(1)))

	owner.openForm("/studio/new")
	link.Narrow(rate.Limit(len(file) / 20))
	owner.do(drop(path))
	name := s.awaitPartOf(owner, len(file))
	link.Cut()
	owner.uploadsAre("retrying")
	owner.do(write("#description", "Typed while it was cut"), click("#save"))
	owner.await(`!unfinished.hidden`)
	owner.sees("#autosave", "not saved")
	link.Narrow(rate.Inf)
	link.Mend()
	owner.holds("#title, [name=part_filename]", "橘猫 at home,"+name)
	id := owner.draftSaved()
	owner.follow(click("#save"))
	owner.sees("#results", "Processing")
	testenv.Equal(t, "the bytes are the file's", s.served(s.archive(id).GetParts()[0].GetFileUrl()) == string(file), true)

	// This form is older than the workers' results.
	owner.openForm(editPath(id))
	for _, step := range []string{"probe", "cover", "transcode"} {
		s.CLI("worker", "--until-idle", "--step", step, "--", "sh", "../deploy/ffmpeg.sh", step, "{input}", "{output}")
	}
	owner.follow(write(part(1, "title"), kb.End+"!"), click("#save"))
	owner.await(`document.querySelector("#results .cover img").naturalWidth`)
	a := s.archive(id)
	testenv.Equal(t, "after an edit", fmt.Sprint(a.GetCoverProduced(), a.GetParts()[0].GetDurationSeconds(), a.GetState()), "true 4 STATE_IN_REVIEW")
	owner.openForm(editPath(id))
	owner.holds("#cover_url, [name=part_duration_seconds][readonly]", ",0:04")
	owner.open("/studio/archives/" + id)
	owner.sees("#timeline li", "Upload")
	owner.plays()

	staff := s.tabOf(browser, reviewer)
	staff.open("/review/" + id)
	staff.plays()
	staff.await(`document.querySelector("#approve:not([aria-disabled])")`)
	staff.do(run(`video.focus(); addEventListener("click", () => { window.clicked = true; }, true)`), press("k"), press("j"), press("a"), run(`setTimeout(() => { window.waited = true; }, 600)`))
	staff.await(`window.waited && !window.clicked && paused.hidden`)
	s.visitor().get(a.GetParts()[0].GetMedia()[0].GetUrl()).is(http.StatusNotFound)
	staff.do(chromedp.KeyEvent(kb.Escape))
	staff.approve()

	s.visitor().awaitPage("/video/"+id, http.StatusOK, `<meta property="og:image" content="`+s.Address.URL()+"/v1/media/")
	viewer := s.tab(browser)
	viewer.open("/video/" + id)
	viewer.sees("article", "Typed while it was cut")
	viewer.plays()
	viewer.await(fmt.Sprintf(`video.currentSrc.endsWith(%q) && !video.currentSrc.includes(%q)`, a.GetParts()[0].GetMedia()[0].GetUrl(), name))
	s.Verify()
}

func TestUploadsInChromium(t *testing.T) {
	t.Parallel()
	browser, s := startBrowser(t), start(t, func(c *server.Config) { c.UploadMiB = 40 })
	owner, link := s.proxied(s.tabOf(browser, creator(1)))
	// The first is more than one request's worth, and more than the API takes in any other body.
	large, small := servertest.Video(34<<20, 1), servertest.Video(1000, 2)
	first, second := fileWith(t, "first.mp4", large), fileWith(t, "<b>second.mp4", small)

	owner.openForm("/studio/new")
	link.Narrow(1 << 20)
	owner.do(drop(first, second, fileWith(t, "unwanted.mp4", small)))
	name, id := s.awaitPartOf(owner, len(large)), owner.draftSaved()
	owner.uploadsAre("sending,queued,queued")
	owner.do(click("#uploads li:nth-child(3) [data-upload=cancel]"), click("#uploads li:nth-child(2) [data-upload=pause]"), click("[data-upload=pause]"))
	owner.uploadsAre("paused,paused")
	owner.do(click("[data-upload=resume]"))
	owner.uploadsAre("sending,paused")

	owner.follow(chromedp.Reload())
	testenv.Equal(t, "questions before the reload", owner.questions.Load(), 1)
	link.Narrow(rate.Inf)
	owner.uploadsAre("fileless,fileless")
	owner.await(`document.querySelector("#uploads progress").value > 0`)
	owner.do(write("#title", kb.Enter))
	owner.await(`!unfinished.hidden`)
	owner.choose("[data-upload=pick]", fileWith(t, "first.mp4", small))
	owner.uploadsAre("mismatched,fileless")
	owner.choose("[data-upload=pick]", first)
	owner.do(drop(second, fileWith(t, "cover.png", servertest.Image())))
	owner.uploadsAre("")
	owner.await(`document.getElementById("cover-preview").naturalWidth`)
	owner.draftSaved()

	owner.do(drop(fileWith(t, "empty.mp4", nil), fileWith(t, "huge.mp4", make([]byte, 41<<20))))
	owner.uploadsAre("failed,failed")
	owner.await(`/The file is empty[^]*larger than this site takes/.test(uploads.innerText)`)
	owner.do(click("[data-upload=cancel]"), click("[data-upload=cancel]"))
	owner.follow(click("#save"))
	a := s.archive(id)
	testenv.Equal(t, "submitted", fmt.Sprint(a.GetTitle(), " ", a.GetState(), len(a.GetParts()), a.GetParts()[1].GetTitle()), "first STATE_IN_REVIEW 2<b>second")
	testenv.Equal(t, "the upload that was resumed", a.GetParts()[0].GetFilename(), name)
	testenv.Equal(t, "its bytes are the file's", s.served(a.GetParts()[0].GetFileUrl()) == string(large), true)
	testenv.Equal(t, "the cover", s.served(a.GetCoverUrl()), string(servertest.Image()))

	s.judge(id, approve, "")
	other := servertest.Video(2000, 3)
	owner.openForm(editPath(id))
	owner.choose("#parts li:nth-child(2) [data-pick]", fileWith(t, "other.mp4", other))
	owner.sees("#uploaded", "other.mp4 is uploaded.")
	owner.follow(click("#save"))
	replaced := s.archive(id).GetParts()[1]
	testenv.Equal(t, "the part", fmt.Sprint(replaced.GetCid(), replaced.GetTitle()), fmt.Sprint(a.GetParts()[1].GetCid(), "<b>second"))
	testenv.Equal(t, "its file", s.served(replaced.GetFileUrl()), string(other))
	testenv.Equal(t, "state", s.archive(id).GetState(), apiv1.State_STATE_IN_REVIEW)

	staff := s.tabOf(browser, reviewer)
	staff.open("/review/" + id)
	staff.sees("#compared", "This file is new")
	staff.await(fmt.Sprintf(`document.querySelector("source").src.includes(%q) && !unplayable.hidden`, replaced.GetFilename()))
	staff.follow(click("#play-1"))
	staff.sees("#compared", "the same file")
}

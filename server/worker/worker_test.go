package worker_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// rig is a server whose flow has one step, and a temporary directory for its workers.
type rig struct {
	*servertest.Server
	t         *testing.T
	temporary string
}

func start(t *testing.T, stepKeys string) rig {
	t.Helper()
	testenv.Program(t, "sh")
	flows := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(flows, []byte("flows: [{name: f, steps: [{name: make, per: part, "+stepKeys+"}, {name: review}]}]"), 0o600))
	return rig{servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards, c.Flows, c.UploadMiB = 2, flows, 1 }), t, t.TempDir()}
}

func (r rig) submit(filename string) string {
	r.t.Helper()
	change, err := r.Archives.SubmitArchive(r.Creator(1), &apiv1.SubmitArchiveRequest{Title: "A video", Parts: []*apiv1.PartInput{{Filename: filename}}})
	testenv.OK(r.t, err)
	return change.GetArchive().GetBvid()
}

// worker runs a script in its output directory, with its input as $1.
func (r rig) worker(script string, flags ...string) *exec.Cmd {
	args := append([]string{"worker", "--data", r.Config.DataDir, "--step=make", "--until-idle"}, flags...)
	cmd := servertest.Command(r.t, append(args, "--", "sh", "-ec", `cd "$0"; `+script, "{output}", "{input}")...)
	cmd.Env = append(cmd.Env, "TMPDIR="+r.temporary)
	return cmd
}

// work does all the tasks, wants no temporary file to be left, and returns an archive.
func (r rig) work(id, script string, flags ...string) *apiv1.Archive {
	r.t.Helper()
	log, err := r.worker(script, flags...).CombinedOutput()
	r.t.Logf("%s", log)
	testenv.OK(r.t, err)
	testenv.Equal(r.t, "temporary files", r.leftovers(), 0)
	a, err := r.Archives.GetArchive(r.Creator(1), &apiv1.GetArchiveRequest{Id: id})
	testenv.OK(r.t, err)
	return a
}

func (r rig) leftovers() int {
	r.t.Helper()
	entries, err := os.ReadDir(r.temporary)
	testenv.OK(r.t, err)
	return len(entries)
}

func (r rig) served(path string) string {
	r.t.Helper()
	reply := r.REST(r.Token(auth.Principal{Role: auth.Reviewer}), "GET "+path, "")
	testenv.Equal(r.t, "the status of "+path, reply.Status, http.StatusOK)
	return reply.Body
}

func TestWhatAProgramLeavesBecomesThePartsResults(t *testing.T) {
	t.Parallel()
	r, video := start(t, "retries: 0"), servertest.Video(100_000, 1)
	a := r.work(r.submit(r.Upload(1, video)), `
		ls -ld .. | grep ^drwx------
		cp "$1" whole.mp4; head -c 500 "$1" >short.mp4; echo GIF89a >cover.gif; echo 61.7 >duration
		echo '{"renditions": [{"url": "https://cdn.example/a.m3u8", "mime_type": "application/x-mpegURL"}, {"url": "whole.mp4", "height": 720}]}' >output.json`)
	part := a.GetParts()[0]
	testenv.Equal(t, "the duration", part.GetDurationSeconds(), 62)
	testenv.Equal(t, "the cover", r.served(a.GetCoverUrl()), "GIF89a\n")
	testenv.Equal(t, "renditions", len(part.GetMedia()), 3)
	testenv.Equal(t, "the one outside", part.GetMedia()[0].GetUrl(), "https://cdn.example/a.m3u8")
	testenv.Equal(t, "the listed one's height", part.GetMedia()[1].GetHeight(), 720)
	testenv.Equal(t, "its bytes are the input's", r.served(part.GetMedia()[1].GetUrl()) == string(video), true)
	testenv.Equal(t, "the unlisted one", r.served(part.GetMedia()[2].GetUrl()), string(video[:500]))
	r.Verify()
}

func TestABadOutputFailsTheAttemptWithItsReason(t *testing.T) {
	t.Parallel()
	r := start(t, "retries: 0")
	file := r.Upload(1, servertest.Video(600_000, 1))
	for script, want := range map[string]string{
		`ln -s "$1" video.mp4`:                             `"video.mp4" is a link`,
		`ln -s "$1" output.json`:                           `"output.json" is a link`,
		`mkdir hls`:                                        `"hls" is a link, a directory`,
		`echo secret >encoder.log`:                         `"encoder.log" is not video or audio`,
		`echo secret >duration`:                            `"duration" does not hold a number`,
		`echo '{"secret": 1}' >output.json`:                `"output.json" is not a JSON object`,
		`echo GIF89a | tee cover.gif >cover.png`:           `"cover.png" is a second cover`,
		`: >cover.jpg`:                                     `"cover.jpg": EMPTY_UPLOAD`,
		`cat "$1" "$1" >video.mp4`:                         `"video.mp4": UPLOAD_TOO_LARGE`,
		`echo text >cover.jpg`:                             `not a JPEG`,
		`echo -3 >duration`:                                `duration_seconds must be from 0`,
		`echo '{"cover_url": "secret.jpg"}' >output.json`:  `cover_url must be an http or https URL`,
		`echo "$CREATOR_MARK $1 is too dark" >&2; exit 65`: `input.mp4 is too dark`,
	} {
		reason := r.work(r.submit(file), script).GetFailure().GetReason()
		if !strings.Contains(reason, want) || strings.Contains(reason, "secret") || strings.Contains(reason, r.temporary) {
			t.Errorf("%s: the reason is %q, want %q in it", script, reason, want)
		}
	}
}

func TestAnOutputDirectoryThatBecomesALinkIsNotFollowed(t *testing.T) {
	t.Parallel()
	r := start(t, "retries: 0")
	part := r.work(r.submit(r.Upload(1, servertest.Video(100, 1))), `mkdir ../other; cp "$1" ../other; mv "$0" ../old; ln -s other "$0"`).GetParts()[0]
	testenv.Equal(t, "what plays", part.GetMedia()[0].GetUrl(), part.GetFileUrl())
}

func TestAPartThatIsNoUploadFailsForGood(t *testing.T) {
	t.Parallel()
	r := start(t, "retries: 3")
	reason := r.work(r.submit("elsewhere.mp4"), "true").GetFailure().GetReason()
	testenv.Equal(t, reason+" says why", strings.Contains(reason, "not uploaded here"), true)
}

func TestTheLeaseIsKeptThroughASlowUpload(t *testing.T) {
	t.Parallel()
	r := start(t, "retries: 0, lease: 2s")
	link := testenv.NewProxy(t, r.Address.HTTP)
	link.Narrow(200_000)
	id, began := r.submit(r.Upload(1, servertest.Video(700_000, 1))), time.Now()
	a := r.work(id, `cp "$1" video.mp4`, "--server", link.Addr(), "--token", r.Token(auth.Principal{Role: auth.Worker}))
	testenv.Equal(t, "it outlasted the lease", time.Since(began) > 3*time.Second, true)
	testenv.Equal(t, "the state", a.GetState(), apiv1.State_STATE_IN_REVIEW)
	testenv.Equal(t, "a rendition plays", a.GetParts()[0].GetMedia()[0].GetUrl() != a.GetParts()[0].GetFileUrl(), true)
}

func TestAStartingWorkerRemovesOnlyAKilledOnesFiles(t *testing.T) {
	t.Parallel()
	r := start(t, "retries: 0")
	id := r.submit(r.Upload(1, servertest.Video(100, 1)))
	busy := r.worker("while echo working; do sleep 0.1; done") // It ends when its worker no longer listens.
	progress, err := busy.StdoutPipe()
	testenv.OK(t, err)
	testenv.OK(t, busy.Start())
	_, err = io.ReadFull(progress, make([]byte, 1))
	testenv.OK(t, err)

	testenv.OK(t, r.worker("true").Run())
	testenv.Equal(t, "workspaces while one is in use", r.leftovers(), 1)
	testenv.OK(t, busy.Process.Kill())
	testenv.Equal(t, "the first worker's end", fmt.Sprint(busy.Wait()), "signal: killed")
	r.work(id, "true")
}

package deploy_test

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), append([]string{"-v", "error"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v: %s", cmd, err, &stderr)
	}
	return out
}

// generate has ffmpeg make a file, and returns its path.
func generate(t *testing.T, name, options string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	output(t, "ffmpeg", append(strings.Fields(options), path)...)
	return path
}

// ffmpegFlow is a server with the flow of ffmpeg.yaml.
type ffmpegFlow struct {
	*servertest.Server
	t *testing.T
}

func startFFmpegFlow(t *testing.T) ffmpegFlow {
	t.Helper()
	testenv.Program(t, "ffmpeg")
	return ffmpegFlow{servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards, c.Flows = 2, "ffmpeg.yaml" }), t}
}

func (f ffmpegFlow) submit(file []byte) string {
	f.t.Helper()
	change, err := f.Archives.SubmitArchive(f.Creator(1), &apiv1.SubmitArchiveRequest{Title: "A video", Parts: []*apiv1.PartInput{{Filename: f.Upload(1, file)}}})
	testenv.OK(f.t, err)
	return change.GetArchive().GetBvid()
}

func (f ffmpegFlow) get(t *testing.T, id string) *apiv1.Archive {
	t.Helper()
	a, err := f.Archives.GetArchive(f.Creator(1), &apiv1.GetArchiveRequest{Id: id})
	testenv.OK(t, err)
	return a
}

// work runs the workers that the flow's own comment gives, one after another.
func (f ffmpegFlow) work() {
	f.t.Helper()
	commands := regexp.MustCompile(`gaojian worker (.*)`).FindAllSubmatch(read(f.t, "ffmpeg.yaml"), -1)
	testenv.Equal(f.t, "workers", len(commands), 3)
	for _, command := range commands {
		outcome := f.TryCLI(strings.Fields("worker --until-idle " + strings.ReplaceAll(string(command[1]), "deploy/", ""))...)
		f.t.Log(outcome.Stderr)
		testenv.Equal(f.t, "the worker's status", outcome.Status, 0)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	file, err := os.ReadFile(path)
	testenv.OK(t, err)
	return file
}

func TestFFmpegMakesVideosPlayable(t *testing.T) {
	t.Parallel()
	f := startFFmpegFlow(t)
	videos := []struct {
		name, options string
		size, audio   string
		seconds       int32
		id            string
	}{
		{name: "camera.mov", options: "-f lavfi -i testsrc=s=160x90:d=3 -f lavfi -i sine=d=3 -c:v mpeg4 -c:a pcm_s16le -ac 6 -metadata title=secret-place", size: "160,90", audio: "aac\n", seconds: 3},
		{name: "odd-and-silent.mkv", options: "-f lavfi -i testsrc=s=161x91:d=2 -c:v ffv1", size: "160,90", seconds: 2},
		{name: "one-frame.avi", options: "-f lavfi -i testsrc=s=64x36 -frames:v 1", size: "64,36", seconds: 1},
		{name: "of-no-stated-length.webm", options: "-f lavfi -i testsrc=s=64x36:d=2 -c:v libvpx -live 1", size: "64,36", seconds: 2},
		{name: "wide-pixels.ts", options: "-f lavfi -i testsrc=s=64x64:d=0.4 -vf setsar=2 -c:v libx264", size: "128,64", seconds: 1},
		{name: "a-thin-line.mkv", options: "-f lavfi -i testsrc=s=3840x1:d=0.2 -c:v ffv1", size: "1920,2", seconds: 1},
	}
	for i, video := range videos {
		videos[i].id = f.submit(read(t, generate(t, video.name, video.options)))
	}
	f.work()

	staff := f.Token(auth.Principal{Role: auth.Reviewer})
	for _, video := range videos {
		t.Run(video.name, func(t *testing.T) {
			a := f.get(t, video.id)
			testenv.Equal(t, "the state", a.GetState(), apiv1.State_STATE_IN_REVIEW)
			part := a.GetParts()[0]
			testenv.Equal(t, "the duration", part.GetDurationSeconds(), video.seconds)
			_, err := jpeg.Decode(strings.NewReader(f.REST(staff, "GET "+a.GetCoverUrl(), "").Body))
			testenv.OK(t, err)

			rendition := part.GetMedia()[0]
			testenv.Equal(t, "the rendition", fmt.Sprintf("%s %d,%d", rendition.GetMimeType(), rendition.GetWidth(), rendition.GetHeight()), "video/mp4 "+video.size)
			served, path := []byte(f.REST(staff, "GET "+rendition.GetUrl(), "").Body), filepath.Join(t.TempDir(), "served")
			testenv.OK(t, os.WriteFile(path, served, 0o600))
			streams := output(t, "ffprobe", "-show_entries", "stream=codec_name,width,height,pix_fmt", "-of", "csv=p=0", path)
			testenv.Equal(t, "its streams", string(streams), "h264,"+video.size+",yuv420p\n"+video.audio)
			testenv.Equal(t, "its index comes first", bytes.Index(served, []byte("moov")) < bytes.Index(served, []byte("mdat")), true)
			testenv.Equal(t, "it has the camera's notes", bytes.Contains(served, []byte("secret-place")), false)
		})
	}
	f.Verify()
}

func TestFFmpegRefusesWhatIsNoVideoAndFollowsNoReference(t *testing.T) {
	t.Parallel()
	f := startFFmpegFlow(t)
	private := generate(t, "private.ts", "-f lavfi -i testsrc=s=64x36:d=1")
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("ffmpeg asked for %s", r.URL) }))
	defer site.Close()
	playlist := func(entry string) []byte {
		return []byte("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + entry + "\n#EXT-X-ENDLIST\n")
	}
	ids := map[string]string{}
	for name, file := range map[string][]byte{
		"text":                []byte("not a video\n"),
		"a broken MP4":        servertest.Video(1000, 1),
		"an image":            servertest.Image(),
		"a song":              read(t, generate(t, "song.m4a", "-f lavfi -i sine=d=1 -f lavfi -i testsrc=s=64x64:d=0.04 -map 0 -map 1 -c:v mjpeg -disposition:v attached_pic")),
		"a playlist of files": playlist(private),
		"a playlist of URLs":  playlist(site.URL + "/private.ts"),
		"a concat script":     []byte("ffconcat version 1.0\nfile " + private + "\n"),
	} {
		ids[name] = f.submit(file)
	}
	f.work()
	for name, id := range ids {
		failure := f.get(t, id).GetFailure()
		if failure.GetStep() != "probe" || !strings.HasPrefix(failure.GetReason(), "the file is not a video") {
			t.Errorf("%s: the failure is %v", name, failure)
		}
	}
}

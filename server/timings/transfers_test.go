package timings_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// transfers sends a video, and plays it as an anonymous viewer.
func (w *world) transfers() []row {
	video := servertest.Video(w.fileMiB<<20, 1)
	file := filepath.Join(w.b.TempDir(), "video.mp4")
	testenv.OK(w.b, os.WriteFile(file, video, 0o600))
	req := w.submission()
	req.Parts = []*apiv1.PartInput{{Filename: w.Upload(mid, video)}}
	published := w.approve(w.changed(w.Archives.SubmitArchive(w.owner, req)))
	w.Verify()
	public, err := w.Viewers.GetPublicArchive(w.staff, &apiv1.GetPublicArchiveRequest{Id: published.GetBvid()})
	testenv.OK(w.b, err)
	path := public.GetParts()[0].GetMedia()[0].GetUrl()

	return []row{
		{"tus upload", func() func() {
			return func() { w.Upload(mid, video) }
		}},
		{"gaojian archive submit --file", func() func() {
			return func() { w.CLI("archive", "submit", "--mid", strconv.Itoa(mid), "--file", file) }
		}},
		{"play a whole file", func() func() {
			req := w.request(http.MethodGet, path, "")
			return func() { w.send(req, http.StatusOK) }
		}},
		{"play its last 64 KiB", func() func() {
			req := w.request(http.MethodGet, path, "")
			req.Header.Set("Range", "bytes=-65536")
			return func() { w.send(req, http.StatusPartialContent) }
		}},
	}
}

package uploads

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestAnUploadPlaysOnlyWhileItsArchiveIsPublic(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		w := start(t, store)
		video := servertest.Video(5*mib, 1)
		a := w.change(w.ann, "POST /v1/archives", fmt.Sprintf(`{"title": "A video", "cover_url": %q, "parts": [{"filename": %q}]}`, w.Upload(ann, servertest.Image()), w.Upload(ann, video)))
		play, cover := "GET "+a.GetParts()[0].GetMedia()[0].GetUrl(), "GET "+a.GetCoverUrl()

		gateway := w.Token(role(auth.Gateway))
		hidden := func() {
			t.Helper()
			for _, request := range []string{play, cover} {
				w.eventually(http.StatusNotFound, "", request)
				for _, token := range []string{w.bob, w.working, w.Token(role(auth.Player)), w.Token(role(auth.Subscriber)), gateway} {
					w.want(http.StatusNotFound, token, request, "")
				}
				w.want(http.StatusNotFound, gateway, request, "", "Gaojian-Mid: 1002")
				w.want(http.StatusOK, gateway, request, "", "Gaojian-Mid: 1001")
				w.want(http.StatusOK, w.ann, request, "")
				w.want(http.StatusOK, w.staff, request, "")
			}
		}
		hidden()

		w.approve(a)
		view := w.public(a)
		testenv.Equal(t, "the public address", "GET "+view.GetParts()[0].GetMedia()[0].GetUrl(), play)
		testenv.Equal(t, "its type", view.GetParts()[0].GetMedia()[0].GetMimeType(), "video/mp4")
		testenv.Equal(t, "the public cover", "GET "+view.GetCoverUrl(), cover)
		whole := w.want(http.StatusOK, "", play, "")
		testenv.Equal(t, "the bytes are the same", whole.Body == string(video), true)
		testenv.Equal(t, "a range", w.want(http.StatusPartialContent, "", play, "", "Range: bytes=1000000-1300000").Body == string(video[1000000:1300001]), true)
		w.want(http.StatusRequestedRangeNotSatisfiable, "", play, "", "Range: bytes=99000000-")
		w.want(http.StatusOK, "", play, "", "Range: bytes=0-1,5-6")
		cached := "If-None-Match: " + whole.Header.Get("ETag")
		w.want(http.StatusNotModified, "", play, "", cached)

		for _, takedown := range [][3]string{
			{"POST " + at(a) + ":lock", "{}", "POST " + at(a) + ":unlock"},
			{"DELETE " + at(a), "", "POST " + at(a) + ":restore"},
		} {
			w.change(w.admin, takedown[0], takedown[1])
			hidden()
			w.want(http.StatusNotFound, "", play, "", cached)
			w.change(w.admin, takedown[2], "{}")
			w.eventually(http.StatusOK, "", play)
		}
		w.change(w.ann, "PATCH "+at(a), `{"visibility": "VISIBILITY_PRIVATE"}`)
		hidden()
		w.Verify()
	})
}

func TestAFileIsServedOnlyUnderTheArchiveAndRevisionThatShowIt(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	first, second := w.Upload(ann, servertest.Video(100, 1)), w.Upload(ann, servertest.Video(100, 2))
	a := w.approve(w.submit(first))
	live := w.public(a).GetParts()[0].GetMedia()[0].GetUrl()
	a = w.change(w.ann, "PATCH "+at(a), withFiles(second))
	pending := a.GetParts()[0].GetFileUrl()
	w.want(http.StatusOK, "", "GET "+live, "")
	w.want(http.StatusNotFound, "", "GET "+pending, "")
	w.want(http.StatusNotFound, w.ann, "GET "+strings.TrimSuffix(live, ".mp4")+".png", "")

	mine := w.change(w.bob, "POST /v1/archives", withFiles("elsewhere.mp4"))
	w.want(http.StatusNotFound, w.bob, "GET "+strings.Replace(pending, a.GetBvid(), mine.GetBvid(), 1), "")

	w.approve(a)
	w.eventually(http.StatusOK, "", "GET "+pending)
	w.want(http.StatusNotFound, "", "GET "+live, "")
}

func TestATakedownEndsAReplyThatIsUnderWay(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	const size = 48 * mib
	a := w.approve(w.submit(w.Upload(ann, servertest.Video(size, 1))))
	address := w.public(a).GetParts()[0].GetMedia()[0].GetUrl()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, w.Address.URL()+address, http.NoBody)
	testenv.OK(t, err)
	reply, err := http.DefaultTransport.RoundTrip(req)
	testenv.OK(t, err)
	defer reply.Body.Close()

	w.change(w.staff, "POST "+at(a)+":lock", "{}")
	w.eventually(http.StatusNotFound, "", "GET "+address)
	time.Sleep(1100 * time.Millisecond) // A reply looks again once a second.
	read, err := io.Copy(io.Discard, reply.Body)
	if err == nil || read > size/2 {
		t.Errorf("the viewer got %d bytes of a locked video, and then %v", read, err)
	}
}

func TestAnUploadedPageIsOnlyEverDownloaded(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	page := w.Upload(ann, []byte(`<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>`))
	w.refused(http.StatusBadRequest, "not a JPEG", w.ann, "POST /v1/archives", `{"title": "x", "cover_url": "`+page+`", "parts": [{"filename": "a"}]}`)

	header := w.want(http.StatusOK, w.staff, "GET "+w.submit(page).GetParts()[0].GetFileUrl(), "").Header
	testenv.Equal(t, "its type", header.Get("Content-Type"), "application/octet-stream")
	testenv.Equal(t, "its disposition", header.Get("Content-Disposition"), "attachment")
	testenv.Equal(t, "sniffing", header.Get("X-Content-Type-Options"), "nosniff")
	testenv.Equal(t, "it is sandboxed", strings.Contains(header.Get("Content-Security-Policy"), "sandbox"), true)
}

func TestAPlayerResolvesOnlyWhatViewersSee(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	player := w.Token(role(auth.Player))
	a := w.submit("bucket/one.mp4", w.Upload(ann, servertest.Video(100, 1)))
	w.want(http.StatusNotFound, player, "GET "+at(a)+"/parts", "")
	w.approve(a)
	w.change(w.ann, "PATCH "+at(a), withFiles("bucket/unapproved.mp4"))

	var resolved apiv1.ResolvePartsResponse
	w.call(player, "GET "+at(a)+"/parts", "", &resolved)
	testenv.Equal(t, "the first file", resolved.GetParts()[0].GetFilename(), "bucket/one.mp4")
	w.call(player, fmt.Sprintf("GET %s/parts?cid=%d", at(a), a.GetParts()[1].GetCid()), "", &resolved)
	testenv.Equal(t, "the second's address", resolved.GetParts()[0].GetMedia()[0].GetUrl(), a.GetParts()[1].GetFileUrl())
	w.refused(http.StatusNotFound, "PART_NOT_FOUND", player, "GET "+at(a)+"/parts?cid=1", "")

	w.want(http.StatusForbidden, w.bob, "GET "+at(a)+"/parts", "")
	w.want(http.StatusForbidden, player, "GET "+at(a), "")
	w.want(http.StatusForbidden, player, "POST /v1/uploads", "", tus, length(1))
	w.change(w.staff, "POST "+at(a)+":lock", "{}")
	w.want(http.StatusNotFound, player, "GET "+at(a)+"/parts", "")
}

func TestTopicsAndASecondSiteCarryTheMedia(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	subscriber := w.Token(role(auth.Subscriber))
	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken = w.Address.URL(), subscriber })

	video, through := servertest.Video(5*mib, 1), w.Transfers(creator(ann))
	through.Server = site.Transfers(creator(ann)).Server
	id, err := through.Upload(t.Context(), media.UploadsPath, servertest.Section(video))
	testenv.OK(t, err)
	a := w.approve(w.submit(id.String()))
	address := a.GetParts()[0].GetFileUrl()

	home := w.public(a)
	testenv.Equal(t, "the site plays it", site.REST("", "GET "+address, "").Body == string(video), true)

	// The site asks home for what it lacks, so its own copy is read here.
	cache := public.NewCache(site.Public, mib, testenv.Logger(t))
	var running sync.WaitGroup
	running.Go(func() { _ = cache.Run(t.Context()) })
	t.Cleanup(running.Wait)
	testenv.Eventually(t, func() error {
		copied, err := cache.Get(t.Context(), idgen.AID(a.GetAid()))
		if err == nil && (copied[0] == nil || !proto.Equal(copied[0].GetParts()[0], home.GetParts()[0])) {
			err = fmt.Errorf("the site has %v", copied[0])
		}
		return err
	})
}

package uploads

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestAnUploadIsItsOwnersAloneAndNeverChanges(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	w.want(http.StatusUnauthorized, "", "POST /v1/uploads", "", tus, length(6))
	w.want(http.StatusForbidden, w.admin, "POST /v1/uploads", "", tus, length(6))
	w.refused(http.StatusBadRequest, "not the id of a task", w.working, "POST /v1/uploads", "", tus, length(6))
	w.refused(http.StatusBadRequest, "NOT_IN_SHADOW", w.Token(auth.Principal{Role: auth.Creator, MID: ann, Shadow: true}), "POST /v1/uploads", "", tus, length(6))

	upload := w.create(w.ann, 6)
	name := path.Base(upload)
	w.want(http.StatusNoContent, w.ann, "PATCH "+upload, "abc", patching(0)...)
	for _, other := range []string{w.bob, w.working} {
		w.want(http.StatusNotFound, other, "HEAD "+upload, "", tus)
		w.want(http.StatusNotFound, other, "PATCH "+upload, "xyz", patching(3)...)
		w.want(http.StatusNotFound, other, "DELETE "+upload, "", tus)
	}
	w.want(http.StatusMethodNotAllowed, w.ann, "GET "+upload, "")
	w.refused(http.StatusBadRequest, "not finished", w.ann, "POST /v1/archives", withFiles(name))
	w.want(http.StatusConflict, w.ann, "PATCH "+upload, "xyz", patching(0)...)
	w.want(http.StatusRequestEntityTooLarge, w.ann, "PATCH "+upload, "defg", patching(3)...)
	w.want(http.StatusNoContent, w.Token(role(auth.Gateway)), "PATCH "+upload, "def", append(patching(3), "Gaojian-Mid: 1001")...)

	const notYours = "names no upload of this creator's"
	w.refused(http.StatusBadRequest, notYours, w.bob, "POST /v1/archives", withFiles(name))
	w.refused(http.StatusBadRequest, notYours, w.bob, "POST /v1/archives", withFiles(media.NewID().String()))
	his := w.change(w.bob, "POST /v1/archives", withFiles("his.mp4"))
	for _, editor := range []string{w.bob, w.admin} {
		w.refused(http.StatusBadRequest, notYours, editor, "PATCH "+at(his), withFiles(name))
		w.refused(http.StatusBadRequest, notYours, editor, "PATCH "+at(his), `{"cover_url": "`+w.Upload(ann, servertest.Image())+`"}`)
	}

	a := w.submit(name)
	w.want(http.StatusConflict, w.ann, "PATCH "+upload, "xyz", patching(0)...)
	w.REST(w.ann, "PATCH "+upload, "more", patching(6)...)
	w.refused(http.StatusBadRequest, "UPLOAD_ATTACHED", w.ann, "DELETE "+upload, "", tus)
	testenv.Equal(t, "the file", w.want(http.StatusOK, w.ann, "GET "+a.GetParts()[0].GetFileUrl(), "").Body, "abcdef")

	var timeline apiv1.Timeline
	w.call(w.ann, "GET "+at(a)+"/timeline", "", &timeline)
	first := timeline.GetSteps()[0]
	testenv.Equal(t, "the timeline's first step", first.GetStep(), "upload")
	testenv.Equal(t, "it began before the submit", first.GetStartedAt().AsTime().Before(a.GetCreatedAt().AsTime()), true)
	w.Verify()
}

func TestAnImportAttachesOnlyItsCreatorsUploads(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	video, cover := w.Upload(ann, servertest.Video(100, 1)), w.Upload(ann, servertest.Image())
	for _, mid := range []idgen.MID{ann, bob} {
		row := &apiv1.ImportRow{Aid: int64(mid), Mid: int64(mid), Title: "t", State: apiv1.State_STATE_OPEN, CoverUrl: cover, Parts: []*apiv1.Part{{Filename: video}}}
		_, err := w.Imports.ImportArchives(w.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{row}})
		testenv.OK(t, err)
		var a apiv1.Archive
		w.call(w.admin, fmt.Sprint("GET /v1/archives/", int64(mid)), "", &a)
		testenv.Equal(t, "it plays", len(a.GetParts()[0].GetMedia()) > 0, mid == ann)
		testenv.Equal(t, "it has a cover", a.GetCoverUrl() != "", mid == ann)
		testenv.Equal(t, "its filename", a.GetParts()[0].GetFilename(), video)
	}
}

func TestLimitsRefuseAnUploadBeforeItsBody(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		w := start(t, store, func(c *server.Config) { c.UploadMiB, c.UnattachedMiB = 2, 5 })
		w.refused(http.StatusBadRequest, "empty", w.ann, "POST /v1/uploads", "", tus, length(0))
		w.want(http.StatusNotImplemented, w.ann, "POST /v1/uploads", "", tus, "Upload-Defer-Length: 1")

		// The body is never sent, so an answer proves that it was not waited for.
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", w.Address.HTTP)
		testenv.OK(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "POST /v1/uploads HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n%s\r\n%s\r\n"+
			"Content-Type: application/offset+octet-stream\r\nContent-Length: %d\r\n\r\n", w.ann, tus, length(2*mib+1), 2*mib+1)
		testenv.OK(t, err)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		testenv.OK(t, err)
		defer reply.Body.Close()
		testenv.Equal(t, "the status", reply.StatusCode, http.StatusRequestEntityTooLarge)

		var racing sync.WaitGroup
		var begun atomic.Int32
		for range 12 {
			racing.Go(func() {
				if w.REST(w.bob, "POST /v1/uploads", "", tus, length(2*mib)).Status == http.StatusCreated {
					begun.Add(1)
				}
			})
		}
		racing.Wait()
		testenv.Equal(t, "uploads that began together passed the allowance", begun.Load() > 2, false)

		finished, unfinished := w.Upload(ann, servertest.Video(2*mib, 1)), w.create(w.ann, 2*mib)
		full := func() {
			t.Helper()
			w.refused(http.StatusRequestEntityTooLarge, "TOO_MUCH_UNATTACHED", w.ann, "POST /v1/uploads", "", tus, length(2*mib))
		}
		full()
		w.submit(finished)
		w.create(w.ann, 2*mib)
		full()
		w.want(http.StatusNoContent, w.ann, "DELETE "+unfinished, "", tus)
		w.create(w.ann, 2*mib)
		full()
	})
}

func TestBeginningAnUploadCountsAsAWriteAndSendingItDoesNot(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.CreatorRate, c.CreatorBurst = 0.001, 1 })
	upload := w.create(w.ann, 2)
	w.refused(http.StatusTooManyRequests, "RATE_LIMITED", w.ann, "POST /v1/uploads", "", tus, length(1))
	w.want(http.StatusNoContent, w.ann, "PATCH "+upload, "ab", patching(0)...)
}

func TestUploadsThatStallHoldUpNoOtherCall(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.MaxCalls, c.BodyTimeout = 4, 100*time.Millisecond })
	upload := w.create(w.ann, 10)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", w.Address.HTTP)
	testenv.OK(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "PATCH %s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\n%s\r\nContent-Length: 10\r\n\r\nabcde", upload, w.ann, strings.Join(patching(0), "\r\n"))
	testenv.OK(t, err)
	testenv.Eventually(t, func() error {
		if offset := w.REST(w.ann, "HEAD "+upload, "", tus).Header.Get("Upload-Offset"); offset != "5" {
			return fmt.Errorf("the offset is %q while a request is open", offset)
		}
		return nil
	})
	metrics := w.want(http.StatusOK, "", "GET /metrics", "").Body
	for _, line := range []string{`gaojian_api_calls_in_flight{lane="write"} 0`, `gaojian_api_request_bytes 0`} {
		testenv.Equal(t, line, strings.Contains(metrics, line), true)
	}

	time.Sleep(3 * w.Config.BodyTimeout) // An upload may take longer than any other request.
	_, err = fmt.Fprint(conn, "fghij")
	testenv.OK(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.OK(t, err)
	defer reply.Body.Close()
	testenv.Equal(t, "the status", reply.StatusCode, http.StatusNoContent)
}

func TestAKillBetweenTheLastByteAndTheFinishIsMadeUpFor(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	upload := w.create(w.ann, 3)
	id, _ := media.ParseName(path.Base(upload))
	_, err := w.Media.Append(t.Context(), media.Object{ID: id, Size: 3}, 0, strings.NewReader("abc"))
	testenv.OK(t, err)
	testenv.Equal(t, "the offset", w.want(http.StatusOK, w.ann, "HEAD "+upload, "", tus).Header.Get("Upload-Offset"), "3")
	w.submit(id.String())
}

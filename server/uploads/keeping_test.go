package uploads

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diskspace"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/s3/s3test"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// eachPlace runs a test with its media in the data directory on SQLite, and in S3 on MySQL.
func eachPlace(t *testing.T, test func(*testing.T, *world), changes ...func(*server.Config)) {
	t.Helper()
	t.Parallel()
	t.Run("disk", func(t *testing.T) { t.Parallel(); test(t, start(t, testenv.SQLite(t), changes...)) })
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		place := s3test.New(t)
		test(t, start(t, testenv.MySQL(t), append(changes, func(c *server.Config) { c.Media = place.URL() })...))
	})
}

func TestAbandonedUploadsExpire(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *world) {
		attached := w.Upload(ann, servertest.Video(100, 1))
		w.change(w.ann, "POST /v1/archives", `{"draft": true, "parts": [{"filename": "`+attached+`"}]}`)
		finished, unfinished := w.Upload(ann, servertest.Video(100, 2)), w.create(w.ann, 10)
		w.want(http.StatusNoContent, w.ann, "PATCH "+unfinished, "abc", patching(0)...)

		w.awaitStored(attached)
		w.refused(http.StatusBadRequest, "may have expired", w.ann, "POST /v1/archives", withFiles(finished))
		time.Sleep(3 * time.Second) // Asking for it sooner would keep it alive.
		w.want(http.StatusNotFound, w.ann, "HEAD "+unfinished, "", tus)
		w.Verify()
	}, func(c *server.Config) { c.UploadLife = 3 * time.Second })
}

func TestAPurgeDeletesTheFilesThatNothingElseUses(t *testing.T) {
	eachPlace(t, func(_ *testing.T, w *world) {
		shared, replaced, own, cover := w.Upload(ann, []byte("1")), w.Upload(ann, []byte("2")), w.Upload(ann, []byte("3")), w.Upload(ann, servertest.Image())
		first, second := w.submit(shared, replaced), w.submit(shared)
		w.change(w.ann, "PATCH "+at(first), withFiles(shared, own))
		w.change(w.ann, "PATCH "+at(first), `{"cover_url": "`+w.Address.URL()+"/v1/uploads/"+cover+`"}`)

		w.purge(first)
		w.awaitStored(shared)
		w.want(http.StatusOK, w.ann, "GET "+second.GetParts()[0].GetFileUrl(), "")
		w.refused(http.StatusBadRequest, "names no upload", w.ann, "POST /v1/archives", withFiles(own))
		w.purge(second)
		w.awaitStored()
		w.Verify()
	})
}

func TestARetriedSubmitLeavesNoClaimThatWouldKeepItsFile(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	name := w.Upload(ann, []byte("1"))
	first := w.change(w.ann, "POST /v1/archives?request_id=once", withFiles(name))
	again := w.change(w.ann, "POST /v1/archives?request_id=once", withFiles(name))
	testenv.Equal(t, "the retry's reply is the first", proto.Equal(first, again), true)
	w.purge(first)
	w.awaitStored()
}

func TestVerifyFindsAMissingAndAnOrphanedFile(t *testing.T) {
	eachPlace(t, func(t *testing.T, w *world) {
		lost := w.Upload(ann, []byte("lost"))
		a := w.submit(lost, w.Upload(ann, []byte("kept")))
		w.want(http.StatusNoContent, w.ann, "PATCH "+w.create(w.ann, 10), "abc", patching(0)...)
		w.Verify()

		id, _ := media.ParseName(lost)
		testenv.OK(t, w.Media.Remove(t.Context(), media.Object{ID: id, Handle: "ended"}))
		orphan := media.Object{ID: media.NewID(), Size: 1}
		var err error
		orphan.Handle, err = w.Media.Begin(t.Context(), orphan.ID, 1)
		testenv.OK(t, err)
		_, err = w.Media.Append(t.Context(), orphan, 0, strings.NewReader("x"))
		testenv.OK(t, errors.Join(err, w.Media.Seal(t.Context(), orphan)))

		outcome := w.TryCLI("verify", "--repair")
		testenv.Equal(t, "the exit status", outcome.Status, 1)
		for _, line := range []string{fmt.Sprintf("archive %d: media: missing: %s", a.GetAid(), lost), "media: extra: " + orphan.ID.String(), "2 findings, 0 repaired"} {
			testenv.Equal(t, line+" is in "+outcome.Stdout, strings.Contains(outcome.Stdout, line), true)
		}
		testenv.Equal(t, "the orphan is left alone", slices.Contains(w.stored(), orphan.ID.String()), true)
		w.refused(http.StatusNotFound, "FILE_MISSING", w.ann, "GET "+a.GetParts()[0].GetFileUrl(), "")
	})
}

func TestAnInstanceWithOtherMediaTakesNoUploads(t *testing.T) {
	t.Parallel()
	store, shared := testenv.SQLite(t), "file://"+filepath.ToSlash(t.TempDir())
	w := start(t, store, func(c *server.Config) { c.Media = shared })
	a := w.submit(w.Upload(ann, []byte("1")))
	unfinished := w.create(w.ann, 5)

	forgetful := start(t, store)
	forgetful.refused(http.StatusServiceUnavailable, "--media", forgetful.ann, "POST /v1/uploads", "", tus, length(1))
	forgetful.refused(http.StatusServiceUnavailable, "--media", forgetful.ann, "PATCH "+unfinished, "abc", patching(0)...)
	forgetful.refused(http.StatusServiceUnavailable, "--media", forgetful.ann, "GET "+a.GetParts()[0].GetFileUrl(), "")
	status := forgetful.TryCLI("status")
	testenv.Equal(t, "status tells of it in "+status.Stdout, status.Status == 1 && strings.Contains(status.Stdout, "the same --media"), true)

	stranger := start(t, testenv.SQLite(t), func(c *server.Config) { c.Media = shared })
	stranger.refused(http.StatusServiceUnavailable, "--media", stranger.ann, "POST /v1/uploads", "", tus, length(1))
}

func TestFilesInOneInstancesDataDirectoryAreSweptThere(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	background := start(t, store, func(c *server.Config) { c.Roles = []server.Role{server.Scheduler} })
	w := start(t, store, func(c *server.Config) { c.Roles = []server.Role{server.Writer} })
	a := w.submit(w.Upload(ann, []byte("1")))
	w.want(http.StatusOK, w.ann, "GET "+a.GetParts()[0].GetFileUrl(), "")
	w.purge(a)
	w.awaitStored()
	for _, reading := range background.Alarms.Read(t.Context()) {
		testenv.Equal(t, string(reading.Name)+" has stopped", strings.HasPrefix(string(reading.Name), "media") && reading.Cause != nil, false)
	}
}

func TestADeadObjectStoreFailsUploadsAndNothingElse(t *testing.T) {
	t.Parallel()
	place := s3test.New(t)
	proxy := testenv.NewProxy(t, place.Host)
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.Media = place.URLThrough(proxy.Addr()) })
	finished, unfinished := w.Upload(ann, []byte("1")), w.create(w.ann, 6)
	w.want(http.StatusNoContent, w.ann, "PATCH "+unfinished, "abc", patching(0)...)

	proxy.Cut()
	w.refused(http.StatusServiceUnavailable, "MEDIA_UNAVAILABLE", w.ann, "POST /v1/uploads", "", tus, length(1))
	w.refused(http.StatusServiceUnavailable, "MEDIA_UNAVAILABLE", w.ann, "PATCH "+unfinished, "def", patching(3)...)
	a := w.approve(w.submit(finished))
	w.refused(http.StatusServiceUnavailable, "MEDIA_UNAVAILABLE", "", "GET "+w.public(a).GetParts()[0].GetMedia()[0].GetUrl(), "")
	w.want(http.StatusOK, "", "GET /readyz", "")
	for _, line := range []string{`gaojian_stopped{what="media"} 1`, `gaojian_api_calls_total{code="Unavailable",method="Upload"} 2`} {
		testenv.Equal(t, line, strings.Contains(w.REST("", "GET /metrics", "").Body, line), true)
	}
	findings := w.Findings(false)
	testenv.Equal(t, "verify says only that the files went unchecked", len(findings) == 1 && findings[0].GetProblem() == apiv1.Problem_PROBLEM_STALLED, true)
	w.purge(a)

	proxy.Mend()
	w.want(http.StatusNoContent, w.ann, "PATCH "+unfinished, "def", patching(3)...)
	w.awaitStored(path.Base(unfinished))
	testenv.Equal(t, "the bucket's objects, with the label", len(place.Keys(t)), 2)
}

func TestAnUploadThatWouldFillTheDiskIsRefused(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.UploadMiB, c.UnattachedMiB = 5<<20, 5<<20 })
	space, known := diskspace.Of(w.Config.DataDir)
	if !known || space.Free > 5<<40 {
		t.Skip("the disk's room is unknown, or more than an upload can take")
	}
	w.refused(http.StatusInsufficientStorage, "MEDIA_FULL", w.ann, "POST /v1/uploads", "", tus, length(int(space.Free)))
	w.submit(w.Upload(ann, []byte("1")))
}

func TestARequestThatOutlivesItsUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	place := s3test.New(t)
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.Media = place.URL() })
	address := w.create(w.ann, 6)
	id, _ := media.ParseName(path.Base(address))
	late, err := w.Uploads.Find(t.Context(), command.Call{}, id, func(upload.Sender) bool { return true })
	testenv.OK(t, err)

	w.want(http.StatusNoContent, w.ann, "PATCH "+address, "abcdef", patching(0)...)
	_, _ = w.Uploads.Append(t.Context(), command.Call{}, late, strings.NewReader("abc"))
	testenv.Equal(t, "the objects of a finished upload, with the label", len(place.Keys(t)), 2)
	w.purge(w.submit(id.String()))
	w.awaitStored()
	_, _ = w.Uploads.Append(t.Context(), command.Call{}, late, strings.NewReader("abc"))
	testenv.Equal(t, "the objects of a deleted one, with the label", len(place.Keys(t)), 1)
}

func TestAnObjectStoreThatHangsFailsUploadsInSeconds(t *testing.T) {
	t.Parallel()
	place := s3test.New(t)
	var hangs atomic.Bool
	pass := httputil.NewSingleHostReverseProxy(place.Client.EndpointURL())
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hangs.Load() {
			<-t.Context().Done()
			return
		}
		pass.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.Media = place.URLThrough(front.Listener.Addr().String()) })
	w.Upload(ann, []byte("1"))
	hangs.Store(true)
	w.refused(http.StatusServiceUnavailable, "MEDIA_UNAVAILABLE", w.ann, "POST /v1/uploads", "", tus, length(1))
	testenv.Equal(t, "what verify finds", w.Findings(false)[0].GetProblem(), apiv1.Problem_PROBLEM_STALLED)
}

func TestReadOnlyStopsTheBytesOfUploads(t *testing.T) {
	eachPlace(t, func(t *testing.T, w *world) {
		upload := w.create(w.ann, 6)
		testenv.OK(t, w.Switches.Set(t.Context(), control.ReadOnly, true, "test"))
		w.refused(http.StatusServiceUnavailable, "READ_ONLY", w.ann, "PATCH "+upload, "abc", patching(0)...)
		testenv.OK(t, w.Switches.Set(t.Context(), control.ReadOnly, false, "test"))
		w.want(http.StatusNoContent, w.ann, "PATCH "+upload, "abcdef", patching(0)...)
	})
}

func TestVerifyFindsAFileThatAnArchiveNamesAndNoUploadHas(t *testing.T) {
	t.Parallel()
	w := start(t, testenv.SQLite(t))
	name := w.Upload(ann, []byte("1"))
	a := w.submit(name)
	// As after a restore of the archive's shard to before its purge.
	id, _ := media.ParseName(name)
	release := command.UploadOrder{ID: id, Command: upload.Release{AID: idgen.AID(a.GetAid())}}
	testenv.OK(t, command.ExecuteOnUploads(t.Context(), w.Store, command.Call{}, 0, release)[0].Err)
	w.awaitStored()
	findings := w.Findings(false)
	testenv.Equal(t, "the findings", len(findings), 1)
	testenv.Equal(t, "its archive is named", findings[0].GetAid() == a.GetAid() && findings[0].GetProblem() == apiv1.Problem_PROBLEM_MISSING, true)
}

func TestAnUploadsLifeOnVitess(t *testing.T) {
	t.Parallel()
	keyspace := ddltest.Vitess(t)
	w := start(t, testenv.MySQL(t), func(c *server.Config) { c.ShardServers, c.Shards = []sqldb.URL{keyspace}, 2 })
	kept, purged := w.Upload(ann, []byte("1")), w.Upload(ann, []byte("2"))
	w.want(http.StatusOK, "", "GET "+w.public(w.approve(w.submit(kept))).GetParts()[0].GetMedia()[0].GetUrl(), "")
	w.purge(w.submit(purged))
	w.awaitStored(kept)
	w.Verify()
}

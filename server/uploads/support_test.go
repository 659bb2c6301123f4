// Package uploads tests the way of a file from its upload to its viewers and its deletion, on whole servers.
package uploads

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const (
	mib = 1 << 20
	ann = idgen.MID(1001)
	bob = idgen.MID(1002)
)

// world is a server, and its users' tokens.
type world struct {
	*servertest.Server
	t                               *testing.T
	ann, bob, staff, admin, working string
}

func start(t *testing.T, store sqldb.URL, changes ...func(*server.Config)) *world {
	t.Helper()
	s := servertest.Start(t, store, changes...)
	return &world{
		Server: s, t: t, ann: s.Token(creator(ann)), bob: s.Token(creator(bob)),
		staff: s.Token(role(auth.Reviewer)), admin: s.Token(role(auth.Admin)), working: s.Token(role(auth.Worker)),
	}
}

func creator(mid idgen.MID) auth.Principal { return auth.Principal{Role: auth.Creator, MID: mid} }
func role(r auth.Role) auth.Principal      { return auth.Principal{Role: r, Subject: "test"} }

// call makes a REST call that must succeed, and reads its reply into a message.
func (w *world) call(token, request, body string, into proto.Message) {
	w.t.Helper()
	testenv.OK(w.t, protojson.Unmarshal([]byte(w.want(http.StatusOK, token, request, body).Body), into))
}

func (w *world) want(status int, token, request, body string, headers ...string) servertest.Reply {
	w.t.Helper()
	reply := w.REST(token, request, body, headers...)
	if reply.Status != status {
		w.t.Fatalf("%s: status %d, want %d: %.300s", request, reply.Status, status, reply.Body)
	}
	return reply
}

// refused makes a request that must fail with a status and a text.
func (w *world) refused(status int, text, token, request, body string, headers ...string) {
	w.t.Helper()
	if reply := w.want(status, token, request, body, headers...); !strings.Contains(reply.Body, text) {
		w.t.Fatalf("%s: the refusal lacks %q: %s", request, text, reply.Body)
	}
}

func (w *world) eventually(status int, token, request string) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		if reply := w.REST(token, request, ""); reply.Status != status {
			return fmt.Errorf("%s: status %d, want %d", request, reply.Status, status)
		}
		return nil
	})
}

func (w *world) change(token, request, body string) *apiv1.Archive {
	w.t.Helper()
	var change apiv1.ArchiveChange
	w.call(token, request, body, &change)
	return change.GetArchive()
}

func withFiles(names ...string) string {
	return `{"title": "A video", "parts": [{"filename": "` + strings.Join(names, `"}, {"filename": "`) + `"}]}`
}

func (w *world) submit(names ...string) *apiv1.Archive {
	w.t.Helper()
	return w.change(w.ann, "POST /v1/archives", withFiles(names...))
}

func at(a *apiv1.Archive) string { return "/v1/archives/" + a.GetBvid() }

func (w *world) get(a *apiv1.Archive) *apiv1.Archive {
	w.t.Helper()
	now := new(apiv1.Archive)
	w.call(w.ann, "GET "+at(a), "", now)
	return now
}

func (w *world) approve(a *apiv1.Archive) *apiv1.Archive {
	w.t.Helper()
	return w.change(w.staff, "POST "+at(a)+":review", fmt.Sprintf(`{"revision": %d, "verdict": "VERDICT_APPROVE"}`, a.GetRevision()))
}

// public waits until viewers get an archive at its present version.
func (w *world) public(a *apiv1.Archive) *apiv1.PublicArchive {
	w.t.Helper()
	version := w.get(a).GetVersion()
	var view *apiv1.PublicArchive
	testenv.Eventually(w.t, func() (err error) {
		if view, err = w.Viewers.GetPublicArchive(w.t.Context(), &apiv1.GetPublicArchiveRequest{Id: a.GetBvid()}); err == nil && view.GetVersion() != version {
			err = fmt.Errorf("viewers have version %d, not %d", view.GetVersion(), version)
		}
		return err
	})
	return view
}

func (w *world) purge(a *apiv1.Archive) {
	w.t.Helper()
	w.change(w.ann, "DELETE "+at(a), "")
	w.change(w.ann, "POST "+at(a)+":purge", "{}")
}

// stored returns the names of the files in the media store.
func (w *world) stored() (names []string) {
	w.t.Helper()
	files, err := w.Media.List(w.t.Context(), 0, 10_000)
	testenv.OK(w.t, err)
	for _, file := range files {
		names = append(names, file.ID.String())
	}
	return names
}

func (w *world) awaitStored(want ...string) {
	w.t.Helper()
	slices.Sort(want)
	testenv.Eventually(w.t, func() error {
		if got := w.stored(); !slices.Equal(got, want) {
			return fmt.Errorf("the media store has %v, want %v", got, want)
		}
		return nil
	})
}

const tus = "Tus-Resumable: 1.0.0"

func length(size int) string { return fmt.Sprint("Upload-Length: ", size) }

// create begins an upload by hand, and returns its path.
func (w *world) create(token string, size int) string {
	w.t.Helper()
	return "/v1/uploads/" + path.Base(w.want(http.StatusCreated, token, "POST /v1/uploads", "", tus, length(size)).Header.Get("Location"))
}

func patching(offset int) []string {
	return []string{tus, "Content-Type: application/offset+octet-stream", fmt.Sprint("Upload-Offset: ", offset)}
}

package uploads

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func withFlows(t *testing.T, text string) func(*server.Config) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "flows.yaml")
	testenv.OK(t, os.WriteFile(file, []byte(text), 0o600))
	return func(c *server.Config) { c.Flows = file }
}

const transcodeFirst = "flows: [{name: f, steps: [{name: transcode, per: part}, {name: review, after: [transcode]}]}]"

func (w *world) events(topic topicv1.Topic) []*apiv1.CloudEvent {
	w.t.Helper()
	page, err := apiv1.NewEventServiceClient(w.Conn).ListEvents(w.As(auth.Admin), &apiv1.ListEventsRequest{Topic: string(topic), Encoding: apiv1.Encoding_ENCODING_PROTOBUF})
	testenv.OK(w.t, err)
	return page.GetEvents()
}

func (w *world) claim(step string) []*apiv1.Task {
	w.t.Helper()
	var claimed apiv1.ClaimTasksResponse
	w.call(w.working, "POST /v1/tasks:claim", `{"max_tasks": 32, "step": "`+step+`"}`, &claimed)
	return claimed.GetTasks()
}

func (w *world) awaitTab(tab apiv1.Tab, want int32) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		list, err := w.Lists.ListArchives(w.Creator(ann), &apiv1.ListArchivesRequest{Mid: int64(ann), Tab: tab})
		if err == nil && (list.GetTotalSize() != want || len(list.GetArchives()) != int(want)) {
			err = fmt.Errorf("%v has %d archives of %d, want %d", tab, len(list.GetArchives()), list.GetTotalSize(), want)
		}
		return err
	})
}

func TestADraftEntersNothingUntilItIsSubmitted(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		w := start(t, store, withFlows(t, transcodeFirst), func(c *server.Config) {
			if store.Engine() != sqldb.SQLite {
				c.Search, c.SearchShards = elastictest.URL(t).String(), 1
			}
		})
		if w.Config.Search != "" {
			elastictest.Open(t, w.Store.Control().ID()) // It removes the index when the test ends.
			defer w.Stop()
		}
		a := w.change(w.ann, "POST /v1/archives", `{"draft": true}`)
		testenv.Equal(t, "the state", a.GetState(), apiv1.State_STATE_DRAFT)
		w.refused(http.StatusBadRequest, "title must not be empty; parts must have at least one part", w.ann, "POST "+at(a)+":submit", "{}")
		w.change(w.ann, "PATCH "+at(a), withFiles("first.mp4"))
		w.change(w.ann, "PATCH "+at(a), `{"title": "", "parts": []}`)
		a = w.change(w.ann, "PATCH "+at(a), withFiles(w.Upload(ann, servertest.Video(100, 1))))
		w.refused(http.StatusBadRequest, "is a draft", w.staff, "POST "+at(a)+":review", fmt.Sprintf(`{"revision": %d, "verdict": "VERDICT_APPROVE"}`, a.GetRevision()))
		w.want(http.StatusNotFound, w.bob, "POST "+at(a)+":submit", "{}")
		w.purge(w.change(w.ann, "POST /v1/archives", `{"draft": true, "title": "Dropped"}`))
		w.change(w.ann, "DELETE "+at(a), "")
		testenv.Equal(t, "the state out of the trash", w.change(w.ann, "POST "+at(a)+":restore", "{}").GetState(), apiv1.State_STATE_DRAFT)

		w.awaitTab(apiv1.Tab_TAB_DRAFT, 1)
		w.awaitTab(apiv1.Tab_TAB_ALL, 0)
		testenv.Equal(t, "the tasks", len(w.claim("transcode")), 0)
		testenv.Equal(t, "the events", len(w.events(topicv1.ProductionTopic))+len(w.events(topicv1.PublicTopic)), 0)
		w.Verify()

		submitted := w.change(w.ann, "POST "+at(a)+":submit?request_id=once", "{}")
		w.change(w.ann, "POST "+at(a)+":submit?request_id=once", "{}")
		w.refused(http.StatusBadRequest, "NOT_A_DRAFT", w.ann, "POST "+at(a)+":submit", "{}")
		testenv.Equal(t, "the state", submitted.GetState(), apiv1.State_STATE_PROCESSING)
		testenv.Equal(t, "the revision", submitted.GetRevision(), a.GetRevision())
		testenv.Equal(t, "the first event", topicv1.Type(w.events(topicv1.ProductionTopic)[0].GetType()), topicv1.TypeSubmitted)
		testenv.Equal(t, "the task's revision", w.claim("transcode")[0].GetRevision(), a.GetRevision())
		w.refused(http.StatusBadRequest, "title must not be empty", w.ann, "PATCH "+at(a), `{"title": " "}`)
		w.awaitTab(apiv1.Tab_TAB_DRAFT, 0)
		w.awaitTab(apiv1.Tab_TAB_ALL, 1)
		w.Verify()
	})
}

func TestAnExportedDraftIsImportedAsADraft(t *testing.T) {
	t.Parallel()
	from, to := start(t, testenv.SQLite(t)), start(t, testenv.SQLite(t))
	empty, trashed := from.change(from.ann, "POST /v1/archives", `{"draft": true}`), from.change(from.ann, "POST /v1/archives", `{"draft": true, "title": "t"}`)
	from.change(from.ann, "DELETE "+at(trashed), "")
	from.awaitTab(apiv1.Tab_TAB_TRASH, 1)
	from.awaitTab(apiv1.Tab_TAB_DRAFT, 1)
	for _, format := range []string{"csv", "jsonl"} {
		for _, tab := range []string{"TAB_DRAFT", "TAB_TRASH"} {
			file := filepath.Join(t.TempDir(), "export."+format)
			testenv.OK(t, os.WriteFile(file, []byte(from.want(http.StatusOK, from.ann, "GET /v1/creators/1001/archives."+format+"?tab="+tab, "").Body), 0o600))
			to.CLI("import", file)
		}
	}
	testenv.Equal(t, "the empty one", to.get(empty).GetState(), apiv1.State_STATE_DRAFT)
	testenv.Equal(t, "the trashed one", to.change(to.ann, "POST "+at(trashed)+":restore", "{}").GetState(), apiv1.State_STATE_DRAFT)
	testenv.Equal(t, "the events", len(to.events(topicv1.ProductionTopic)), 0)

	file := filepath.Join(t.TempDir(), "rows.csv")
	testenv.OK(t, os.WriteFile(file, []byte("aid,mid,title,state\n1,1001,Public,open\n"), 0o600))
	to.CLI("import", file)
	testenv.OK(t, os.WriteFile(file, []byte("aid,mid,title,state\n1,1001,Public,draft\n2,1001,New,草稿\n"), 0o600))
	outcome := to.TryCLI("import", file)
	testenv.Equal(t, "only the submitted one is refused in "+outcome.Stdout, strings.Contains(outcome.Stdout, "1 created, 0 updated, 0 unchanged, 0 kept as changed here, 1 refused"), true)
	to.Verify()
}

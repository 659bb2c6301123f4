package format_test

import (
	"context"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// released is a store that the program of commit d621f96 wrote, and what that program told its callers.
//
// testdata/released/make.sh made one for each engine. It published four archives, which the group "search" and a
// reader of the feed took. Then it moved shard 1, published four more, and submitted and edited one with request ids.
type released struct {
	dir      string
	store    sqldb.URL
	archives []*apiv1.Archive

	cursor            string // of the public topic, where the group stopped too
	submitted, edited *apiv1.ArchiveChange
}

// loadReleased returns the fixture of an engine. On MySQL it lives at place, and on SQLite in its data directory.
func loadReleased(t *testing.T, place sqldb.URL) released {
	t.Helper()
	r := released{store: place, submitted: new(apiv1.ArchiveChange), edited: new(apiv1.ArchiveChange)}
	r.dir, r.archives = unpack(t, fmt.Sprintf("testdata/released/%s.zip", place.Engine()))
	if place.Engine() == sqldb.SQLite {
		r.store = sqldb.FileURL(filepath.Join(r.dir, "gaojian.db"))
	} else {
		r.loadDump(t, "fixture.sql", place)
		for _, suffix := range []string{"public", "shard_0", "shard_1", "moved"} {
			r.loadDump(t, "fixture_"+suffix+".sql", place.Sibling(suffix))
		}
	}
	var replies struct {
		Cursor            string
		Submitted, Edited json.RawMessage
	}
	testenv.OK(t, json.Unmarshal(r.read(t, "replies.json"), &replies))
	testenv.OK(t, protojson.Unmarshal(replies.Submitted, r.submitted))
	testenv.OK(t, protojson.Unmarshal(replies.Edited, r.edited))
	r.cursor = replies.Cursor
	return r
}

func (r released) read(t *testing.T, file string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(r.dir, file))
	testenv.OK(t, err)
	return content
}

func (r released) loadDump(t *testing.T, file string, into sqldb.URL) {
	t.Helper()
	made, err := sqldb.Open(t.Context(), into, sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.OK(t, made.Close())

	config, err := into.MySQLConfig()
	testenv.OK(t, err)
	config.MultiStatements = true
	db, err := sql.Open("mysql", config.FormatDSN())
	testenv.OK(t, err)
	defer db.Close()
	// The shard map names databases, and the dump spells it in hex.
	spell := func(prefix string) string { return strings.ToUpper(hex.EncodeToString([]byte(prefix + "_"))) }
	_, err = db.ExecContext(t.Context(), strings.ReplaceAll(string(r.read(t, file)), spell("fixture"), spell(r.store.Name())))
	testenv.OK(t, err)
}

// run runs a command that works on the stopped store.
func (r released) run(t *testing.T, args ...string) servertest.Outcome {
	t.Helper()
	return servertest.Exec(t, append(args, "--data", r.dir, "--store", servertest.StoreFlag(r.store))...)
}

// start upgrades the store as its operator would, and serves it. SQLite needs only the start.
func (r released) start(t *testing.T) *servertest.Server {
	t.Helper()
	if r.store.Engine() == sqldb.MySQL {
		testenv.Equal(t, "the upgrade", r.run(t, "schema", "apply").Stderr, "")
	}
	return servertest.Start(t, r.store, func(c *server.Config) { c.DataDir, c.TopicRetention = r.dir, forever })
}

// renewReceipts dates the shards' receipts from now, since the fixture's have expired long ago.
func renewReceipts(t *testing.T, shards ...sqldb.URL) {
	t.Helper()
	for _, shard := range shards {
		pt.Exec(t, shard, fmt.Sprint("UPDATE receipts SET time = ", time.Now().UnixMicro()))
	}
}

// retriesChangeNothing repeats the fixture's last two requests, which must get their first replies.
func (r released) retriesChangeNothing(t *testing.T, s *servertest.Server) (submitted, edited *apiv1.ArchiveChange) {
	t.Helper()
	submit := &apiv1.SubmitArchiveRequest{RequestId: "submit-retried", Title: "retried", Parts: []*apiv1.PartInput{{Filename: "a.mp4"}}}
	submitted, err := s.Archives.SubmitArchive(s.Creator(creator), submit)
	testenv.OK(t, err)
	hasFieldsOf(t, submitted.GetArchive(), r.submitted.GetArchive())

	edited, err = s.Archives.EditArchive(s.Creator(creator), &apiv1.EditArchiveRequest{
		Id: r.edited.GetArchive().GetBvid(), RequestId: "edit",
		Changes: &apiv1.ArchiveChanges{Title: "edited"}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"title"}},
	})
	testenv.OK(t, err)
	hasFieldsOf(t, edited.GetArchive(), r.edited.GetArchive())

	submit.Title = "another"
	_, err = s.Archives.SubmitArchive(s.Creator(creator), submit)
	testenv.Equal(t, "the id with another body", client.Reason(err), "REQUEST_ID_REUSED")
	return submitted, edited
}

func (r released) listsWithOldToken(t *testing.T, s *servertest.Server) {
	t.Helper()
	var page *apiv1.ListArchivesResponse
	testenv.Eventually(t, func() (err error) { // A list that is being built refuses to answer.
		page, err = s.Lists.ListArchives(s.Creator(creator), &apiv1.ListArchivesRequest{Mid: creator, ConsistencyToken: []string{r.edited.GetConsistencyToken()}})
		return err
	})
	testenv.Equal(t, "the archives listed", len(page.GetArchives()), len(r.archives))
	hasFieldsOf(t, page.GetArchives()[0], r.edited.GetArchive())
}

func (r released) eventsAfterOldCursor(s *servertest.Server) (*apiv1.ListEventsResponse, error) {
	return apiv1.NewEventServiceClient(s.Conn).ListEvents(s.As(auth.Admin), &apiv1.ListEventsRequest{Topic: string(topicv1.PublicTopic), Cursor: r.cursor})
}

// groupGets runs the group "search" until it has been handed so many events, and returns their ids.
func groupGets(t *testing.T, s *servertest.Server, count int) (ids []string) {
	t.Helper()
	config := subscriber.Config{Token: s.Token(auth.Principal{Role: auth.Subscriber, Subject: "search"}), Group: "search", Logger: testenv.Logger(t)}
	testenv.Eventually(t, func() error {
		topics, err := apiv1.NewTopicServiceClient(s.Conn).ListTopics(s.As(auth.Admin), new(apiv1.ListTopicsRequest))
		config.URL = topics.GetBroker()
		if config.URL == "" {
			return fmt.Errorf("the broker is not up: %w", err)
		}
		return nil
	})
	group, err := subscriber.New(config)
	testenv.OK(t, err)
	defer group.Close()

	ctx, enough := context.WithTimeout(t.Context(), time.Minute)
	defer enough()
	var mu sync.Mutex
	err = group.Run(ctx, topicv1.PublicTopic, subscriber.Dispatch(func(_ context.Context, e topicv1.Event) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, e.ID)
		if len(ids) == count {
			enough()
		}
		return true, nil
	}))
	if ctx.Err() == nil {
		testenv.OK(t, err)
	}
	return ids
}

func TestCallersOfAReleasedStoreGoOnAfterItsUpgrade(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, place sqldb.URL) {
		r := loadReleased(t, place)
		renewReceipts(t, r.store.Sibling("shard_0"), r.store.Sibling("moved"))
		s := r.start(t)

		submitted, edited := r.retriesChangeNothing(t, s)
		testenv.Equal(t, "the submit's token", submitted.GetConsistencyToken(), r.submitted.GetConsistencyToken())
		testenv.Equal(t, "the edit's token", edited.GetConsistencyToken(), r.edited.GetConsistencyToken())
		r.listsWithOldToken(t, s)
		holds(t, s, r.archives)

		// The last four archives opened after the cursor, and holds has closed all eight.
		page, err := r.eventsAfterOldCursor(s)
		testenv.OK(t, err)
		var ids []string
		types := map[string]int{}
		for _, event := range page.GetEvents() {
			ids = append(ids, event.GetId())
			types[event.GetType()]++
		}
		testenv.Equal(t, "the events after the cursor", fmt.Sprint(types), "map[archive.closed:8 archive.opened:4]")

		// An archive's events come in order, so a repeat would take the place of a closing.
		got := groupGets(t, s, len(ids))
		testenv.Equal(t, "the group's events", fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(ids))))
	})
}

func TestAReleasedBackupIsRestoredWithItsReceipts(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, place sqldb.URL) {
		r := loadReleased(t, place)
		file := filepath.Join(r.dir, backupFile)
		r.dir, r.store = t.TempDir(), place.Sibling("restored")
		testenv.Equal(t, "the restore", r.run(t, "restore", file).Stderr, "")
		renewReceipts(t, r.store.Sibling("shard_0"), r.store.Sibling("shard_1"))
		s := servertest.Start(t, r.store)

		r.retriesChangeNothing(t, s)
		r.listsWithOldToken(t, s)
		_, err := r.eventsAfterOldCursor(s)
		testenv.Equal(t, "the refusal of a cursor from before the restore", client.Reason(err), "NEW_ERA")
		holds(t, s, r.archives)
	})
}

func countTexts(t *testing.T, shard sqldb.URL) (texts int) {
	t.Helper()
	db, err := sqldb.Open(t.Context(), shard, sqldb.Options{})
	testenv.OK(t, err)
	defer db.Close()
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(&texts), "SELECT COUNT(*) FROM texts")))
	return texts
}

// An upgrade leaves spare copies as they are, so this one has only the first schema step.
func TestAReleasedSpareCopyTakesPurgesAndTheShardBack(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, place sqldb.URL) {
		r := loadReleased(t, place)
		s := r.start(t)
		spare := r.store.Sibling("shard_1")

		// The list is newest first, so the shard's last archive there is from before the move.
		var purged *apiv1.Archive
		for _, a := range r.archives {
			if idgen.ShardOf(a.GetAid(), 2) == 1 {
				purged = a
			}
		}
		before := countTexts(t, spare)
		s.CLI("archive", "delete", purged.GetBvid())
		s.CLI("archive", "purge", purged.GetBvid())
		testenv.Eventually(t, func() error {
			if left := countTexts(t, spare); left != before-1 {
				return fmt.Errorf("the spare copy has %d of its %d texts", left, before)
			}
			return nil
		})

		s.CLI("shard", "rollback", "1")
		home, err := s.Store.Control().Placement(t.Context(), 1)
		testenv.OK(t, err)
		testenv.Equal(t, "the shard's place", home.URL.String(), spare.String())
		holds(t, s, slices.DeleteFunc(r.archives, func(a *apiv1.Archive) bool { return a == purged }))
	})
}

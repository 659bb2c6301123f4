package acceptance_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
	"github.com/gaojian/gaojian/web"
)

func oneShard(c *server.Config) { c.Shards = 1 }

// restart stops a server and starts another on its data directory, after between has run.
func restart(t *testing.T, s *servertest.Server, between func()) *servertest.Server {
	t.Helper()
	s.Stop()
	between()
	return servertest.Start(t, sqldb.URL{}, func(c *server.Config) { *c = s.Config })
}

// takedowns is a store with a backup in which every archive is open or scheduled, and changes since.
type takedowns struct {
	backup string
	ids    map[string]string // by what was done since the backup
}

func takeDown(t *testing.T, s *servertest.Server) takedowns {
	ok, creator, admin := must(t), s.Creator(7), s.As(auth.Admin)
	d := takedowns{backup: filepath.Join(t.TempDir(), "backup"), ids: map[string]string{}}
	for _, name := range []string{"kept", "edited", "locked", "private", "deleted", "purged", "postponed"} {
		submission := draft(name)
		if name == "postponed" {
			submission.PublishAt = timestamppb.New(time.Now().Add(time.Hour))
		}
		a := ok(s.Archives.SubmitArchive(creator, submission)).GetArchive()
		ok(s.Archives.ReviewArchive(admin, approval(a)))
		d.ids[name] = a.GetBvid()
	}
	s.CLI("backup", d.backup)

	change := func(name string, changes *apiv1.ArchiveChanges) {
		ok(s.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: d.ids[name], Changes: changes}))
	}
	change("edited", &apiv1.ArchiveChanges{Title: "lost"})
	change("private", &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE})
	change("postponed", &apiv1.ArchiveChanges{PublishAt: timestamppb.New(time.Now().AddDate(1, 0, 0))})
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: d.ids["locked"], Reason: "a court order"}))
	ok(s.Archives.DeleteArchive(admin, &apiv1.DeleteArchiveRequest{Id: d.ids["deleted"]}))
	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: d.ids["purged"]}))
	ok(s.Archives.PurgeArchive(creator, &apiv1.PurgeArchiveRequest{Id: d.ids["purged"]}))
	d.ids["submitted"] = ok(s.Archives.SubmitArchive(creator, draft("submitted"))).GetArchive().GetBvid()
	pt.Settle(t, s.Store, s.List, s.Public)
	awaitTopics(t, s)
	return d
}

// awaitTopics returns once every follower has caught up.
func awaitTopics(t *testing.T, s *servertest.Server) {
	t.Helper()
	testenv.Eventually(t, func() error {
		for _, lag := range s.Lags.Measure(t.Context()) {
			if !lag.Known || lag.Entries > 0 || lag.Problem != nil {
				return fmt.Errorf("%+v", lag)
			}
		}
		return nil
	})
}

// stayClosed checks that viewers and subscribers get only the two archives that were still open.
func (d takedowns) stayClosed(t *testing.T, s *servertest.Server) {
	t.Helper()
	snapshot := snapshotTitles(t, s)
	awaitTopics(t, s)
	s.Verify()
	for name, id := range d.ids {
		title := ""
		if name == "kept" || name == "edited" {
			title = name
		}
		aid, err := idgen.Parse(id)
		testenv.OK(t, err)
		testenv.Equal(t, name+" in the first snapshot", snapshot[aid], title)
		testenv.Eventually(t, func() error { return shows(t.Context(), s.Client, id, title) })
	}
}

func (d takedowns) get(t *testing.T, s *servertest.Server, name string) *apiv1.Archive {
	t.Helper()
	a, err := s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: d.ids[name]})
	testenv.OK(t, err)
	return a
}

// standAsBefore checks that each archive is closed in the way that it was.
func (d takedowns) standAsBefore(t *testing.T, s *servertest.Server) {
	t.Helper()
	testenv.Equal(t, "the lock", d.get(t, s, "locked").GetLockReason(), "a court order")
	private := d.get(t, s, "private")
	testenv.Equal(t, "the private one", fmt.Sprint(private.GetState(), private.GetVisibility()), "STATE_OPEN VISIBILITY_PRIVATE")
	testenv.Equal(t, "the postponed one", time.Until(d.get(t, s, "postponed").GetPublishAt().AsTime()) > 24*time.Hour, true)
	_, err := s.Archives.RestoreArchive(s.Creator(7), &apiv1.RestoreArchiveRequest{Id: d.ids["deleted"]})
	testenv.Equal(t, "the creator's restore", client.Reason(err), "DELETED_BY_STAFF")
	_, err = s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: d.ids["purged"]})
	testenv.Equal(t, "the purged one", client.Reason(err), "ARCHIVE_NOT_FOUND")
}

func (d takedowns) areListedIn(t *testing.T, report string) {
	t.Helper()
	for name, id := range d.ids {
		testenv.Equal(t, name+" is listed in\n"+report, strings.Contains(report, id), name != "kept")
	}
}

func TestARestoredShardKeepsClosedWhatWasClosed(t *testing.T) {
	t.Parallel()
	t.Run("sqlite, stopped and read-only", func(t *testing.T) {
		t.Parallel()
		s := servertest.Start(t, sqldb.URL{}, oneShard)
		d := takeDown(t, s)
		s.CLI("switch", "read-only", "on")
		s = restart(t, s, func() {
			testenv.OK(t, sqldb.Drop(t.Context(), s.Store.Control().URL().Sibling("shard_0")))
			d.areListedIn(t, s.CLI("restore", d.backup, "--shard", "0"))
		})
		d.stayClosed(t, s)
		s.CLI("switch", "read-only", "off")
		d.standAsBefore(t, s)
		d.areListedIn(t, s.CLI("losses"))

		// What staff decide afterwards stands.
		must(t)(s.Archives.UnlockArchive(s.As(auth.Admin), &apiv1.UnlockArchiveRequest{Id: d.ids["locked"]}))
		s = restart(t, s, func() {})
		s.Verify()
		testenv.OK(t, shows(t.Context(), s.Client, d.ids["locked"], "locked"))
	})
	t.Run("mysql and opensearch, serving", func(t *testing.T) {
		t.Parallel()
		store := testenv.MySQL(t)
		s := servertest.Start(t, store, oneShard, func(c *server.Config) { c.Search = elastictest.URL(t).String() })
		elastictest.Open(t, s.Store.Control().ID())
		t.Cleanup(s.Stop)
		d := takeDown(t, s)
		testenv.OK(t, sqldb.Drop(t.Context(), store.Sibling("shard_0")))
		d.areListedIn(t, s.CLI("restore", d.backup, "--shard", "0"))
		d.stayClosed(t, s)
		d.standAsBefore(t, s)
	})
	t.Run("with only the C side left", func(t *testing.T) {
		t.Parallel()
		store := testenv.SQLite(t)
		s := servertest.Start(t, store, oneShard)
		d := takeDown(t, s)
		s.Stop()
		testenv.OK(t, sqldb.Drop(t.Context(), store.Sibling("shard_0")))
		s.CLI("restore", d.backup, "--shard", "0", "--store", servertest.StoreFlag(store))
		s = servertest.Start(t, store)
		d.stayClosed(t, s)
		testenv.Equal(t, "the purged one", d.get(t, s, "purged").GetState(), apiv1.State_STATE_LOCKED)
	})
	t.Run("with only the broker left", func(t *testing.T) {
		t.Parallel()
		store := testenv.SQLite(t)
		s := servertest.Start(t, store, oneShard)
		d := takeDown(t, s)
		s = restart(t, s, func() {
			for _, lost := range []sqldb.URL{store.Sibling("shard_0"), store.Sibling("public"), sqldb.FileURL(filepath.Join(s.Config.DataDir, "list.db"))} {
				testenv.OK(t, sqldb.Drop(t.Context(), lost))
			}
			s.CLI("restore", d.backup, "--shard", "0", "--store", servertest.StoreFlag(store))
		})
		d.stayClosed(t, s)
		d.standAsBefore(t, s)
		d.areListedIn(t, s.CLI("losses"))
	})
	t.Run("the whole store, in its data directory", func(t *testing.T) {
		t.Parallel()
		s := servertest.Start(t, testenv.SQLite(t), oneShard)
		d := takeDown(t, s)
		s.Config.Store = testenv.SQLite(t)
		s = restart(t, s, func() { d.areListedIn(t, s.CLI("restore", d.backup, "--store", servertest.StoreFlag(s.Config.Store))) })
		d.stayClosed(t, s)
		d.standAsBefore(t, s)
	})
}

func TestARestoreKeepsSwitchesAndFlowsEndsSessionsAndHoldsPurges(t *testing.T) {
	t.Parallel()
	for _, part := range []string{"everything", "the control database"} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			flows, backup := flowFile(t, "probe"), filepath.Join(t.TempDir(), "backup")
			s := servertest.Start(t, testenv.SQLite(t), oneShard, func(c *server.Config) {
				c.Flows, c.TrashLife, c.Roles = flows, time.Microsecond, []server.Role{server.API}
			})
			trashed := must(t)(s.Archives.SubmitArchive(s.Creator(7), draft("rescued"))).GetArchive().GetBvid()
			must(t)(s.Archives.DeleteArchive(s.Creator(7), &apiv1.DeleteArchiveRequest{Id: trashed}))
			signIn := func() string {
				link, err := web.SignInLink(s.Keyring, s.PublicURL, auth.Principal{Role: auth.Admin}, time.Hour)
				testenv.OK(t, err)
				return "GET " + strings.TrimPrefix(link, s.PublicURL.String())
			}
			older := signIn()
			testenv.Equal(t, "a sign-in link", s.REST("", older, "").Status, http.StatusOK)
			s.CLI("switch", "read-only", "on")
			s.CLI("backup", backup)

			s.Config.Store, s.Config.Flows, s.Config.Roles = testenv.SQLite(t), "", []server.Role{server.API, server.Scheduler}
			args := []string{"restore", backup, "--store", servertest.StoreFlag(s.Config.Store)}
			if part != "everything" {
				args = append(args, "--control")
			}
			s = restart(t, s, func() { s.CLI(args...) })

			testenv.Equal(t, "the older link works", s.REST("", older, "").Status == http.StatusOK, false)
			testenv.Equal(t, "a new link", s.REST("", signIn(), "").Status, http.StatusOK)
			text, err := os.ReadFile(flows)
			testenv.OK(t, err)
			testenv.Equal(t, "the flows", s.CLI("flows", "show"), string(text))
			_, err = s.Archives.SubmitArchive(s.Creator(7), draft("refused"))
			testenv.Equal(t, "a submit", client.Reason(err), "READ_ONLY")

			// A schedule that opens shows that the timers have passed the trash.
			s.CLI("switch", "read-only", "off")
			s.CLI("flows", "clear")
			later := draft("scheduled")
			later.PublishAt = timestamppb.New(time.Now().Add(500 * time.Millisecond))
			scheduled := must(t)(s.Archives.SubmitArchive(s.Creator(7), later)).GetArchive()
			must(t)(s.Archives.ReviewArchive(s.As(auth.Admin), approval(scheduled)))
			testenv.Eventually(t, func() error { return shows(t.Context(), s.Client, scheduled.GetBvid(), "scheduled") })
			inTrash := func() error {
				_, err := s.Archives.GetArchive(s.Creator(7), &apiv1.GetArchiveRequest{Id: trashed})
				return err
			}
			testenv.OK(t, inTrash())
			testenv.Equal(t, "status tells of the hold", strings.Contains(s.CLI("status"), "purges-off"), true)
			s.CLI("switch", "purges", "on")
			testenv.Eventually(t, func() error {
				if client.Reason(inTrash()) != "ARCHIVE_NOT_FOUND" {
					return fmt.Errorf("%s is not purged", trashed)
				}
				return nil
			})
		})
	}
}

// The shard goes back to an earlier state while no instance runs, as when a replica that was behind is promoted.
func TestNoTimerFiresOnAHistoryThatWasLost(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	s := servertest.Start(t, store, oneShard, func(c *server.Config) { c.TrashLife, c.Roles = time.Microsecond, []server.Role{server.API} })
	ok, creator, admin := must(t), s.Creator(7), s.As(auth.Admin)
	soon := draft("scheduled")
	soon.PublishAt = timestamppb.New(time.Now().Add(time.Second))
	scheduled, trashed := ok(s.Archives.SubmitArchive(creator, soon)).GetArchive(), ok(s.Archives.SubmitArchive(creator, draft("trashed"))).GetArchive()
	ok(s.Archives.ReviewArchive(admin, approval(scheduled)))
	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: trashed.GetBvid()}))

	var behind []byte
	file := store.Sibling("shard_0").File()
	s = restart(t, s, func() {
		var err error
		behind, err = os.ReadFile(file)
		testenv.OK(t, err)
	})
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: scheduled.GetBvid()}))
	ok(s.Archives.RestoreArchive(creator, &apiv1.RestoreArchiveRequest{Id: trashed.GetBvid()}))
	pt.Settle(t, s.Store, s.List)
	s.Config.Roles = []server.Role{server.API, server.Scheduler}
	s = restart(t, s, func() {
		testenv.OK(t, os.WriteFile(file, behind, 0o600))
		time.Sleep(time.Until(soon.GetPublishAt().AsTime()))
	})

	testenv.Eventually(t, func() error {
		a, err := s.Archives.GetArchive(admin, &apiv1.GetArchiveRequest{Id: scheduled.GetBvid()})
		if a.GetLiveRevision() == 0 {
			return fmt.Errorf("the timer has not fired: %v %w", a, err)
		}
		testenv.Equal(t, "the scheduled archive", a.GetState(), apiv1.State_STATE_LOCKED)
		return nil
	})
	_, err := s.Archives.GetArchive(admin, &apiv1.GetArchiveRequest{Id: trashed.GetBvid()})
	testenv.OK(t, err)
}

package acceptance_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func backUp(t *testing.T, s *servertest.Server) string {
	backup := filepath.Join(t.TempDir(), "backup")
	s.CLI("backup", backup)
	return backup
}

// loseShard restores the only shard once every follower has caught up, and returns a server that has salvaged it.
func loseShard(t *testing.T, s *servertest.Server, backup string) *servertest.Server {
	t.Helper()
	awaitTopics(t, s)
	s = restart(t, s, func() {
		testenv.OK(t, sqldb.Drop(t.Context(), s.Store.Control().URL().Sibling("shard_0")))
		s.CLI("restore", backup, "--shard", "0")
	})
	awaitTopics(t, s)
	return s
}

func getAsAdmin(t *testing.T, s *servertest.Server, id string) *apiv1.Archive {
	t.Helper()
	a, err := s.Archives.GetArchive(s.As(auth.Admin), &apiv1.GetArchiveRequest{Id: id})
	testenv.OK(t, err)
	return a
}

func TestASalvageRepeatsWhatTheLastStateDoesNotShow(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, sqldb.URL{}, oneShard)
	ok, creator, admin := must(t), s.Creator(7), s.As(auth.Admin)
	open := func() string {
		return ok(s.Archives.ReviewArchive(admin, approval(ok(s.Archives.SubmitArchive(creator, draft("a"))).GetArchive()))).GetArchive().GetBvid()
	}
	lockedFirst, deletedFirst, unlocked, inReview := open(), open(), open(), ok(s.Archives.SubmitArchive(creator, draft("a"))).GetArchive()
	backup := backUp(t, s)

	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: lockedFirst}))
	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: lockedFirst}))
	ok(s.Archives.DeleteArchive(creator, &apiv1.DeleteArchiveRequest{Id: deletedFirst}))
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: deletedFirst}))
	// The lock is this one's last event on the public topic.
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: unlocked}))
	ok(s.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: unlocked, Changes: &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}}))
	ok(s.Archives.UnlockArchive(admin, &apiv1.UnlockArchiveRequest{Id: unlocked}))
	nextYear := timestamppb.New(time.Now().AddDate(1, 0, 0))
	ok(s.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: inReview.GetBvid(), Changes: &apiv1.ArchiveChanges{PublishAt: nextYear}}))

	s = loseShard(t, s, backup)
	admin = s.As(auth.Admin)
	for _, id := range []string{lockedFirst, deletedFirst} {
		restored := ok(s.Archives.RestoreArchive(admin, &apiv1.RestoreArchiveRequest{Id: id})).GetArchive()
		testenv.Equal(t, "a locked one, out of the trash", restored.GetState(), apiv1.State_STATE_LOCKED)
	}
	private := getAsAdmin(t, s, unlocked)
	testenv.Equal(t, "the unlocked one", fmt.Sprint(private.GetState(), private.GetVisibility()), "STATE_OPEN VISIBILITY_PRIVATE")
	approved := ok(s.Archives.ReviewArchive(admin, approval(inReview))).GetArchive()
	testenv.Equal(t, "the postponed one, once approved", approved.GetState(), apiv1.State_STATE_SCHEDULED)
}

func TestARestoreRescuesTheTrashThatItsTimerHadPurged(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, sqldb.URL{}, oneShard, func(c *server.Config) { c.TrashLife = time.Microsecond })
	s.CLI("switch", "purges", "off")
	id := must(t)(s.Archives.SubmitArchive(s.Creator(7), draft("rescued"))).GetArchive().GetBvid()
	must(t)(s.Archives.DeleteArchive(s.Creator(7), &apiv1.DeleteArchiveRequest{Id: id}))
	backup := backUp(t, s)
	purge := func() {
		s.CLI("switch", "purges", "on")
		testenv.Eventually(t, func() error {
			if _, err := s.Archives.GetArchive(s.Creator(7), &apiv1.GetArchiveRequest{Id: id}); client.Reason(err) != "ARCHIVE_NOT_FOUND" {
				return fmt.Errorf("%s is not purged", id)
			}
			return nil
		})
	}
	purge()
	s = loseShard(t, s, backup)
	testenv.Equal(t, "the title in the trash", getAsAdmin(t, s, id).GetTitle(), "rescued")
	purge()
}

// Refilling a model drops what it holds of every shard, so it must wait for the salvage of them all.
func TestAWholeRestoreKeepsTheOldListUntilEveryShardHasHeardIt(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards)
	pt.Import(t, s.Store, 1, 10, "open")
	backup := backUp(t, s)
	for aid := 1; aid <= 10; aid++ {
		must(t)(s.Archives.LockArchive(s.As(auth.Admin), &apiv1.LockArchiveRequest{Id: fmt.Sprint(aid)}))
	}
	pt.Settle(t, s.Store, s.List)

	s.Config.Store = testenv.SQLite(t)
	slow := s.Config.Store.Sibling("shard_1")
	s = restart(t, s, func() {
		s.CLI("restore", backup, "--store", servertest.StoreFlag(s.Config.Store))
		pt.Exec(t, slow, "CREATE TRIGGER wedge BEFORE INSERT ON log BEGIN SELECT RAISE(FAIL, 'wedged'); END")
	})
	first := s.Store.Shards()[0]
	head, err := first.Head(t.Context())
	testenv.OK(t, err)
	testenv.OK(t, first.AwaitSalvage(t.Context(), head.Era, dbproxy.NoWitness))
	testenv.Equal(t, "the list may be refilled", first.AwaitSalvage(t.Context(), head.Era, dbproxy.Witness(projections.List)) == nil, false)

	pt.Exec(t, slow, "DROP TRIGGER wedge")
	awaitTopics(t, s)
	testenv.Equal(t, "public archives", len(snapshotTitles(t, s)), 0)
}

func TestAWholeRestoreAsksTheLostStoresSearchIndex(t *testing.T) {
	t.Parallel()
	search := elastictest.URL(t).String()
	start := func(store sqldb.URL) *servertest.Server {
		s := servertest.Start(t, store, oneShard, func(c *server.Config) { c.Search, c.SearchShards = search, 1 })
		elastictest.Open(t, s.Store.Control().ID())
		t.Cleanup(s.Stop)
		return s
	}
	s := start(testenv.SQLite(t))
	d := takeDown(t, s)
	s.Stop()
	store := testenv.SQLite(t)
	report := s.CLI("restore", d.backup, "--store", servertest.StoreFlag(store), "--search", search)
	s = start(store)
	d.stayClosed(t, s)
	d.areListedIn(t, report)
	// Only its absence tells of the purge, which is too little to destroy it on.
	purged := d.get(t, s, "purged")
	testenv.Equal(t, "the purged one, and whether it has a time to be purged", fmt.Sprint(purged.GetState(), purged.GetPurgeAt() != nil), "STATE_DELETED false")
}

func TestTheCSideAloneKeepsAScheduleFromOpeningAgain(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	s := servertest.Start(t, store, oneShard)
	ok, admin := must(t), s.As(auth.Admin)
	soon := draft("scheduled")
	soon.PublishAt = timestamppb.New(time.Now().Add(time.Second))
	a := ok(s.Archives.ReviewArchive(admin, approval(ok(s.Archives.SubmitArchive(s.Creator(7), soon)).GetArchive()))).GetArchive()
	backup := backUp(t, s)
	ok(s.Archives.LockArchive(admin, &apiv1.LockArchiveRequest{Id: a.GetBvid()}))
	testenv.Eventually(t, func() error {
		at, err := projections.CheckpointOf(t.Context(), s.Public, 0)
		if late := at.Fresh.Std().Sub(soon.GetPublishAt().AsTime()); late < 3*time.Second {
			return fmt.Errorf("the C side is only %s past the schedule: %w", late, err)
		}
		return nil
	})
	s.Stop()
	testenv.OK(t, sqldb.Drop(t.Context(), store.Sibling("shard_0")))
	s.CLI("restore", backup, "--shard", "0", "--store", servertest.StoreFlag(store))

	s = servertest.Start(t, store)
	testenv.Eventually(t, func() error {
		if getAsAdmin(t, s, a.GetBvid()).GetLiveRevision() == 0 {
			return fmt.Errorf("the timer of %s has not fired", a.GetBvid())
		}
		return nil
	})
	testenv.Equal(t, "the state", getAsAdmin(t, s, a.GetBvid()).GetState(), apiv1.State_STATE_LOCKED)
}

// The directory first knew the store as a new one, of no lineage.
func TestADataDirectoryFollowsARestoreIntoItsRunningServer(t *testing.T) {
	t.Parallel()
	backup := backUp(t, servertest.Start(t, testenv.SQLite(t), oneShard))
	s := servertest.Start(t, testenv.SQLite(t), oneShard)
	s.CLI("restore", backup)
	s.Stop()
	s.Config.Store = testenv.SQLite(t)
	s.CLI("restore", backup, "--store", servertest.StoreFlag(s.Config.Store))
	testenv.Equal(t, "on a second restore", refusal(t, s.Config), "it starts")
}

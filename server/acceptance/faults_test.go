package acceptance_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func shardOf(a *apiv1.Archive, shards int) int { return int(idgen.AID(a.GetAid()).Shard(shards)) }

// load is creators who each submit and edit, retrying with the same request id
// until they get an answer, as a careful client does. They never repeat a call
// that was acknowledged, so a lost write stays lost.
type load struct {
	writers errgroup.Group
	stop    atomic.Bool
	acks    atomic.Int64
	retries atomic.Int64
	made    [][]*apiv1.ArchiveChange // by creator
}

const firstMID = 100

// startLoad spreads creators over the instances.
func startLoad(t *testing.T, creators int, instances ...*servertest.Client) *load {
	t.Helper()
	l := &load{made: make([][]*apiv1.ArchiveChange, creators)}
	for i := range creators {
		c := instances[i%len(instances)]
		ctx := c.Creator(idgen.MID(firstMID + i))
		l.writers.Go(func() error {
			for n := 0; !l.stop.Load(); n++ {
				submit := draft("submitted")
				submit.RequestId = fmt.Sprint("submit-", n)
				change, err := insist(ctx, l, c.Archives.SubmitArchive, submit)
				if err != nil {
					return err
				}
				edit := retitle(change.GetArchive().GetBvid(), fmt.Sprint("edited-", n))
				edit.RequestId, edit.ExpectedRevision = "edit", new(int32(1))
				if change, err = insist(ctx, l, c.Archives.EditArchive, edit); err != nil {
					return err
				}
				l.made[i] = append(l.made[i], change)
			}
			return nil
		})
	}
	t.Cleanup(func() {
		if err := l.writers.Wait(); t.Failed() {
			t.Logf("the load ended with: %v", err)
		}
	})
	return l
}

func insist[Request any](ctx context.Context, l *load, call func(context.Context, Request, ...grpc.CallOption) (*apiv1.ArchiveChange, error), req Request) (change *apiv1.ArchiveChange, err error) {
	err = retry.Policy{First: 50 * time.Millisecond, Longest: 50 * time.Millisecond, Patience: 2 * time.Minute}.Do(ctx, func() error {
		change, err = call(ctx, req)
		switch status.Code(err) {
		case codes.OK:
			l.acks.Add(1)
			return nil
		case codes.Unavailable, codes.ResourceExhausted:
			l.retries.Add(1)
			return retry.Again(err)
		default:
			return err
		}
	})
	return change, err
}

// await returns once that many more writes have been acknowledged. Only a stall fails it, not a slow machine.
func (l *load) await(t *testing.T, more int) {
	t.Helper()
	for seen, want := l.acks.Load(), l.acks.Load()+int64(more); seen < want; seen = l.acks.Load() {
		testenv.Eventually(t, func() error {
			if l.acks.Load() == seen {
				return fmt.Errorf("the load stalled at %d writes", seen)
			}
			return nil
		})
	}
}

// check ends the load, and fails the test unless the instance has each write once, and nothing else.
func (l *load) check(t *testing.T, c *servertest.Client) {
	t.Helper()
	l.stop.Store(true)
	testenv.OK(t, l.writers.Wait())
	admin, ids := c.As(auth.Admin), map[int64]bool{}
	for i, made := range l.made {
		for n, change := range made {
			acked := change.GetArchive()
			for _, id := range []int64{acked.GetAid(), -acked.GetParts()[0].GetCid()} {
				testenv.Equal(t, fmt.Sprint("id ", id, " was given before"), ids[id], false)
				ids[id] = true
			}
			stored, err := c.Archives.GetArchive(admin, &apiv1.GetArchiveRequest{Id: acked.GetBvid()})
			testenv.OK(t, err)
			testenv.Equal(t, acked.GetBvid(), fmt.Sprint(stored.GetMid(), stored.GetVersion(), stored.GetTitle()), fmt.Sprint(firstMID+i, 2, fmt.Sprint("edited-", n)))
		}
		testenv.Eventually(t, func() error {
			listed, err := listAll(admin, c, &apiv1.ListArchivesRequest{Mid: int64(firstMID + i), PageSize: 100})
			if err == nil && len(listed) != len(made) {
				err = fmt.Errorf("creator %d has %d archives, and made %d", firstMID+i, len(listed), len(made))
			}
			return err
		})
	}
	report := c.CLI("verify", "--json")
	testenv.Equal(t, "verify counts the same archives in "+report, strings.Contains(report, fmt.Sprintf(`"archives":%d,`, l.acks.Load()/2)), true)
	t.Logf("%d writes, %d retries", l.acks.Load(), l.retries.Load())
}

func TestAcknowledgedWritesSurviveKill9(t *testing.T) {
	t.Parallel()
	withVitess(t, size(2, 8), func(t *testing.T, store sqldb.URL) {
		p := servertest.Spawn(t, store, fmt.Sprint("--shards=", size(2, 8)))
		l := startLoad(t, size(16, 64), p.Client)
		for range size(3, 10) {
			l.await(t, size(100, 500))
			p.Restart()
		}
		l.await(t, 50)
		l.check(t, p.Client)
		testenv.Equal(t, "calls were cut off", l.retries.Load() > 0, true)

		repeated := draft("submitted")
		repeated.RequestId = "submit-0"
		again := must(t)(p.Archives.SubmitArchive(p.Creator(firstMID), repeated))
		testenv.Equal(t, "the aid of a retry from before the crashes", again.GetArchive().GetAid(), l.made[0][0].GetArchive().GetAid())
	})
}

func TestALostCommitReplyNeitherLosesNorRepeatsAWrite(t *testing.T) {
	t.Parallel()
	// Only the shards are behind the proxy, so that it is not a lease's reply that is lost.
	shards, proxy := testenv.ProxiedMySQL(t)
	s := servertest.Start(t, testenv.MySQL(t), twoShards, func(c *server.Config) { c.ShardServers = []sqldb.URL{shards} })
	l := startLoad(t, 8, s.Client)
	for lost := range size(5, 50) {
		proxy.LoseNextCommit()
		testenv.Eventually(t, func() error {
			if proxy.LostCommits() == lost {
				return fmt.Errorf("only %d replies were lost", lost)
			}
			return nil
		})
		l.await(t, 20)
	}
	l.check(t, s.Client)
}

func TestTwoInstancesShareOneStore(t *testing.T) {
	t.Parallel()
	withVitess(t, size(2, 8), func(t *testing.T, store sqldb.URL) {
		here := servertest.Start(t, store, func(c *server.Config) { c.Shards = size(2, 8) })
		there := servertest.Spawn(t, store)
		instances := []*servertest.Client{here.Client, there.Client}
		l := startLoad(t, size(16, 64), instances...)
		l.await(t, size(300, 3000))
		there.Restart()
		l.await(t, size(100, 3000))
		l.check(t, here.Client)
		l.check(t, there.Client)

		for _, shard := range here.Store.Shards() {
			entries, head, err := shard.Log(t.Context(), 0, 1<<30)
			testenv.OK(t, err)
			testenv.Equal(t, "the head", head.Position, eventlog.Position(len(entries)))
			for i, entry := range entries {
				testenv.Equal(t, "a position", entry.Position, eventlog.Position(i+1))
			}
		}

		a := must(t)(here.Archives.SubmitArchive(here.Creator(7), draft("raced"))).GetArchive()
		for revision := int32(1); revision <= int32(size(5, 20)); revision++ {
			var (
				racers  sync.WaitGroup
				winners = make(chan string, 8)
			)
			for i := range cap(winners) {
				c, edit := instances[i%2], retitle(a.GetBvid(), fmt.Sprint(revision, i))
				edit.ExpectedRevision = &revision
				ctx := c.Creator(7)
				racers.Go(func() {
					if _, err := insist(ctx, l, c.Archives.EditArchive, edit); err == nil {
						winners <- edit.GetChanges().GetTitle()
					} else if client.Reason(err) != "STALE_REVISION" {
						t.Error(err)
					}
				})
			}
			racers.Wait()
			if len(winners) != 1 {
				t.Fatalf("%d racing edits won", len(winners))
			}
			stored, err := there.Archives.GetArchive(there.Creator(7), &apiv1.GetArchiveRequest{Id: a.GetBvid()})
			testenv.OK(t, err)
			testenv.Equal(t, "the title", stored.GetTitle(), <-winners)
		}
	})
}

func TestAnOutageIs503AndMendsItself(t *testing.T) {
	t.Parallel()
	store, proxy := testenv.ProxiedMySQL(t)
	s := servertest.Start(t, store, twoShards)
	token := s.Token(auth.Principal{Role: auth.Creator, MID: 7})
	statuses := func() [3]int {
		return [3]int{
			s.REST("", "GET /healthz", "").Status, s.REST("", "GET /readyz", "").Status,
			s.REST(token, "POST /v1/archives", `{"title": "a", "parts": [{"filename": "a"}]}`).Status,
		}
	}
	proxy.Cut()
	testenv.Equal(t, "health, readiness and a submit in an outage", statuses(), [3]int{http.StatusOK, http.StatusServiceUnavailable, http.StatusServiceUnavailable})
	proxy.Mend()
	testenv.Eventually(t, func() error {
		if got := statuses(); got != [3]int{http.StatusOK, http.StatusOK, http.StatusOK} {
			return fmt.Errorf("afterwards they are %v", got)
		}
		return nil
	})
}

func TestANewerStoreIsRefused(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		servertest.Start(t, store, twoShards).Stop()
		db, err := sqldb.Open(t.Context(), store, sqldb.Options{})
		testenv.OK(t, err)
		testenv.Close(t, db)
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
			tx.Queue("UPDATE schema_versions SET version = 999, oldest = 999")
			return nil
		}))
		got := servertest.Exec(t, append([]string{"serve", "--data", t.TempDir(), "--store", servertest.StoreFlag(store)}, servertest.FreePorts()...)...)
		if got.Status != 1 || !strings.Contains(got.Stderr, "upgrade gaojian") {
			t.Errorf("serve ended with %+v", got)
		}
	})
}

func TestARefusedPasswordIsNotPrinted(t *testing.T) {
	t.Parallel()
	store, err := url.Parse(testenv.MySQLText(t, testenv.MySQLVar))
	testenv.OK(t, err)
	store.User = url.UserPassword("nobody", "hunter2")
	got := servertest.Exec(t, append([]string{"serve", "--data", t.TempDir(), "--log-level=debug", "--store", store.String()}, servertest.FreePorts()...)...)
	if got.Status != 1 || !strings.Contains(got.Stderr, "nobody") || strings.Contains(got.Stdout+got.Stderr, "hunter2") {
		t.Errorf("serve ended with %+v", got)
	}
}

package acceptance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// traffic is calls that are made once each, and must all succeed.
type traffic struct {
	stop   func() error
	mu     sync.Mutex
	rounds []trafficRound
	opened map[string]int // events by subject
}

type trafficRound struct {
	mid    idgen.MID
	submit *apiv1.SubmitArchiveRequest
	view   *apiv1.RecordInteractionsRequest
	aid    int64
}

func startTraffic(t *testing.T, instances ...*servertest.Client) *traffic {
	tr := &traffic{opened: map[string]int{}}
	var callers, subscriber errgroup.Group
	running, stop := context.WithCancel(t.Context())
	reading, stopReading := context.WithCancel(t.Context())
	tr.stop = func() error {
		stop()
		err := callers.Wait()
		stopReading()
		return errors.Join(err, subscriber.Wait())
	}
	t.Cleanup(func() { _ = tr.stop() })
	for caller := range 2 * len(instances) {
		callers.Go(func() error {
			for n := 0; running.Err() == nil; n++ {
				if err := tr.round(instances[caller%len(instances)], instances[n%len(instances)], idgen.MID(1+caller*1_000_000+n)); err != nil {
					return err
				}
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		})
	}
	subscriber.Go(func() error { // Its one cursor goes from instance to instance.
		req := &apiv1.ListEventsRequest{Topic: "archive.public.v1", PageSize: 1000}
		for n := 0; ; n++ {
			c, last := instances[n%len(instances)], reading.Err() != nil
			page, err := apiv1.NewEventServiceClient(c.Conn).ListEvents(c.As(auth.Subscriber), req)
			if err != nil {
				return fmt.Errorf("the subscriber: %w", err)
			}
			for _, event := range page.GetEvents() {
				tr.opened[event.GetSubject()]++
			}
			req.Cursor = page.GetCursor()
			if last && len(page.GetEvents()) == 0 {
				return nil
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return tr
}

// round submits, edits, approves and views one archive, through two instances.
func (tr *traffic) round(a, b *servertest.Client, mid idgen.MID) error {
	r := trafficRound{mid: mid, submit: draft("first")}
	r.submit.RequestId = "submit"
	change, err := a.Archives.SubmitArchive(a.Creator(mid), r.submit)
	if err != nil {
		return fmt.Errorf("submit: %w", err)
	}
	if change, err = b.Archives.EditArchive(b.Creator(mid), retitle(change.GetArchive().GetBvid(), "second")); err != nil {
		return fmt.Errorf("edit: %w", err)
	}
	if _, err := a.Archives.ReviewArchive(a.As(auth.Reviewer), approval(change.GetArchive())); err != nil {
		return fmt.Errorf("review: %w", err)
	}
	r.aid = change.GetArchive().GetAid()
	r.view = &apiv1.RecordInteractionsRequest{BatchId: fmt.Sprint("view-", mid), Interactions: []*apiv1.Interaction{{Aid: r.aid, Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(3))}}}
	if _, err := apiv1.NewInteractionServiceClient(b.Conn).RecordInteractions(b.As(auth.Service), r.view); err != nil {
		return fmt.Errorf("interact: %w", err)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.rounds = append(tr.rounds, r)
	return nil
}

// check repeats the requests, and then finds that each took effect once.
func (tr *traffic) check(t *testing.T, c *servertest.Client) {
	t.Helper()
	if len(tr.rounds) == 0 {
		t.Fatal("there was no traffic")
	}
	t.Logf("%d archives went through", len(tr.rounds))
	for _, r := range tr.rounds {
		again := must(t)(c.Archives.SubmitArchive(c.Creator(r.mid), r.submit))
		testenv.Equal(t, "the aid of a repeated submit", again.GetArchive().GetAid(), r.aid)
		_, err := apiv1.NewInteractionServiceClient(c.Conn).RecordInteractions(c.As(auth.Service), r.view)
		testenv.OK(t, err)
	}
	for _, r := range tr.rounds {
		id := strconv.FormatInt(r.aid, 10)
		testenv.Eventually(t, func() error {
			a, err := c.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id})
			if err == nil && (a.GetTitle() != "second" || a.GetCounts().GetView() != 3) {
				return fmt.Errorf("viewers see %v", a)
			}
			return err
		})
		testenv.Equal(t, "the subscriber's events of archive "+id, tr.opened[id], 1)
	}
	c.Verify()
}

func shardPlaces(t *testing.T, c *servertest.Client) (places []string) {
	t.Helper()
	var list apiv1.ListShardsResponse
	testenv.OK(t, protojson.Unmarshal([]byte(c.CLI("shard", "list", "--json")), &list))
	for _, s := range list.GetShards() {
		testenv.Equal(t, "health", s.GetHealth(), apiv1.ShardHealth_SHARD_HEALTH_OK)
		places = append(places, s.GetPlace())
	}
	return places
}

func shardsAreBeside(t *testing.T, c *servertest.Client, server sqldb.URL) {
	t.Helper()
	for shard, place := range shardPlaces(t, c) {
		testenv.Equal(t, "place", place, server.Sibling(fmt.Sprint("shard_", shard)).String())
	}
}

func quickMerges(c *server.Config) { c.MergeWindow = 50 * time.Millisecond }

func TestEveryShardMovesBetweenServersAndBack(t *testing.T) {
	t.Parallel()
	first, text, shards := testenv.MySQL(t), testenv.MySQLText(t, testenv.MySQL2Var), size(2, 8)
	second, err := sqldb.ParseURL(text)
	testenv.OK(t, err)
	a := servertest.Start(t, first, quickMerges, func(c *server.Config) { c.Shards = shards })
	b := servertest.Start(t, first, quickMerges, func(c *server.Config) { c.ShardServers = []sqldb.URL{second} })
	tr := startTraffic(t, a.Client, b.Client)

	a.CLI("shard", "rebalance", text)
	shardsAreBeside(t, b.Client, second)
	for shard := range shards {
		b.CLI("shard", "rollback", strconv.Itoa(shard))
	}
	shardsAreBeside(t, a.Client, first)

	testenv.OK(t, tr.stop())
	tr.check(t, a.Client)
}

func TestAMoveSurvivesKill9InEveryPhase(t *testing.T) {
	t.Parallel()
	ctx, store, target := t.Context(), testenv.MySQL(t), testenv.SQLite(t)
	p := servertest.Spawn(t, store, "--shards=1", "--merge-window=50ms")
	tr := startTraffic(t, p.Client)
	killIn := func(phase string) {
		testenv.Eventually(t, func() error {
			j, err := apiv1.NewJobServiceClient(p.Conn).GetJob(p.As(auth.Admin), &apiv1.GetJobRequest{Name: "shard-0"})
			if err == nil && j.GetPhase() != phase {
				return fmt.Errorf("want %s, have %v", phase, j)
			}
			return err
		})
		p.Restart()
	}
	testenv.Eventually(t, func() error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if len(tr.rounds) < 20 {
			return errors.New("there are too few rows for a throttle to hold the move")
		}
		return nil
	})
	testenv.OK(t, tr.stop())
	_, err := apiv1.NewShardServiceClient(p.Conn).MoveShard(p.As(auth.Admin), &apiv1.MoveShardRequest{To: target.String(), Rate: 1})
	testenv.OK(t, err)
	killIn(migrations.PhaseCopying)
	p.CLI("jobs", "throttle", "shard-0", "0")
	killIn(migrations.PhaseReady)
	p.CLI("jobs", "throttle", "shard-0", "1")
	_, err = apiv1.NewShardServiceClient(p.Conn).CutOverShard(p.As(auth.Admin), new(apiv1.CutOverShardRequest))
	testenv.OK(t, err)
	killIn(migrations.PhaseVerifying)

	// The switch records the old copy as a spare, so holding that row keeps the mover behind its fence.
	source := store.Sibling("shard_0")
	db, err := sqldb.Open(ctx, store, sqldb.Options{})
	testenv.OK(t, err)
	testenv.Close(t, db)
	testenv.Is(t, db.Write(ctx, func(tx *sqldb.Tx) error {
		_, err := tx.Exec(ctx, "INSERT INTO spares VALUES (0, ?, 0)", source.Name())
		testenv.OK(t, err)
		p.CLI("jobs", "throttle", "shard-0", "0")
		testenv.Eventually(t, func() error {
			var fence dbproxy.Fence
			if err := db.Read(ctx, sqldb.Select(sqldb.Into(&fence), "SELECT fence FROM "+source.Name()+".head")); fence != dbproxy.Fenced {
				return errors.Join(errors.New("there is no fence"), err)
			}
			return nil
		})
		p.Kill()
		return context.Canceled
	}), context.Canceled)
	p.Restart()
	p.CLI("jobs", "watch", "shard-0")
	testenv.Equal(t, "place", shardPlaces(t, p.Client)[0], target.String())
	tr.check(t, p.Client)
}

// The steps are those of docs/shards.md.
func TestMoveEverything(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configure := func(c *server.Config) { c.Shards, c.DataDir = 2, dir }
	from := sqldb.FileURL(filepath.Join(dir, "gaojian.db"))
	s := servertest.Start(t, from, configure, quickMerges)
	tr := startTraffic(t, s.Client)

	for i, to := range []sqldb.URL{testenv.MySQL(t), testenv.MySQL2(t)} {
		s.CLI("shard", "rebalance", servertest.StoreFlag(to))
		testenv.OK(t, tr.stop())
		filler := servertest.Start(t, from, quickMerges, func(c *server.Config) { c.PublicStore, c.ShardServers = to.Sibling("public"), []sqldb.URL{to} })
		filler.CLI("verify")
		filler.Stop()
		for shard := range 2 {
			s.CLI("shard", "drop", strconv.Itoa(shard))
		}

		moveControl := []string{"--data", dir, "shard", "move-control", "--store", servertest.StoreFlag(from), "--to", servertest.StoreFlag(to)}
		if early := servertest.Exec(t, moveControl...); !strings.Contains(early.Stderr, "stop every instance") {
			t.Fatalf("while an instance runs: %+v", early)
		}
		s.Stop()
		for range 2 { // It can be repeated.
			if outcome := servertest.Exec(t, moveControl...); outcome.Status != 0 {
				t.Fatal(outcome.Stderr)
			}
		}
		old := servertest.Exec(t, append([]string{"serve", "--data", t.TempDir(), "--store", servertest.StoreFlag(from)}, servertest.FreePorts()...)...)
		if !strings.Contains(old.Stderr, "has moved to "+to.String()) {
			t.Fatalf("serving the old control database: %+v", old)
		}
		testenv.OK(t, sqldb.Drop(t.Context(), from))
		testenv.OK(t, sqldb.Drop(t.Context(), from.Sibling("public")))

		s, from = servertest.Start(t, to, configure, quickMerges), to
		shardsAreBeside(t, s.Client, to)
		tr.check(t, s.Client)
		must(t)(s.Archives.SubmitArchive(s.Creator(idgen.MID(1+i)), draft("afterwards")))
	}
}

// guardedMySQL returns a new database and the URL of an account that needs a password for it.
func guardedMySQL(t *testing.T) (text, password string) {
	u, err := url.Parse(testenv.MySQLText(t, testenv.MySQLVar))
	testenv.OK(t, err)
	name, password := u.Path[1:], "p@ss/"+rand.Text()
	u.Path = "/information_schema"
	catalog, err := sqldb.ParseURL(u.String())
	testenv.OK(t, err)
	run := func(statement string) {
		ctx := context.WithoutCancel(t.Context())
		db, err := sqldb.Open(ctx, catalog, sqldb.Options{})
		testenv.OK(t, err)
		defer db.Close()
		testenv.OK(t, db.Write(ctx, func(tx *sqldb.Tx) error { tx.Queue(statement); return nil }))
	}
	run(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'; GRANT ALL ON %[1]s.* TO %[1]s", name, password))
	t.Cleanup(func() { run("DROP USER " + name) })
	u.User, u.Path = url.UserPassword(name, password), "/"+name
	return u.String(), password
}

func TestAMovesPasswordIsKeptAndNeverShown(t *testing.T) {
	t.Parallel()
	to, password := guardedMySQL(t)
	secret, store := strings.TrimPrefix(password, "p@ss/"), testenv.SQLite(t)
	p, other := servertest.Spawn(t, store, "--shards=1"), servertest.Start(t, store)
	var shown strings.Builder
	move := func(to, want string) {
		t.Helper()
		outcome := p.TryCLI("shard", "move", "0", "--cutover", "--to", to)
		if text := outcome.Stdout + outcome.Stderr; !strings.Contains(text, want) {
			t.Fatalf("the move said %q, want %q", text, want)
		}
		fmt.Fprint(&shown, outcome)
	}
	move(strings.Replace(to, secret, secret+"wrong", 1), "refused the user or the password")
	testenv.Eventually(t, func() error {
		live, err := other.Store.Control().Instances(t.Context())
		if err == nil && len(live) < 2 {
			return fmt.Errorf("the live instances are %v", live)
		}
		return err
	})
	move(to, "could not follow")
	other.Stop()
	move(to, "Moved")

	p.Restart()
	must(t)(p.Archives.SubmitArchive(p.Creator(1), draft("after a restart")))
	shown.WriteString(p.CLI("shard", "list") + p.CLI("jobs", "--json") + p.Output())
	for _, suffix := range []string{"", "-wal"} {
		stored, err := os.ReadFile(store.File() + suffix)
		testenv.OK(t, err)
		shown.Write(stored)
	}
	if strings.Contains(shown.String(), secret) {
		t.Error("the password is in the output, the log or the control database")
	}
	info, err := os.Stat(filepath.Join(p.DataDir, "passwords.json"))
	testenv.OK(t, err)
	testenv.Equal(t, "the password file's mode", info.Mode().Perm(), 0o600)
}

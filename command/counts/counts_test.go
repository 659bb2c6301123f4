package counts_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const creator = 7

// start runs a server that holds the open archives 1 to n.
func start(t *testing.T, u sqldb.URL, archives int) *servertest.Server {
	t.Helper()
	s := servertest.Start(t, u, func(c *server.Config) { c.Shards, c.MergeWindow = 2, 20*time.Millisecond })
	load(t, s.Client, archives)
	return s
}

func load(t *testing.T, s *servertest.Client, archives int) {
	t.Helper()
	for first := 1; first <= archives; first += 1000 {
		req := new(apiv1.ImportArchivesRequest)
		for aid := first; aid < first+1000 && aid <= archives; aid++ {
			req.Rows = append(req.Rows, &apiv1.ImportRow{Aid: int64(aid), Mid: creator, Title: "video"})
		}
		_, err := s.Imports.ImportArchives(s.As(auth.Admin), req)
		testenv.OK(t, err)
	}
}

func one(aid idgen.AID, kind apiv1.Kind, delta int64) *apiv1.Interaction {
	return &apiv1.Interaction{Aid: int64(aid), Kind: kind, Delta: &delta}
}

func view(aid idgen.AID) *apiv1.Interaction { return one(aid, apiv1.Kind_KIND_VIEW, 1) }

func batch(id string, interactions ...*apiv1.Interaction) *apiv1.RecordInteractionsRequest {
	return &apiv1.RecordInteractionsRequest{BatchId: id, Interactions: interactions}
}

// onShard returns the lowest aid of a shard, of two.
func onShard(shard idgen.Shard) idgen.AID {
	aid := idgen.AID(1)
	for aid.Shard(2) != shard {
		aid++
	}
	return aid
}

func backlog(t *testing.T, store *dbproxy.Store) (entries int64) {
	t.Helper()
	for _, shard := range store.Shards() {
		n, err := counts.Backlog(t.Context(), shard)
		testenv.OK(t, err)
		entries += n
	}
	return entries
}

func drain(t *testing.T, store *dbproxy.Store) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if n := backlog(t, store); n > 0 {
			return fmt.Errorf("the journal still has %d entries", n)
		}
		return nil
	})
}

func views(t *testing.T, s *servertest.Server, aid idgen.AID) int64 {
	t.Helper()
	drain(t, s.Store)
	a, err := s.Archives.GetArchive(s.Creator(creator), &apiv1.GetArchiveRequest{Id: aid.String()})
	testenv.OK(t, err)
	return a.GetCounts().GetView()
}

func counter(t *testing.T, registry *prometheus.Registry, name string) float64 {
	t.Helper()
	families, err := registry.Gather()
	testenv.OK(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return -1
}

func TestTotalsReachCreatorsAndViewers(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.SQLite(t), 3)
	api := apiv1.NewInteractionServiceClient(s.Conn)
	req := batch("b", view(404), view(math.MaxInt64), one(1, apiv1.Kind_KIND_LIKE, -2))
	for kind := apiv1.Kind_KIND_VIEW; kind <= apiv1.Kind_KIND_DANMAKU; kind++ {
		req.Interactions = append(req.Interactions, one(2, kind, int64(kind)))
	}
	_, err := api.RecordInteractions(s.Creator(creator), req)
	testenv.Equal(t, "a creator's call", status.Code(err), codes.PermissionDenied)
	for _, subject := range []string{"player", "player-renamed"} {
		_, err := api.RecordInteractions(client.WithToken(t.Context(), s.Token(auth.Principal{Role: auth.Service, Subject: subject})), req)
		testenv.OK(t, err)
	}

	shows := func(aid idgen.AID, want *apiv1.Counts) {
		t.Helper()
		drain(t, s.Store)
		testenv.Eventually(t, func() error {
			list, err := s.Lists.ListArchives(s.Creator(creator), &apiv1.ListArchivesRequest{Mid: creator, Query: aid.String()})
			if err != nil || len(list.GetArchives()) != 1 {
				return fmt.Errorf("the list has %v: %w", list, err)
			}
			public, err := s.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: aid.String()})
			if listed := list.GetArchives()[0].GetCounts(); listed.String() != want.String() || public.GetCounts().String() != want.String() {
				return fmt.Errorf("the list has %v and the C side %v, want %v: %w", listed, public.GetCounts(), want, err)
			}
			return err
		})
	}
	shows(2, &apiv1.Counts{View: 1, Like: 2, Coin: 3, Favorite: 4, Share: 5, Reply: 6, Danmaku: 7})
	shows(1, &apiv1.Counts{})
	// The likes were overtaken by their undoing, which is not forgotten.
	testenv.OK(t, s.Counts.Record(t.Context(), "", batch("c", one(1, apiv1.Kind_KIND_LIKE, 3))))
	shows(1, &apiv1.Counts{Like: 1})

	s.Verify()
	s.Stop()
	testenv.Equal(t, "unknown aids", counter(t, s.Metrics, "gaojian_interactions_unknown_aid_total"), 2)
	testenv.Equal(t, "resent batches", counter(t, s.Metrics, "gaojian_interaction_batches_resent_total"), 1)
}

func TestOnlyOneBodyWinsABatchID(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		instances := []*servertest.Server{start(t, u, 10), start(t, u, 0)}
		var wins [2]int64
		for i := range 20 {
			var (
				senders sync.WaitGroup
				errs    [2]error
			)
			for side, s := range instances {
				senders.Go(func() {
					errs[side] = s.Counts.Record(t.Context(), "", batch(fmt.Sprint(i), view(onShard(idgen.Shard(side)))))
				})
			}
			senders.Wait()
			winner := 0
			if errs[0] != nil {
				winner = 1
			}
			testenv.OK(t, errs[winner])
			testenv.Is(t, errs[1-winner], counts.ErrBatchIDReused)
			wins[winner]++
		}
		for side, want := range wins {
			testenv.Equal(t, "views", views(t, instances[0], onShard(idgen.Shard(side))), want)
		}
	})
}

func TestAPartlyStoredBatchIsCompleted(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	s := start(t, u, 10)
	db, err := sqldb.Open(t.Context(), u.Sibling("shard_1"), sqldb.Options{})
	testenv.OK(t, err)
	testenv.Close(t, db)
	exec := func(statement string) {
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue(statement); return nil }))
	}
	const batches = 8
	send := func(ctx context.Context, i int) error {
		return s.Counts.Record(ctx, "", batch(fmt.Sprint(i), view(onShard(0)), view(onShard(1))))
	}

	exec("CREATE TRIGGER broken BEFORE INSERT ON journal BEGIN SELECT RAISE(ABORT, 'broken'); END")
	for i := range batches {
		testenv.Equal(t, "acknowledged without a shard", send(t.Context(), i) == nil, false)
	}
	testenv.Equal(t, "some were partly stored", views(t, s, onShard(0)) > 0, true)
	exec("DROP TRIGGER broken")
	for i := range batches {
		testenv.OK(t, send(t.Context(), i))
	}
	testenv.Equal(t, "views on the sound shard", views(t, s, onShard(0)), batches)
	testenv.Equal(t, "views on the mended shard", views(t, s, onShard(1)), batches)
}

func TestBadBatchesStoreNothing(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.SQLite(t), 1)
	for want, req := range map[string]*apiv1.RecordInteractionsRequest{
		"batch_id":              batch("", view(1)),
		"interactions":          batch("b", make([]*apiv1.Interaction, counts.MaxInteractions+1)...),
		"interactions[1].kind":  batch("b", view(1), one(1, 8, 1)),
		"interactions[1].delta": batch("b", view(1), one(1, apiv1.Kind_KIND_LIKE, math.MinInt64)),
		"batch_id interactions[0].aid interactions[0].kind interactions[0].delta": batch(strings.Repeat("x", counts.MaxBatchID+1), &apiv1.Interaction{}),
	} {
		var names []string
		for _, field := range fault.From(s.Counts.Record(t.Context(), "", req)).Fields {
			names = append(names, field.Name)
		}
		testenv.Equal(t, "bad fields", strings.Join(names, " "), want)
	}
	testenv.OK(t, s.Counts.Record(t.Context(), "", batch("b", one(1, apiv1.Kind_KIND_VIEW, counts.MaxDelta))))
	testenv.Equal(t, "views", views(t, s, 1), counts.MaxDelta)
}

func TestAFloodIsShedBeforeItFillsTheQueues(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	s := servertest.Start(t, u, func(c *server.Config) { c.Shards, c.MergeWindow = 1, 20*time.Millisecond })
	load(t, s.Client, 1)
	db, err := sqldb.Open(t.Context(), u.Sibling("shard_0"), sqldb.Options{})
	testenv.OK(t, err)
	testenv.Close(t, db)
	setFence := func(fence dbproxy.Fence) {
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue("UPDATE head SET fence = ?", fence); return nil }))
	}

	const admitted, excess = 512, 40
	setFence(dbproxy.Fenced)
	errs := make(chan error, admitted+excess)
	for i := range cap(errs) {
		go func() { errs <- s.Counts.Record(t.Context(), "", batch(fmt.Sprint(i), view(1))) }()
	}
	for range excess {
		testenv.Is(t, <-errs, dbproxy.ErrOverloaded)
	}
	setFence(dbproxy.Unfenced)
	for range admitted {
		testenv.OK(t, <-errs)
	}
	testenv.Equal(t, "views", views(t, s, 1), admitted)
}

package site_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/projections/public"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
	"github.com/gaojian/gaojian/server/site"
)

// trickle is a feed that, once it is slow, gives a few changes to archives a second.
type trickle struct {
	apiv1.EventServiceClient
	slow atomic.Bool
}

func (f *trickle) ListEvents(ctx context.Context, req *apiv1.ListEventsRequest, options ...grpc.CallOption) (*apiv1.ListEventsResponse, error) {
	if f.slow.Load() && req.GetTopic() == string(topicv1.PublicTopic) {
		req.PageSize = 1
		time.Sleep(200 * time.Millisecond)
	}
	return f.EventServiceClient.ListEvents(ctx, req, options...)
}

// sticky is a feed whose reads time out while it has some stalls left.
type sticky struct {
	apiv1.EventServiceClient
	stalls atomic.Int32
	waited chan time.Duration // how long each such read would have been held
}

func (f *sticky) ListEvents(ctx context.Context, req *apiv1.ListEventsRequest, options ...grpc.CallOption) (*apiv1.ListEventsResponse, error) {
	if f.stalls.Add(-1) < 0 {
		return f.EventServiceClient.ListEvents(ctx, req, options...)
	}
	deadline, _ := ctx.Deadline()
	f.waited <- time.Until(deadline)
	return nil, status.Error(codes.DeadlineExceeded, "the shard hangs")
}

// openSite starts a site that reads a home through a feed. Closing the connection cuts it off from home.
func openSite(t *testing.T, home *servertest.Server, through func(apiv1.EventServiceClient) apiv1.EventServiceClient) (*site.Reader, io.Closer) {
	t.Helper()
	conn, err := client.Dial(home.Address.URL(), client.Options{Token: home.Token(auth.Principal{Role: auth.Subscriber})})
	testenv.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // The test may have closed it.
	model, err := public.Open(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)

	mirror := &site.Mirror{Home: through(apiv1.NewEventServiceClient(conn)), Model: model, Log: testenv.Logger(t)}
	cache := public.NewCache(model, 1<<20, testenv.Logger(t))
	reader := site.NewReader(mirror, cache, apiv1.NewPublicServiceClient(conn))
	testenv.Close(t, reader)
	pt.Run(t, mirror.Run)
	pt.Run(t, cache.Run)
	return reader, conn
}

// awaitTitle returns once the site gives an archive a title, or none.
func awaitTitle(t *testing.T, reader *site.Reader, aid idgen.AID, title string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		found, err := reader.Get(t.Context(), aid)
		if err == nil && found[0].GetTitle() != title {
			return fmt.Errorf("the site has %q, want %q", found[0].GetTitle(), title)
		}
		return err
	})
}

// startSite starts a home with one open archive, and a site that reads it through a feed. Its await is awaitTitle for that archive.
func startSite(t *testing.T, through func(apiv1.EventServiceClient) apiv1.EventServiceClient) (home *servertest.Server, await func(title string)) {
	t.Helper()
	home = servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards = 1 })
	pt.Import(t, home.Store, 1, 1, "open")
	reader, _ := openSite(t, home, through)
	await = func(title string) { awaitTitle(t, reader, 1, title) }
	await("open 1")
	return home, await
}

func TestAShardThatHangsHoldsUpTheSiteOnlyBriefly(t *testing.T) {
	t.Parallel()
	feed := &sticky{waited: make(chan time.Duration, 2)}
	home, await := startSite(t, func(direct apiv1.EventServiceClient) apiv1.EventServiceClient {
		feed.EventServiceClient = direct
		return feed
	})

	feed.stalls.Store(2)
	if first, second := <-feed.waited, <-feed.waited; first > 10*time.Second || second < 10*time.Second {
		t.Errorf("the site would wait %s for a read, and %s for its repeat", first, second)
	}
	pt.Load(t, home.Store, &apiv1.ImportRow{Aid: 1, Mid: pt.MID, Title: "open 1", State: apiv1.State_STATE_LOCKED})
	await("")
}

func TestATakedownDoesNotWaitBehindABacklog(t *testing.T) {
	t.Parallel()
	feed := new(trickle)
	home, await := startSite(t, func(direct apiv1.EventServiceClient) apiv1.EventServiceClient {
		feed.EventServiceClient = direct
		return feed
	})

	feed.slow.Store(true)
	pt.Import(t, home.Store, 2, 500, "backlog")
	pt.Load(t, home.Store, &apiv1.ImportRow{Aid: 1, Mid: pt.MID, Title: "open 1", State: apiv1.State_STATE_LOCKED})
	await("")
}

func TestASiteRefusesAShardThatItsHomeIsTooOldFor(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	home := servertest.Start(t, store, func(c *server.Config) { c.Shards = 2 })
	pt.Import(t, home.Store, 1, 10, "open")
	var aids [2]idgen.AID // one on each shard
	for aid := idgen.AID(1); aid <= 10; aid++ {
		aids[aid.Shard(2)] = aid
	}
	direct := func(feed apiv1.EventServiceClient) apiv1.EventServiceClient { return feed }
	reader, conn := openSite(t, home, direct)
	cutOff, cutOffConn := openSite(t, home, direct)
	served := func(reader *site.Reader, aid idgen.AID) { awaitTitle(t, reader, aid, "open "+aid.String()) }
	refused := func(reader *site.Reader, aid idgen.AID) {
		testenv.Eventually(t, func() error {
			if _, err := reader.Get(t.Context(), aid); !errors.Is(err, dbproxy.ErrProgramTooOld) {
				return errors.Join(fmt.Errorf("a read of archive %d is not refused", aid), err)
			}
			return nil
		})
	}
	served(reader, aids[0])
	served(cutOff, aids[0])

	pt.Exec(t, store.Sibling("shard_0"), "UPDATE head SET min_version = 99")
	refused(reader, aids[0])
	served(reader, aids[1])
	refused(cutOff, aids[0])
	testenv.OK(t, cutOffConn.Close())
	refused(cutOff, aids[0])

	pt.Exec(t, store.Sibling("shard_0"), "UPDATE head SET min_version = 0")
	upgraded := time.Now()
	testenv.Eventually(t, func() error {
		since := time.Since(upgraded)
		if age, _ := reader.Age(); age >= since {
			return errors.New("the site has not caught up")
		}
		return nil
	})
	testenv.OK(t, conn.Close())
	served(reader, 1) // Nobody has asked home for this one, so it comes from the copy.
}

package site_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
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

// startSite starts a home with one open archive, and a site that reads it through a feed.
// Its await returns once the site gives that archive a title, or none.
func startSite(t *testing.T, through func(apiv1.EventServiceClient) apiv1.EventServiceClient) (home *servertest.Server, await func(title string)) {
	t.Helper()
	home = servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards = 1 })
	pt.Import(t, home.Store, 1, 1, "open")
	conn, err := client.Dial(home.Address.URL(), client.Options{Token: home.Token(auth.Principal{Role: auth.Subscriber})})
	testenv.OK(t, err)
	testenv.Close(t, conn)
	model, err := public.Open(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)

	mirror := &site.Mirror{Home: through(apiv1.NewEventServiceClient(conn)), Model: model, Log: testenv.Logger(t)}
	cache := public.NewCache(model, 1<<20, testenv.Logger(t))
	reader := site.NewReader(mirror, cache, apiv1.NewPublicServiceClient(conn))
	testenv.Close(t, reader)
	pt.Run(t, mirror.Run)
	pt.Run(t, cache.Run)
	await = func(title string) {
		testenv.Eventually(t, func() error {
			found, err := reader.Get(t.Context(), 1)
			if err == nil && found[0].GetTitle() != title {
				return fmt.Errorf("the site has %q, want %q", found[0].GetTitle(), title)
			}
			return err
		})
	}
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

package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func subscriberToken(home *servertest.Client) string {
	return home.Token(auth.Principal{Role: auth.Subscriber})
}

func TestASecondSiteOutlivesItsHome(t *testing.T) {
	t.Parallel()
	home := servertest.Start(t, testenv.SQLite(t), small)
	count := func(batch string, a *apiv1.Archive) {
		must(apiv1.NewInteractionServiceClient(home.Conn).RecordInteractions(home.As(auth.Service), oneView(batch, a)))
	}
	early := publish(t, home.Client, "in the snapshot")
	count("first", early)
	unapproved := must(home.Archives.SubmitArchive(home.Creator(creator), draft("unapproved"))).GetArchive()
	address, link := via(t, home.Address.URL())
	site := servertest.Spawn(t, sqldb.URL{}, "--home", address, "--home-token", subscriberToken(home.Client))
	awaitShown(t, site.Client, early, "in the snapshot", 1)
	awaitShown(t, site.Client, unapproved, "", 0)

	// Calls go home with their callers' tokens, and never with the site's.
	change, err := site.Archives.SubmitArchive(home.Creator(creator), draft("forwarded"))
	late := approve(t, home.Client, change, err)
	token := home.Token(auth.Principal{Role: auth.Creator, MID: creator})
	testenv.Equal(t, "a forwarded read", site.REST(token, "GET /v1/archives/"+late.GetBvid(), "").Status, http.StatusOK)
	testenv.Equal(t, "the feed with no token", site.REST("", "GET /v1/events?topic=archive.public.v1", "").Status, http.StatusUnauthorized)
	_, err = site.Archives.GetArchive(home.Creator(creator+1), &apiv1.GetArchiveRequest{Id: late.GetBvid()})
	testenv.Equal(t, "another's archive", status.Code(err), codes.NotFound)
	stream := must(apiv1.NewEventServiceClient(site.Conn).StreamEvents(home.As(auth.Subscriber), &apiv1.StreamEventsRequest{Topic: "archive.public.v1"}))
	testenv.Equal(t, "a forwarded stream has events", len(must(stream.Recv()).GetEvents()) > 0, true)

	count("second", late)
	awaitShown(t, site.Client, late, "forwarded", 1)
	revise(t, home.Client, late, "revised")
	for _, c := range []*servertest.Client{home.Client, site.Client} {
		awaitShown(t, c, late, "revised", 1)
	}
	get := &apiv1.GetPublicArchiveRequest{Id: late.GetBvid()}
	if here, there := must(site.Viewers.GetPublicArchive(t.Context(), get)), must(home.Viewers.GetPublicArchive(t.Context(), get)); !proto.Equal(here, there) {
		t.Errorf("the site has %v, and home %v", here, there)
	}

	link.Cut()
	site.Restart()
	awaitStale(t, site.Client, early)
	awaitShown(t, site.Client, late, "revised", 1)
	_, err = site.Archives.SubmitArchive(home.Creator(creator), draft("refused"))
	testenv.Equal(t, "a write without home", fmt.Sprint(status.Code(err), " ", client.Reason(err)), "Unavailable HOME_UNAVAILABLE")
	refused := site.REST(token, "POST /v1/archives", "{}")
	testenv.Equal(t, "the same over REST", fmt.Sprint(refused.Status, " ", refused.Header.Get("Retry-After")), "503 1")
	if ready := site.REST("", "GET /readyz", ""); ready.Status != http.StatusOK || !strings.Contains(ready.Body, "HOME_UNAVAILABLE") || ready.Header.Get(apiv1.StaleHeader) == "" {
		t.Errorf("/readyz = %+v", ready)
	}
	testenv.Equal(t, "the metric shows the age", metric(site.Client, "gaojian_public_age_seconds") > 2, true)

	testenv.Equal(t, "a deletion", home.REST(token, "DELETE /v1/archives/"+early.GetBvid(), "").Status, http.StatusOK)
	link.Mend()
	awaitShown(t, site.Client, early, "", 0)
	testenv.Equal(t, "a restoration", home.REST(token, "POST /v1/archives/"+early.GetBvid()+":restore", "{}").Status, http.StatusOK)
	awaitShown(t, site.Client, early, "in the snapshot", 1)
	testenv.Equal(t, "the exit status", site.Stop(), 0)
}

func TestASiteCopiesMoreThanAPage(t *testing.T) {
	t.Parallel()
	const last = 2500
	home := servertest.Start(t, testenv.SQLite(t), small)
	projectionstest.Import(t, home.Store, 1, last, "imported")
	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken = home.Address.URL(), subscriberToken(home.Client) })
	awaitShown(t, site.Client, &apiv1.Archive{Bvid: "1"}, "imported 1", 0)
	projectionstest.Import(t, home.Store, last+1, 2*last, "imported")
	for first := 1; first < 2*last; first += 100 {
		req := new(apiv1.BatchGetPublicArchivesRequest)
		for i := range 100 {
			req.Ids = append(req.Ids, fmt.Sprint(first+i))
		}
		testenv.Eventually(t, func() error {
			return want("the archives found", len(must(site.Viewers.BatchGetPublicArchives(site.As(auth.Service), req)).GetArchives()), 100)
		})
	}
}

func TestASiteWithABadTokenIsNotReady(t *testing.T) {
	t.Parallel()
	home := servertest.Start(t, testenv.SQLite(t), small)
	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken = home.Address.URL(), "expired" })
	testenv.Eventually(t, func() error {
		ready := site.REST("", "GET /readyz", "")
		return want(ready.Body, ready.Status == http.StatusServiceUnavailable && strings.Contains(ready.Body, "HOME_TOKEN_REFUSED"), true)
	})
}

func TestASiteWhoseTokenIsRefusedStopsServing(t *testing.T) {
	t.Parallel()
	home := servertest.Start(t, testenv.SQLite(t), small)
	kept, locked := publish(t, home.Client, "kept"), publish(t, home.Client, "locked")
	address, link := via(t, home.Address.URL())
	dir := t.TempDir()
	start := func(token string) *servertest.Server {
		return servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken, c.DataDir = address, token, dir })
	}
	notReady := func(site *servertest.Server, reason string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			ready := site.REST("", "GET /readyz", "")
			return want(ready.Body, ready.Status == http.StatusServiceUnavailable && strings.Contains(ready.Body, reason), true)
		})
	}
	site := start(subscriberToken(home.Client))
	awaitShown(t, site.Client, locked, "locked", 0)
	site.Stop()

	site = start(home.Token(auth.Principal{Role: auth.Creator, MID: creator}))
	notReady(site, "HOME_TOKEN_REFUSED")
	reply := publicGet(site.Client, kept)
	testenv.Equal(t, reply.Body, reply.Status == http.StatusServiceUnavailable && strings.Contains(reply.Body, "HOME_TOKEN_REFUSED"), true)
	testenv.Eventually(t, func() error { return want("the alarm", metric(site.Client, `gaojian_stopped{what="home"}`), 1) })
	site.Stop()

	lock(t, home.Client, locked)
	link.Cut()
	site = start(subscriberToken(home.Client))
	notReady(site, "HOME_UNAVAILABLE")
	link.Mend()
	testenv.Eventually(t, func() error {
		got := publicGet(site.Client, locked).Status
		testenv.Equal(t, "the locked archive is served", got == http.StatusOK, false)
		return want("its status", got, http.StatusNotFound)
	})
	awaitShown(t, site.Client, kept, "kept", 0)
	testenv.Equal(t, "/readyz", site.REST("", "GET /readyz", "").Status, http.StatusOK)
}

func TestASiteFollowsTakedownsWhileAShardIsDown(t *testing.T) {
	t.Parallel()
	down, link := via(t, testenv.MySQLText(t, testenv.MySQLVar))
	home := servertest.Start(t, testenv.SQLite(t), small, func(c *server.Config) {
		c.ShardServers, c.CreatorRate = []sqldb.URL{database(down), testenv.MySQL(t)}, 0
	})
	first, second, damaged := publishOnEach(t, home.Client, "first")[1], publishOnEach(t, home.Client, "second")[1], publishOnEach(t, home.Client, "damaged")[1]
	site := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { c.Home, c.HomeToken = home.Address.URL(), subscriberToken(home.Client) })
	projectionstest.Settle(t, home.Store, home.Public)
	awaitShown(t, site.Client, first, "first", 0)

	link.Cut()
	awaitStale(t, site.Client, second)
	lock(t, home.Client, first)
	awaitShown(t, site.Client, first, "", 0)

	// A damaged row makes the site begin a new copy, which cannot be finished without the shard.
	old := must(site.Public.Builds(t.Context())).Served
	projectionstest.Exec(t, site.Public.URL(), fmt.Sprint("UPDATE public_archives SET doc = x'ff' WHERE aid = ", damaged.GetAid()))
	awaitShown(t, site.Client, damaged, "damaged", 0)
	lock(t, home.Client, second)
	awaitShown(t, site.Client, second, "", 0)
	testenv.Equal(t, "the served build", must(site.Public.Builds(t.Context())).Served, old)

	link.Mend()
	testenv.Eventually(t, func() error {
		return want("the old copy is served", must(site.Public.Builds(t.Context())).Served == old, false)
	})
	awaitShown(t, site.Client, damaged, "damaged", 0)
}

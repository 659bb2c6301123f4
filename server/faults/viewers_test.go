package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func lock(t *testing.T, c *servertest.Client, a *apiv1.Archive) {
	t.Helper()
	reply := c.REST(c.Token(auth.Principal{Role: auth.Admin}), "POST /v1/archives/"+a.GetBvid()+":lock", `{"reason": "takedown"}`)
	testenv.Equal(t, reply.Body, reply.Status, http.StatusOK)
}

func publicGet(c *servertest.Client, a *apiv1.Archive) servertest.Reply {
	return c.REST("", "GET /v1/public/archives/"+a.GetBvid(), "")
}

// awaitCached leaves archives in an instance's cache. It may drop their first read, on learning of their opening, so they are read again after that.
func awaitCached(t *testing.T, c *servertest.Client, archives ...*apiv1.Archive) {
	t.Helper()
	read := func() {
		for _, a := range archives {
			awaitShown(t, c, a, a.GetTitle(), 0)
		}
	}
	read()
	shown := time.Now()
	testenv.Eventually(t, func() error {
		since := time.Since(shown).Seconds()
		age := metric(c, "gaojian_public_age_seconds")
		return want("the cache has every opening", age > 0 && age < since, true)
	})
	read()
}

func TestATakedownReachesViewersWithoutTheProjector(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	address, link := via(t, testenv.MySQLText(t, testenv.MySQLVar))
	cSide := func(c *server.Config) { c.PublicStore = database(address) }
	projecting := servertest.Start(t, store, small, cSide)
	viewed := servertest.Start(t, store, small, cSide, func(c *server.Config) { c.Roles = []server.Role{server.API} })
	first, second, kept := publish(t, viewed.Client, "first"), publish(t, viewed.Client, "second"), publish(t, viewed.Client, "kept")
	awaitCached(t, viewed.Client, first, second, kept)

	projecting.Stop()
	lock(t, viewed.Client, first)
	awaitShown(t, viewed.Client, first, "", 0)
	awaitStale(t, viewed.Client, kept)

	link.Cut()
	defer link.Mend()
	lock(t, viewed.Client, second)
	awaitShown(t, viewed.Client, second, "", 0)
	awaitStale(t, viewed.Client, kept)
}

func TestTheAgeIsRightWhenClocksDisagree(t *testing.T) {
	for _, shift := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(fmt.Sprint("the shards are off by ", shift), func(t *testing.T) {
			t.Parallel()
			address, link := via(t, testenv.MySQLText(t, testenv.MySQLVar))
			link.ShiftClock(shift)
			cSide, cSideLink := via(t, testenv.MySQLText(t, testenv.MySQLVar))
			s := servertest.Start(t, database(address), small, func(c *server.Config) { c.PublicStore = database(cSide) })
			a := publish(t, s.Client, "shown")
			awaitCached(t, s.Client, a)
			testenv.Eventually(t, func() error { return want("the age", publicGet(s.Client, a).Header.Get(apiv1.StaleHeader), "") })

			cSideLink.Cut()
			defer cSideLink.Mend()
			awaitStale(t, s.Client, a)
			testenv.Equal(t, "the age is of seconds", metric(s.Client, "gaojian_public_age_seconds") < 600, true)
		})
	}
}

func TestADamagedPublicRowShowsAndIsRepaired(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), small)
	whole, damaged := publish(t, s.Client, "whole"), publish(t, s.Client, "damaged")
	projectionstest.Settle(t, s.Store, s.List, s.Public)
	projectionstest.Exec(t, s.Public.URL(), fmt.Sprint("UPDATE public_archives SET doc = x'ff' WHERE aid = ", damaged.GetAid()))

	batch := s.REST("", fmt.Sprintf("GET /v1/public/archives:batchGet?ids=%d,%d", whole.GetAid(), damaged.GetAid()), "")
	testenv.Equal(t, batch.Body, batch.Status == http.StatusOK && strings.Contains(batch.Body, "whole"), true)
	testenv.Equal(t, "a get of the damaged one", publicGet(s.Client, damaged).Status, http.StatusInternalServerError)
	if out := s.TryCLI("status"); out.Status != 1 || !strings.Contains(out.Stdout, fmt.Sprint(damaged.GetAid())) {
		t.Errorf("status gives %+v", out)
	}

	testenv.Equal(t, "the findings", len(s.Findings(true)), 1)
	awaitShown(t, s.Client, damaged, "damaged", 0)
	s.CLI("status")
}

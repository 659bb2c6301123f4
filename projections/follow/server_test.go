package follow_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// caughtUp fails unless every follower has all of every shard.
func caughtUp(ctx context.Context, s *servertest.Server) error {
	for _, lag := range s.Lags.Measure(ctx) {
		if !lag.Known || lag.Entries > 0 || lag.Problem != nil {
			return fmt.Errorf("a follower has the lag %+v", lag)
		}
	}
	return nil
}

// answers fails unless a GET has a status and a body with some text.
func answers(s *servertest.Server, path string, status int, text string) error {
	reply := s.REST(s.Token(auth.Principal{Role: auth.Admin, Subject: "test"}), "GET "+path, "")
	if reply.Status != status || !strings.Contains(reply.Body, text) {
		return fmt.Errorf("%s answers %d %s, want %d with %q", path, reply.Status, reply.Body, status, text)
	}
	return nil
}

func start(t *testing.T, store sqldb.URL) *servertest.Server {
	return servertest.Start(t, store, func(c *server.Config) { c.Shards = 2 })
}

func TestEveryFollowerPassesOverAnotherKindOfStream(t *testing.T) {
	t.Parallel()
	s := start(t, testenv.SQLite(t))
	pt.Import(t, s.Store, 1, 1, "kept")
	testenv.Eventually(t, func() error { return caughtUp(t.Context(), s) })
	published, err := s.Broker.Messages(t.Context(), topicv1.PublicTopic)
	testenv.OK(t, err)

	pt.OtherKind(t, s.Store, 1)
	testenv.Eventually(t, func() error { return caughtUp(t.Context(), s) })
	testenv.Eventually(t, func() error { return answers(s, "/v1/public/archives/1", http.StatusOK, "kept 1") })
	testenv.OK(t, answers(s, fmt.Sprintf("/v1/creators/%d/archives", pt.MID), http.StatusOK, "kept 1"))
	testenv.OK(t, answers(s, "/v1/events?topic="+string(topicv1.PublicTopic), http.StatusOK, "kept 1"))
	after, err := s.Broker.Messages(t.Context(), topicv1.PublicTopic)
	testenv.OK(t, err)
	testenv.Equal(t, "the broker's messages before and after", [2]uint64{uint64(published), uint64(after)}, [2]uint64{1, 1})
}

func TestAShardThatNeedsANewerProgramStopsItsFollowersAndItsViewers(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	s := start(t, u)
	pt.Import(t, s.Store, 1, 10, "title")
	var paths [2]string // of an archive on each shard
	for aid := idgen.AID(1); aid <= 10; aid++ {
		paths[aid.Shard(2)] = "/v1/public/archives/" + aid.String()
	}
	for _, path := range paths {
		testenv.Eventually(t, func() error { return answers(s, path, http.StatusOK, "title") })
	}
	testenv.Eventually(t, func() error { return caughtUp(t.Context(), s) })

	pt.Exec(t, u.Sibling("shard_0"), "UPDATE head SET min_version = 99")
	testenv.Eventually(t, func() error { return answers(s, paths[0], http.StatusServiceUnavailable, "PROGRAM_TOO_OLD") })
	testenv.OK(t, answers(s, paths[1], http.StatusOK, "title"))
	testenv.Eventually(t, func() error { return answers(s, "/readyz", http.StatusServiceUnavailable, "PROGRAM_TOO_OLD") })
	testenv.OK(t, answers(s, "/metrics", http.StatusOK, `gaojian_stopped{what="program"} 1`))
	for _, lag := range s.Lags.Measure(t.Context()) {
		testenv.Equal(t, fmt.Sprint(lag.Follower, " is stopped on shard ", lag.Shard), errors.Is(lag.Problem, dbproxy.ErrProgramTooOld), lag.Shard == 0)
	}
}

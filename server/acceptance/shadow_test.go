package acceptance_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server"
	loadtest "github.com/gaojian/gaojian/server/load"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestAShadowRunLeavesTheRealStoreAlone(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		search := ""
		if store.Engine() == sqldb.MySQL {
			search = testenv.Require(t, testenv.SearchVar)
		}
		s := servertest.Start(t, store, twoShards, func(c *server.Config) { c.Search, c.SearchShards = search, 1 })
		if search != "" {
			elastictest.Open(t, s.Store.Control().ID())
			t.Cleanup(s.Stop)
		}
		id := publishPlain(t, s.Client, "")
		// Every change to a shard's tables moves its head, and the read models are verified against those.
		state := func() (text string) {
			for _, shard := range s.Store.Shards() {
				head, err := shard.Head(t.Context())
				testenv.OK(t, err)
				backlog, err := counts.Backlog(t.Context(), shard)
				testenv.OK(t, err)
				text += fmt.Sprintln(head.Position, head.Sequence, backlog)
			}
			return text
		}
		published := func() error {
			if n, err := s.Broker.Messages(t.Context(), topicv1.PublicTopic); n != 1 {
				return errors.Join(fmt.Errorf("the public topic has %d events", n), err)
			}
			return nil
		}
		testenv.Eventually(t, published)
		before := state()

		refused := s.TryCLI("load", "--duration=1s", "--token", s.Token(auth.Principal{Role: auth.Admin}))
		if refused.Status != 1 || !strings.Contains(refused.Stderr, "needs a shadow token") {
			t.Errorf("load with a real token ended with %+v", refused)
		}
		var report loadtest.Report
		testenv.OK(t, json.Unmarshal([]byte(s.CLI("load", "--rate=50", "--duration=3s", "--json")), &report))
		succeeded := map[string]int{}
		for _, calls := range report.Calls {
			succeeded[calls.Name] = calls.Succeeded
			if calls.Failed["INVALID_FIELD"] > 0 {
				t.Errorf("load's %s calls are malformed", calls.Name)
			}
		}
		if succeeded["submit"] == 0 || len(report.Queues) < 4 {
			t.Errorf("load made the calls %v, and read %d queues", succeeded, len(report.Queues))
		}

		token := strings.TrimSpace(s.CLI("token", "--role=admin", "--shadow"))
		shadow := client.WithToken(t.Context(), token)
		_, err := s.Archives.DeleteArchive(shadow, &apiv1.DeleteArchiveRequest{Id: id})
		testenv.Equal(t, "deleting a real archive", client.Reason(err), "ARCHIVE_NOT_FOUND")
		_, err = s.Viewers.GetPublicArchive(shadow, &apiv1.GetPublicArchiveRequest{Id: id})
		testenv.Equal(t, "viewing a real archive", client.Reason(err), "ARCHIVE_NOT_FOUND")
		_, err = apiv1.NewShardServiceClient(s.Conn).ListShards(shadow, new(apiv1.ListShardsRequest))
		testenv.Equal(t, "listing shards", client.Reason(err), "NOT_IN_SHADOW")
		if conn, err := nats.Connect(s.Broker.Address(), nats.Token(token)); err == nil {
			conn.Close()
			t.Error("the real broker took a shadow token")
		}

		s.CLI("load", "--duration=0", "--clear")
		for _, u := range []sqldb.URL{store.Sibling("shadow"), store.Sibling("shadow_public"), store.Sibling("shadow_shard_1")} {
			_, err = sqldb.Open(t.Context(), u, sqldb.Options{})
			testenv.Is(t, err, sqldb.ErrMissing)
		}
		testenv.Equal(t, "the real shards", state(), before)
		testenv.OK(t, published())
		s.Verify()
	})
}

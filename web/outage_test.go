package web_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// proxied returns a URL by way of a new proxy.
func proxied(t *testing.T, address string) (string, *testenv.Proxy) {
	t.Helper()
	u, err := url.Parse(address)
	testenv.OK(t, err)
	proxy := testenv.NewProxy(t, u.Host)
	u.Host = proxy.Addr()
	return u.String(), proxy
}

// panels has a pattern for the text of each panel of Operations, by its id.
type panels map[string]string

func (want panels) check(d document) error {
	var wrong []error
	for id, pattern := range want {
		if text := d.text(id); !regexp.MustCompile(pattern).MatchString(text) {
			wrong = append(wrong, fmt.Errorf("the panel %s says %q, want %q", id, text, pattern))
		}
	}
	return errors.Join(wrong...)
}

func TestOperationsDuringAnOutage(t *testing.T) {
	t.Parallel()
	shardURL, shard := testenv.ProxiedMySQL(t)
	servers := []sqldb.URL{shardURL, testenv.MySQL(t)}
	searchURL, search := proxied(t, testenv.Require(t, testenv.SearchVar))
	brokerURL, broker := proxied(t, servertest.NATS(t))
	s := startOnEngines(t, searchURL, func(c *server.Config) { c.ShardServers, c.BrokerURL = servers, brokerURL })
	s.submit(1, "Waiting")

	healthy := panels{
		"panels":      `Submits 1 Active creators 1 First opens 0`,
		"steps":       `Review Waiting 1 `,
		"projectors":  `stats 0 – list 0 – public 0 – archive.public.v1 0 – archive.production.v1 0 –`,
		"subscribers": `interactions.v1 0 0`,
		"jobs":        `No shard is moving`,
		"shards":      `Shard 0 Healthy .* Shard 1 Healthy`,
	}
	for _, outage := range []struct {
		name    string
		link    *testenv.Proxy
		changed panels
	}{
		{"a shard", shard, panels{
			"shards":     `Shard 0 Down .*not available.* Shard 1 Healthy`,
			"steps":      `A database is not available`,
			"panels":     `may be behind\. Submits 1`,
			"projectors": `list [^–]*shard is not available[^–]* Unknown`,
		}},
		{"search", search, panels{
			"projectors": `stats 0 – list the search cluster cannot be reached.* Unknown – public 0 – archive.public.v1 0 –`,
		}},
		{"the broker", broker, panels{
			"subscribers": `The broker is not available`,
			"panels":      `Stopped: broker`,
			"projectors":  `stats 0 – list 0 – public 0 – archive.public.v1 the broker is not available`,
		}},
	} {
		t.Run(outage.name, func(t *testing.T) {
			v := site{s.Server, t}.signIn(admin)
			await := func(want panels) {
				t.Helper()
				testenv.Eventually(t, func() error { return want.check(v.parse(v.get("/operations").is(http.StatusOK))) })
			}
			during := maps.Clone(healthy)
			maps.Copy(during, outage.changed)

			await(healthy)
			outage.link.Cut()
			defer outage.link.Mend()
			await(during)
			outage.link.Mend()
			await(healthy)
		})
	}
}

func TestAnOutageDoesNotMakeAnUntouchedChoiceCount(t *testing.T) {
	t.Parallel()
	shardURL, shard := testenv.ProxiedMySQL(t)
	s := site{servertest.Start(t, testenv.MySQL(t), func(c *server.Config) { c.Shards, c.ShardServers = 1, []sqldb.URL{shardURL} }), t}
	v, id := s.signIn(creator(1)), s.submit(1, "First")
	s.edit(1, id, &apiv1.ArchiveChanges{Visibility: private})
	// The script has refilled a draft of the private video, and shows in it that the video was made public since.
	draft := v.get(editPath(id)).fields("title", "Typed", "publishing", "now", "publishing_touched", "false")
	s.edit(1, id, &apiv1.ArchiveChanges{Visibility: public})
	s.edit(1, id, &apiv1.ArchiveChanges{Visibility: private})

	shard.Cut()
	defer shard.Mend()
	refused := v.post(editPath(id), draft).is(http.StatusServiceUnavailable, `value="Typed"`)
	shard.Mend()
	testenv.Eventually(t, func() error {
		if status := v.post(editPath(id), refused.fields()).status; status != http.StatusOK {
			return fmt.Errorf("saving again has the status %d", status)
		}
		return nil
	})
	testenv.Equal(t, "saved", fmt.Sprint(s.archive(id).GetTitle(), " ", s.archive(id).GetVisibility()), "Typed VISIBILITY_PRIVATE")
}

package relay_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
)

// documented expands the guide's table of subjects, for two partitions.
func documented(t *testing.T) (subjects []string) {
	t.Helper()
	guide, err := os.ReadFile("../../docs/topics.md")
	testenv.OK(t, err)
	_, table, _ := strings.Cut(string(guide), "| For | Subjects |")
	table, _, _ = strings.Cut(table, "\n\n")
	spell := strings.NewReplacer(".S.", ".GAOJIAN_ARCHIVE_PUBLIC_V1.", ".R.", ".GAOJIAN_PARKED.search~archive_public_v1.")
	for row := range strings.Lines(table) {
		consumers := []string{".S.search.", ".S.search~0.", ".S.search~1."}
		if strings.Contains(row, "likewise") {
			consumers = append(consumers, ".R.")
		}
		for _, quoted := range regexp.MustCompile("`((?:\\$JS|gaojian)\\.[^`]+)`").FindAllStringSubmatch(row, -1) {
			for _, c := range consumers {
				subjects = append(subjects, strings.TrimSuffix(spell.Replace(strings.Replace(quoted[1]+".", ".C.", c, 1)), "."))
			}
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

func TestTheGuidesPermissionsServeAGroupOnAnOutsideBroker(t *testing.T) {
	subjects := documented(t)
	var exports, imports []string
	for _, subject := range subjects {
		replies := "Singleton"
		if strings.Contains(subject, ".NEXT.") {
			replies = "Stream"
		}
		exports = append(exports, fmt.Sprintf("{service: %q, response_type: %s, accounts: [SEARCH]}", subject, replies))
		imports = append(imports, fmt.Sprintf("{service: {account: GAOJIAN, subject: %q}, to: %q}", subject, strings.Replace(subject, "$JS.API", "GAOJIAN.API", 1)))
	}
	nodes, url := cluster(t, 1, fmt.Sprintf(`accounts {
		GAOJIAN { jetstream: enabled, users: [{user: gaojian, password: one}], exports: [%s] }
		SEARCH { users: [{user: search, password: two}], imports: [%s] }
	}`, strings.Join(exports, ", "), strings.Join(imports, ", ")))
	nodes[0].start(t)
	s := start(t, func(c *server.Config) { c.BrokerURL = strings.Replace(url, "//", "//gaojian:one@", 1) })
	config := configOf(t, s.Client, "search")
	config.Token, config.APIPrefix, config.Options = "", "GAOJIAN.API", []nats.Option{nats.UserInfo("search", "two")}
	if embedded := slices.Sorted(slices.Values(append(s.Broker.Permissions(public, "search"), "$JS.API.INFO"))); !slices.Equal(embedded, subjects) {
		t.Errorf("the embedded broker allows\n%v\nand the guide\n%v", embedded, subjects)
	}

	var got record
	var mended atomic.Bool
	follow(t, config, public, func(e topicv1.Event) error {
		if !mended.Load() {
			return subscriber.ErrPermanent
		}
		return got.add(e)
	})
	open(t, s.Client, "one")
	awaitGroup(t, s.Client, "search", 0, 1)
	mended.Store(true)
	_, err := s.Relay.Replay(t.Context(), public, "search", "")
	testenv.OK(t, err)
	got.await(t, 1)
	awaitGroup(t, s.Client, "search", 0, 0)

	conn := dial(t, url, config.Options...).Conn()
	for _, subject := range []string{"gaojian.archive.public.v1.0.1", "gaojian.interactions.v1", "GAOJIAN.API.STREAM.MSG.GET.GAOJIAN_ARCHIVE_PRODUCTION_V1"} {
		_, err = conn.Request(subject, nil, time.Minute)
		testenv.Is(t, err, nats.ErrNoResponders)
	}
}

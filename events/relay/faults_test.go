package relay_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const nodeVar = "GAOJIAN_TEST_NATS_NODE"

// The test binary doubles as a NATS server, and as a consumer, so that either can really be killed.
func TestMain(m *testing.M) {
	if config := os.Getenv(nodeVar); config != "" {
		options, err := natsserver.ProcessConfigFile(config)
		if err != nil {
			panic(err)
		}
		node, err := natsserver.NewServer(options)
		if err != nil {
			panic(err)
		}
		node.Start()
	} else if url, token, ok := strings.Cut(os.Getenv(consumerVar), " "); ok {
		go hang(url, token)
	} else {
		m.Run()
		return
	}
	_, _ = os.Stdin.Read([]byte{0}) // until the test's process ends
}

// helper runs the test binary in the part that an environment variable gives it.
func helper(t *testing.T, variable string) (output io.Reader, kill func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), variable), os.Stderr
	_, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	testenv.OK(t, errors.Join(inErr, outErr, cmd.Start()))
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(kill)
	return output, kill
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.OK(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

type node struct {
	name, url, config string
	kill              func()
}

func (n *node) start(t *testing.T) {
	t.Helper()
	_, n.kill = helper(t, nodeVar+"="+n.config)
}

// cluster describes servers with stock settings, and any more.
func cluster(t *testing.T, size int, more ...string) (nodes []*node, urls string) {
	t.Helper()
	var routes, all []string
	for range size {
		routes = append(routes, freeAddress(t))
	}
	for i, route := range routes {
		dir, listen := t.TempDir(), freeAddress(t)
		n := &node{name: fmt.Sprint("n", i), url: "nats://" + listen, config: filepath.Join(dir, "nats.conf")}
		text := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q }\n", n.name, listen, dir)
		if size > 1 {
			text += fmt.Sprintf("cluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n", route, strings.Join(routes, `", "nats://`))
		}
		testenv.OK(t, os.WriteFile(n.config, []byte(text+strings.Join(more, "\n")), 0o600))
		nodes, all = append(nodes, n), append(all, n.url)
	}
	return nodes, strings.Join(all, ",")
}

// The production topic has every change, so it shows any loss.
const production = topicv1.ProductionTopic

func TestKillsOfTheServerLoseNothing(t *testing.T) {
	t.Parallel()
	p := servertest.Spawn(t, testenv.SQLite(t), "--shards=2", "--nats-listen", freeAddress(t))
	config, w := configOf(t, p.Client, "search"), newWorkload(p.Client, 2)
	var got record
	follow(t, config, production, got.add)

	for range 2 {
		w.run(t, 40)
		p.Restart()
	}
	got.equal(t, logOf(t, p.Client, production))

	// A power cut takes the end of the stream, though the group remembers having read it.
	p.Kill()
	blocks, err := filepath.Glob(filepath.Join(p.DataDir, "broker/jetstream/*/streams/GAOJIAN_ARCHIVE_PRODUCTION_V1/msgs/*.blk"))
	testenv.OK(t, err)
	info, err := os.Stat(blocks[0])
	testenv.OK(t, err)
	testenv.OK(t, os.Truncate(blocks[0], info.Size()/2))
	p.Restart()
	w.run(t, 40)
	got.equal(t, logOf(t, p.Client, production))
	var late record
	follow(t, configOf(t, p.Client, "late"), production, late.add)
	late.equal(t, logOf(t, p.Client, production))

	p.Kill()
	testenv.OK(t, os.RemoveAll(filepath.Join(p.DataDir, "broker")))
	p.Restart()
	w.run(t, 20)
	var fresh record
	follow(t, configOf(t, p.Client, "fresh"), production, fresh.add)
	fresh.equal(t, logOf(t, p.Client, production))
	got.equal(t, logOf(t, p.Client, production))
}

func TestAGroupThatTheBrokerLostSkipsNothingAndShowsIt(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	fromNow := func(s *servertest.Server, group topicv1.Group) subscriber.Config {
		config := configOf(t, s.Client, group)
		config.Start = subscriber.FromNow()
		return config
	}
	s := servertest.Start(t, store, twoShards)
	testenv.OK(t, join(t, fromNow(s, "search")))
	testenv.Eventually(t, func() error {
		if known, err := s.Store.Control().Groups(t.Context(), production); len(known) == 0 {
			return fmt.Errorf("the group is not on record (%w)", err)
		}
		return nil
	})
	submit(t, s.Client, "unread")
	s.Stop()

	s = servertest.Start(t, store, twoShards) // with an empty broker
	awaitHeld(t, s, 1)
	testenv.OK(t, join(t, fromNow(s, "new")))
	awaitGroup(t, s.Client, "new", 0, 0)
	var got record
	follow(t, fromNow(s, "search"), production, got.add)
	got.await(t, 1)
	testenv.Equal(t, "groups shown as restarted", strings.Count(s.CLI("groups"), "restarted"), 1)
	s.CLI("groups", "reset", "search", "--to", "now")
	testenv.Equal(t, "after a reset", strings.Count(s.CLI("groups"), "restarted"), 0)
}

func TestKillsOfANodeAndARelayLoseNothing(t *testing.T) {
	t.Parallel()
	nodes, urls := cluster(t, 3)
	store := testenv.SQLite(t)
	relaying := servertest.Spawn(t, store, "--shards=2", "--broker", urls)
	w := newWorkload(relaying.Client, 3)
	w.run(t, 30) // with no broker at all
	for _, n := range nodes {
		n.start(t)
	}
	config := configOf(t, relaying.Client, "search")
	config.URL, config.Token = urls, ""
	var got record
	follow(t, config, production, got.add)
	got.equal(t, logOf(t, relaying.Client, production))

	standby := servertest.Start(t, store, twoShards, func(c *server.Config) { c.BrokerURL = urls })
	w.Client = standby.Client
	w.run(t, 30)
	stream, err := dial(t, urls).Stream(t.Context(), "GAOJIAN_ARCHIVE_PRODUCTION_V1")
	testenv.OK(t, err)
	testenv.Equal(t, "the replicas", stream.CachedInfo().Config.Replicas, 3)
	w.run(t, 10)
	nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.name == stream.CachedInfo().Cluster.Leader })].kill()
	w.run(t, 40)
	got.equal(t, logOf(t, standby.Client, production))

	w.run(t, 20)
	relaying.Kill()
	w.run(t, 20)
	got.equal(t, logOf(t, standby.Client, production))
}

func TestAnEventPastAnOutsideBrokersLimitPointsToItsData(t *testing.T) {
	nodes, url := cluster(t, 1)
	nodes[0].start(t)
	s := start(t, func(c *server.Config) { c.BrokerURL = url })
	id, parts := largest(t, s.Client)
	config := configOf(t, s.Client, "search")
	config.Token = ""
	follow(t, config, production, new(record).add)
	awaitGroup(t, s.Client, "search", 0, 2)
	parked, err := s.Broker.Parked(t.Context(), production, "search", 0, 2)
	testenv.OK(t, err)
	_, path, _ := strings.Cut(parked[1].Error, "read it at ")
	reader := tokenOf(s.Client, "search", string(production))
	data := new(topicv1.ProductionArchive)
	testenv.OK(t, protojson.Unmarshal([]byte(s.REST(reader, "GET "+path, "").Body), data))
	testenv.Equal(t, "its parts", len(data.GetParts()), parts)
	testenv.Equal(t, "it is the event's data", proto.Equal(data, logOf(t, s.Client, production)[2].Data), true)
	testenv.Equal(t, "the status without the topic", s.REST(tokenOf(s.Client, "search"), "GET "+path, "").Status, http.StatusForbidden)
	testenv.Equal(t, "the status for another id", s.REST(reader, "GET "+strings.Replace(path, "/events/", "/events/-", 1), "").Status, http.StatusNotFound)
	purge(t, s.Client, id)
	testenv.Equal(t, "the status after a purge", s.REST(reader, "GET "+path, "").Status, http.StatusNotFound)
}

func TestATakenPortStopsOnlyTheBroker(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.OK(t, err)
	s := start(t, func(c *server.Config) { c.NATSListen = taken.Addr().String() })
	open(t, s.Client, "one")
	testenv.Equal(t, "/readyz", s.REST("", "GET /readyz", "").Status, http.StatusOK)
	contains(t, stopped(t, s, "broker"), "address already in use")
	testenv.Equal(t, "/v1/groups", s.REST(tokenOf(s.Client, "search"), "GET /v1/groups", "").Status, http.StatusServiceUnavailable)
	testenv.OK(t, taken.Close())
	var got record
	follow(t, configOf(t, s.Client, "search"), public, got.add)
	got.await(t, 1)
}

func TestARestoreTellsEverySubscriber(t *testing.T) {
	t.Parallel()
	nodes, url := cluster(t, 1)
	nodes[0].start(t)
	outside := func(c *server.Config) { c.BrokerURL = url }
	s := servertest.Start(t, testenv.SQLite(t), twoShards, outside)
	config := configOf(t, s.Client, "search")
	config.Token = ""
	var got record
	follow(t, config, public, got.add)
	kept, hidden := open(t, s.Client, "kept"), open(t, s.Client, "hidden")
	lock(t, s.Client, hidden)
	file := filepath.Join(t.TempDir(), "full.backup")
	s.CLI("backup", file)
	open(t, s.Client, "lost")
	got.await(t, 4)
	_, cursor := pages(t, s.Client, public, "")
	s.Stop()

	store := testenv.SQLite(t)
	testenv.Equal(t, "the restore's errors", servertest.Exec(t, "--data", t.TempDir(), "restore", file, "--store", servertest.StoreFlag(store)).Stderr, "")
	s = servertest.Start(t, store, twoShards, outside)
	brokerRefuses(t, s)
	contains(t, s.CLI("topics", "take-over"), "another copy")
	contains(t, s.REST(tokenOf(s.Client, "search"), "GET /v1/events?topic=archive.public.v1&cursor="+cursor, "").Body, "NEW_ERA")
	contains(t, s.TryCLI("topics", "tail", "--from", cursor).Stderr, "start again")

	var late record
	config.Group = "late"
	told := got.await(t, 8)[4:]
	follow(t, config, public, late.add)
	for group, events := range map[string][]topicv1.Event{"the old group": told, "a new group": late.await(t, 4)} {
		var resynced [2]bool
		for _, e := range events {
			if e.Type == topicv1.TypeResync {
				resynced[e.Partition] = true
			} else if !resynced[e.Partition] || e.Subject != kept && e.Type != topicv1.TypeClosed {
				t.Errorf("%s was told %v, with the resyncs %v before it", group, e, resynced)
			}
		}
		testenv.Equal(t, group+"'s resyncs", resynced, [2]bool{true, true})
	}
}

package relay_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const interactions = "gaojian.interactions.v1"

func on(url string) func(*server.Config) { return func(c *server.Config) { c.BrokerURL = url } }

func brokerRefuses(t *testing.T, s *servertest.Server) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if err := alarmOf(t, s, "broker"); !errors.Is(err, broker.ErrForeign) {
			return fmt.Errorf("the broker's alarm says %w", err)
		}
		return nil
	})
}

func restoredCopy(t *testing.T, of *servertest.Server) sqldb.URL {
	t.Helper()
	file, store := filepath.Join(t.TempDir(), "full.backup"), testenv.SQLite(t)
	of.CLI("backup", file)
	testenv.Equal(t, "the restore's status", servertest.Exec(t, "--data", t.TempDir(), "restore", file, "--store", servertest.StoreFlag(store)).Status, 0)
	return store
}

func send(t *testing.T, js jetstream.JetStream, name, id string, batches int) {
	t.Helper()
	for i := range batches {
		_, err := js.Publish(t.Context(), interactions, batchOf(fmt.Sprint(name, i), id))
		testenv.OK(t, err)
	}
}

// onBroker waits until a new group gets just what a store's own production topic has.
func onBroker(t *testing.T, s *servertest.Server, group topicv1.Group) {
	t.Helper()
	var got record
	config := configOf(t, s.Client, group)
	config.Token = ""
	defer follow(t, config, production, got.add)()
	got.equal(t, logOf(t, s.Client, production))
}

// unname makes the streams as format 1 had them.
func unname(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		delete(info.Config.Metadata, "gaojian.store")
		delete(info.Config.Metadata, "gaojian.lineage")
		_, err := js.UpdateStream(t.Context(), info.Config)
		testenv.OK(t, err)
	}
	testenv.OK(t, streams.Err())
}

func TestASecondStoreLeavesTheStreamsAlone(t *testing.T) {
	for _, named := range []bool{true, false} {
		t.Run(fmt.Sprint("named=", named), func(t *testing.T) {
			t.Parallel()
			url, store := servertest.NATS(t), testenv.SQLite(t)
			js := dial(t, url)
			first := servertest.Start(t, store, twoShards, on(url))
			id := open(t, first.Client, "ours")
			onBroker(t, first, "before")
			copied := restoredCopy(t, first)
			first.Stop()
			if !named {
				unname(t, js)
			}

			send(t, js, "early", id, 50)
			for _, other := range []sqldb.URL{testenv.SQLite(t), copied} {
				second := servertest.Start(t, other, twoShards, on(url))
				open(t, second.Client, "theirs")
				brokerRefuses(t, second)
				_, err := second.Relay.LastRetained(t.Context(), production, 0)
				testenv.Is(t, err, broker.ErrForeign)
				status := second.TryCLI("status")
				testenv.Equal(t, "the exit status", status.Status, 1)
				contains(t, status.Stdout+status.Stderr, "topics take-over")
			}

			first = servertest.Start(t, store, twoShards, on(url))
			send(t, js, "late", id, 50)
			awaitViews(t, first.Client, id, 100)
			onBroker(t, first, "after")
			testenv.OK(t, alarmOf(t, first, "broker"))
		})
	}
}

func TestATakeOverFromAnUnrelatedStoreLeavesNothingOfIts(t *testing.T) {
	t.Parallel()
	url := servertest.NATS(t)
	js := dial(t, url)
	first := servertest.Start(t, testenv.SQLite(t), twoShards, on(url))
	open(t, first.Client, "theirs")
	var old record
	config := configOf(t, first.Client, "search")
	config.Token = ""
	follow(t, config, public, old.add)
	old.await(t, 1)
	second := servertest.Start(t, testenv.SQLite(t), twoShards, on(url))
	id := open(t, second.Client, "ours")
	first.CLI("switch", "counts", "off")
	send(t, js, "theirs", id, 3)

	testenv.Equal(t, "a subscriber's take-over", second.REST(tokenOf(second.Client, "search"), "POST /v1/topics:takeOver", "{}").Status, 403)
	contains(t, second.CLI("topics", "take-over"), "unrelated store")
	contains(t, second.CLI("topics", "take-over"), "already")
	first.CLI("switch", "counts", "on")
	for range 8 {
		open(t, first.Client, "theirs")
	}
	brokerRefuses(t, first)
	send(t, js, "ours", id, 20)
	awaitViews(t, second.Client, id, 20)

	resyncs := 0
	for _, e := range old.await(t, 4)[1:] {
		if e.Type == topicv1.TypeResync {
			resyncs++
		} else if e.Subject != id {
			t.Errorf("the group was told %v", e)
		}
	}
	testenv.Equal(t, "the resyncs", resyncs, 2)
	held, err := second.Broker.Messages(t.Context(), public)
	testenv.OK(t, err)
	testenv.Equal(t, "the events on the broker", held, 3)
}

func TestATakeOverFromACopyKeepsTheInteractionsAndStopsTheCopy(t *testing.T) {
	t.Parallel()
	url := servertest.NATS(t)
	js := dial(t, url)
	first := servertest.Start(t, testenv.SQLite(t), twoShards, on(url))
	id := open(t, first.Client, "ours")
	onBroker(t, first, "search")
	second := servertest.Start(t, restoredCopy(t, first), twoShards, on(url))
	second.CLI("switch", "counts", "off")

	contains(t, second.CLI("topics", "take-over"), "another copy")
	send(t, js, "batch", id, 100)
	brokerRefuses(t, first)
	second.CLI("switch", "counts", "on")
	awaitViews(t, second.Client, id, 100)
	awaitViews(t, first.Client, id, 0)
	contains(t, second.CLI("groups"), "search")
}

func TestAnEmbeddedBrokerGoesToARestoredStoreAndToNoOther(t *testing.T) {
	t.Parallel()
	first := servertest.Start(t, testenv.SQLite(t), twoShards)
	id := open(t, first.Client, "ours")
	copied := restoredCopy(t, first)
	first.CLI("switch", "counts", "off")
	send(t, dial(t, brokerOf(t, first.Client), nats.Token(first.Token(auth.Principal{Role: auth.Service}))), "batch", id, 3)
	first.Stop()
	withItsBroker := func(c *server.Config) {
		testenv.OK(t, os.CopyFS(filepath.Join(c.DataDir, "broker"), os.DirFS(filepath.Join(first.Config.DataDir, "broker"))))
	}

	unrelated := servertest.Start(t, testenv.SQLite(t), twoShards, withItsBroker)
	brokerRefuses(t, unrelated)
	_, err := nats.Connect(unrelated.Broker.Address(), nats.Token(tokenOf(unrelated.Client, "search")))
	testenv.Is(t, err, nats.ErrAuthorization)

	restored := servertest.Start(t, copied, twoShards, withItsBroker)
	awaitViews(t, restored.Client, id, 3)
}

func TestAStoreOfFormat1KeepsItsBrokerAndItsTotalsHaveOneTime(t *testing.T) {
	t.Parallel()
	packed, err := zip.OpenReader("../../server/format/testdata/1.zip")
	testenv.OK(t, err)
	defer packed.Close()
	s := servertest.Start(t, sqldb.URL{}, func(c *server.Config) { testenv.OK(t, os.CopyFS(c.DataDir, packed)) })
	totals := logOf(t, s.Client, topicv1.CountsTopic)
	if len(totals) == 0 || totals[0].Time.Unix() <= 0 {
		t.Fatalf("the totals are %v", totals)
	}
	var got record
	follow(t, configOf(t, s.Client, "ranking"), topicv1.CountsTopic, got.add)
	got.equal(t, totals)
}

func TestTotalsOfFormat1ArePublishedAgain(t *testing.T) {
	t.Parallel()
	url, store := servertest.NATS(t), testenv.SQLite(t)
	js := dial(t, url)
	s := servertest.Start(t, store, twoShards, oneShard, on(url))
	id := open(t, s.Client, "one")
	brokerOf(t, s.Client)
	send(t, js, "batch", id, 1)
	stream, err := js.Stream(t.Context(), "GAOJIAN_ARCHIVE_COUNTS_V1")
	testenv.OK(t, err)
	awaitTotals := func() (msg *jetstream.RawStreamMsg) {
		testenv.Eventually(t, func() (err error) {
			msg, err = stream.GetLastMsgForSubject(t.Context(), "gaojian.archive.counts.v1.0."+id)
			if err == nil && !strings.Contains(string(msg.Data), "totals_version") {
				return fmt.Errorf("the broker has %s", msg.Data)
			}
			return err
		})
		return msg
	}
	now := awaitTotals()
	upgrade := func() {
		s.Stop()
		header := nats.Header{topicv1.IDHeader: {id + "-22-2"}, broker.ResumeHeader: now.Header[broker.ResumeHeader]}
		_, err = js.PublishMsg(t.Context(), &nats.Msg{Subject: now.Subject, Header: header, Data: []byte(`{"data":{"version":"22"}}`)})
		testenv.OK(t, err)
		s = servertest.Start(t, store, twoShards, oneShard, on(url))
		awaitTotals()
	}
	const resyncs = "gaojian.archive.counts.v1.0.resync"
	upgrade()
	_, err = stream.GetLastMsgForSubject(t.Context(), resyncs)
	testenv.Is(t, err, jetstream.ErrMsgNotFound)

	// A group may hold version 22, and must be told to forget it before the new totals come.
	_, err = stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "ranking"})
	testenv.OK(t, err)
	upgrade()
	resync, err := stream.GetLastMsgForSubject(t.Context(), resyncs)
	testenv.OK(t, err)
	testenv.Equal(t, "the totals follow the resync", awaitTotals().Sequence, resync.Sequence+1)
}

func TestTheShadowStreamsGoWithTheRealOnes(t *testing.T) {
	t.Parallel()
	url := servertest.NATS(t)
	js := dial(t, url)
	shadowOf := func(s *servertest.Server) string { return s.Token(auth.Principal{Role: auth.Admin, Shadow: true}) }
	groups := func(s *servertest.Server) string { return s.REST(shadowOf(s), "GET /v1/groups", "").Body }
	usesThem := func(s *servertest.Server) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if body := groups(s); !strings.Contains(body, string(topicv1.InteractionsTopic)) {
				return errors.New(body)
			}
			return nil
		})
	}
	clearShadow := func(s *servertest.Server) (left bool) {
		t.Helper()
		_, err := apiv1.NewShadowServiceClient(s.Conn).ClearShadow(client.WithToken(t.Context(), shadowOf(s)), new(apiv1.ClearShadowRequest))
		testenv.OK(t, err)
		var names []string
		for name := range js.StreamNames(t.Context()).Name() {
			names = append(names, name)
		}
		return slices.Contains(names, "GAOJIAN-SHADOW_PARKED")
	}

	first := servertest.Start(t, testenv.SQLite(t), oneShard, on(url))
	brokerOf(t, first.Client)
	staging := servertest.Start(t, testenv.SQLite(t), oneShard, on(url))
	testenv.Eventually(t, func() error { // Its shadow store comes first.
		if body := groups(staging); !strings.Contains(body, string(broker.ErrForeign.Reason)) {
			return errors.New(body)
		}
		return nil
	})
	usesThem(first)
	testenv.Equal(t, "streams are left after the other's clearing", clearShadow(staging), true)

	staging.CLI("topics", "take-over")
	usesThem(staging)
	testenv.Equal(t, "streams are left after the owner's clearing", clearShadow(staging), false)
}

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	watermillnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/projections/list"
)

// forwarding is the conventional server with a broker of its own, as ours has.
type forwarding struct {
	Store database
	Port  int
	// Models adds a handler for each read model. They share the outbox, so the
	// broker is then fed by a plain handler, which spares the forwarder's envelope.
	Models bool
}

var forwardingProgram = newProgram("forwarding", func(ctx context.Context, h host, f forwarding) error {
	broker := must(natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: f.Port, JetStream: true, StoreDir: h.DataDir, NoSigs: true}))
	broker.Start()
	defer broker.Shutdown()
	publisher, store := openForwardedStream(ctx, broker), openBaseline(ctx, f.Store)
	defer store.db.Close()

	router, outbox := message.NewDefaultRouter(nil), store.subscriber("broker")
	if f.Models {
		router.AddHandler("broker", outboxTopic, outbox, outboxTopic, publisher, message.PassthroughHandler)
		store.addModels(ctx, router, filepath.Join(h.DataDir, "list.db"))
	} else {
		store.decorate = enveloped
		must(forwarder.NewForwarder(outbox, publisher, watermill.NopLogger{}, forwarder.Config{ForwarderTopic: outboxTopic, Router: router}))
	}
	return h.serveBeside(ctx, store.service(), router.Run)
})

func enveloped(p message.Publisher) message.Publisher {
	return forwarder.NewPublisher(p, forwarder.PublisherConfig{ForwarderTopic: outboxTopic})
}

func openForwardedStream(ctx context.Context, broker *natsserver.Server) message.Publisher {
	if !broker.ReadyForConnections(time.Minute) {
		ok(errors.New("the broker did not start"))
	}
	conn := must(nats.Connect("", nats.InProcessServer(broker), nats.NoReconnect()))
	must(must(jetstream.New(conn)).CreateStream(ctx, jetstream.StreamConfig{Name: outboxTopic}))
	return must(watermillnats.NewPublisherWithNatsConn(conn, watermillnats.PublisherPublishConfig{
		Marshaler: new(watermillnats.NATSMarshaler), SubjectCalculator: watermillnats.DefaultSubjectCalculator, JetStream: watermillnats.JetStreamConfig{TrackMsgId: true},
	}, nil))
}

func (b *baselineStore) subscriber(group string) message.Subscriber {
	s := must(wsql.NewSubscriber(wsql.BeginnerFromStdSQL(b.db), wsql.SubscriberConfig{
		ConsumerGroup: group, PollInterval: 10 * time.Millisecond, RetryInterval: 10 * time.Millisecond,
		SchemaAdapter: outboxSchema, OffsetsAdapter: wsql.DefaultMySQLOffsetsAdapter{},
	}, nil))
	ok(s.SubscribeInitialize(outboxTopic))
	return s
}

// addModels keeps a list in SQLite and a C side in MySQL, as ours does.
func (b *baselineStore) addModels(ctx context.Context, router *message.Router, listFile string) {
	lists := must(sql.Open("sqlite", listFile+"?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)"))
	must(lists.ExecContext(ctx, `CREATE TABLE list (aid INTEGER PRIMARY KEY, mid, state, created_at, search, doc);
		CREATE INDEX list_state ON list (mid, state, created_at)`))
	must(b.db.ExecContext(ctx, "CREATE TABLE public (aid BIGINT PRIMARY KEY, doc MEDIUMBLOB NOT NULL)"))
	add := func(name string, project func(*message.Message, *apiv1.Archive) error) {
		router.AddConsumerHandler(name, outboxTopic, b.subscriber(name), func(m *message.Message) error {
			a := new(apiv1.Archive)
			if err := proto.Unmarshal(m.Payload, a); err != nil {
				return err
			}
			return project(m, a)
		})
	}
	add("list", func(m *message.Message, a *apiv1.Archive) error {
		_, err := lists.ExecContext(m.Context(), "REPLACE INTO list VALUES (?, ?, ?, ?, ?, ?)",
			a.GetAid(), a.GetMid(), int(a.GetState()), a.GetCreatedAt().GetSeconds(), list.RowOf(a).Search, []byte(m.Payload))
		return err
	})
	add("public", func(m *message.Message, a *apiv1.Archive) error {
		if a.GetState() != apiv1.State_STATE_OPEN {
			return nil
		}
		// In the subscriber's transaction, a batch of rows shares one commit.
		tx, _ := wsql.TxFromContext(m.Context())
		_, err := tx.ExecContext(m.Context(), "REPLACE INTO public VALUES (?, ?)", a.GetAid(), []byte(m.Payload))
		return err
	})
}

// forwarded is a running baseline, with its database and a subscriber.
type forwarded struct {
	*process
	db      *sql.DB
	arrived *arrivals
}

func (r *run) startForwarding(ctx context.Context, models bool) forwarded {
	settings := forwarding{Store: r.newDatabase(ctx), Port: freeAddress(ctx).Port, Models: models}
	f := forwarded{process: forwardingProgram.start(ctx, r, settings), db: settings.Store.open(1)}
	r.closeAtEnd(f.db)
	f.arrived = r.subscribe(ctx, "127.0.0.1:"+strconv.Itoa(settings.Port), "", outboxTopic, func(msg jetstream.Msg) (int64, error) {
		var a apiv1.Archive
		err := proto.Unmarshal(msg.Data(), &a)
		return a.GetAid(), err
	})
	f.arrived.sent, f.arrived.logf = f.catchUp, r.logf
	return f
}

// backlog writes changes to the outbox in a transaction, so that they all appear at its commit.
func (f forwarded) backlog(ctx context.Context, rows []*apiv1.ImportRow) *sql.Tx {
	tx := must(f.db.BeginTx(ctx, nil))
	// Left open by a failure, it would keep the database from being dropped.
	f.run.cleanup(func(context.Context) error { _ = tx.Rollback(); return nil })
	outbox := enveloped(must(wsql.NewPublisher(wsql.TxFromStdSQL(tx), wsql.PublisherConfig{SchemaAdapter: outboxSchema}, nil)))
	for some := range slices.Chunk(rows, 500) {
		var messages []*message.Message
		for _, row := range some {
			messages = append(messages, message.NewMessage(watermill.NewUUID(), must(proto.Marshal(archiveOf(row)))))
		}
		ok(outbox.Publish(outboxTopic, messages...))
	}
	return tx
}

// catchUp returns once every handler has acknowledged the whole outbox.
func (f forwarded) catchUp(ctx context.Context) {
	behind := fmt.Sprintf("SELECT COUNT(*) FROM watermill_offsets_%[1]s WHERE COALESCE(offset_acked, 0) < (SELECT MAX(`offset`) FROM watermill_%[1]s)", outboxTopic)
	ok(pollDelivery(ctx, func() (bool, error) {
		var handlers int
		err := f.db.QueryRowContext(ctx, behind).Scan(&handlers)
		return handlers == 0, err
	}))
}

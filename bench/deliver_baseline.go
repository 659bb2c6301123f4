package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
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
	"golang.org/x/sync/errgroup"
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
	broker, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: f.Port, JetStream: true, StoreDir: h.dataDir, NoSigs: true})
	if err != nil {
		return err
	}
	broker.Start()
	defer broker.Shutdown()
	publisher, err := openForwardedStream(ctx, broker)
	if err != nil {
		return err
	}
	store, err := openBaseline(ctx, f.Store)
	if err != nil {
		return err
	}
	defer store.db.Close()

	router := message.NewDefaultRouter(nil)
	outbox, err := store.subscriber("broker")
	if err != nil {
		return err
	}
	if f.Models {
		router.AddHandler("broker", outboxTopic, outbox, outboxTopic, publisher, message.PassthroughHandler)
		err = store.addModels(ctx, router, filepath.Join(h.dataDir, "list.db"))
	} else {
		store.decorate = enveloped
		_, err = forwarder.NewForwarder(outbox, publisher, watermill.NopLogger{}, forwarder.Config{ForwarderTopic: outboxTopic, Router: router})
	}
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return router.Run(ctx) })
	running.Go(func() error { return h.serve(ctx, store.service()) })
	return running.Wait()
})

func enveloped(p message.Publisher) message.Publisher {
	return forwarder.NewPublisher(p, forwarder.PublisherConfig{ForwarderTopic: outboxTopic})
}

func openForwardedStream(ctx context.Context, broker *natsserver.Server) (message.Publisher, error) {
	if !broker.ReadyForConnections(time.Minute) {
		return nil, errors.New("the broker did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(broker), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: outboxTopic}); err != nil {
		return nil, err
	}
	return watermillnats.NewPublisherWithNatsConn(conn, watermillnats.PublisherPublishConfig{
		Marshaler: new(watermillnats.NATSMarshaler), SubjectCalculator: watermillnats.DefaultSubjectCalculator, JetStream: watermillnats.JetStreamConfig{TrackMsgId: true},
	}, nil)
}

func (b *baselineStore) subscriber(group string) (message.Subscriber, error) {
	s, err := wsql.NewSubscriber(wsql.BeginnerFromStdSQL(b.db), wsql.SubscriberConfig{
		ConsumerGroup: group, PollInterval: 10 * time.Millisecond, RetryInterval: 10 * time.Millisecond,
		SchemaAdapter: outboxSchema, OffsetsAdapter: wsql.DefaultMySQLOffsetsAdapter{},
	}, nil)
	if err != nil {
		return nil, err
	}
	return s, s.SubscribeInitialize(outboxTopic)
}

// addModels keeps a list in SQLite and a C side in MySQL, as ours does.
func (b *baselineStore) addModels(ctx context.Context, router *message.Router, listFile string) error {
	lists, err := sql.Open("sqlite", listFile+"?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)")
	if err != nil {
		return err
	}
	_, listErr := lists.ExecContext(ctx, `CREATE TABLE list (aid INTEGER PRIMARY KEY, mid, state, created_at, search, doc);
		CREATE INDEX list_state ON list (mid, state, created_at)`)
	_, publicErr := b.db.ExecContext(ctx, "CREATE TABLE public (aid BIGINT PRIMARY KEY, doc MEDIUMBLOB NOT NULL)")
	if err := errors.Join(listErr, publicErr); err != nil {
		return err
	}
	for name, project := range map[string]func(*message.Message, *apiv1.Archive) (sql.Result, error){
		"list": func(m *message.Message, a *apiv1.Archive) (sql.Result, error) {
			return lists.ExecContext(m.Context(), "REPLACE INTO list VALUES (?, ?, ?, ?, ?, ?)",
				a.GetAid(), a.GetMid(), int(a.GetState()), a.GetCreatedAt().GetSeconds(), list.RowOf(a).Search, []byte(m.Payload))
		},
		"public": func(m *message.Message, a *apiv1.Archive) (sql.Result, error) {
			if a.GetState() != apiv1.State_STATE_OPEN {
				return nil, nil
			}
			// In the subscriber's transaction, a batch of rows shares one commit.
			tx, _ := wsql.TxFromContext(m.Context())
			_, err := tx.ExecContext(m.Context(), "REPLACE INTO public VALUES (?, ?)", a.GetAid(), []byte(m.Payload))
			return nil, err
		},
	} {
		outbox, err := b.subscriber(name)
		if err != nil {
			return err
		}
		router.AddConsumerHandler(name, outboxTopic, outbox, func(m *message.Message) error {
			a := new(apiv1.Archive)
			if err := proto.Unmarshal(m.Payload, a); err != nil {
				return err
			}
			_, err := project(m, a)
			return err
		})
	}
	return nil
}

// forwarded is a running baseline, with its database and a subscriber.
type forwarded struct {
	*process
	db      *sql.DB
	arrived *arrivals
}

func (r *run) startForwarding(ctx context.Context, models bool) (f forwarded, err error) {
	free, err := freeAddress(ctx)
	if err != nil {
		return f, err
	}
	settings := forwarding{Port: free.Port, Models: models}
	if settings.Store, err = r.newDatabase(ctx); err != nil {
		return f, err
	}
	if f.process, err = forwardingProgram.start(ctx, r, settings); err != nil {
		return f, err
	}
	if f.db, err = settings.Store.open(1); err != nil {
		return f, err
	}
	r.cleanup(func(context.Context) error { return f.db.Close() })
	f.arrived, err = r.subscribe(ctx, "127.0.0.1:"+strconv.Itoa(settings.Port), "", outboxTopic, func(msg jetstream.Msg) (int64, error) {
		var a apiv1.Archive
		err := proto.Unmarshal(msg.Data(), &a)
		return a.GetAid(), err
	})
	if err == nil {
		f.arrived.sent, f.arrived.logf = f.catchUp, r.logf
	}
	return f, err
}

// backlog writes changes to the outbox in a transaction, so that they all appear at its commit.
func (f forwarded) backlog(ctx context.Context, rows []*apiv1.ImportRow) (commit func() error, err error) {
	tx, err := f.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	outbox, err := wsql.NewPublisher(wsql.TxFromStdSQL(tx), wsql.PublisherConfig{SchemaAdapter: outboxSchema}, nil)
	var messages []*message.Message
	for i, row := range rows {
		payload, failed := proto.Marshal(&apiv1.Archive{
			Aid: row.GetAid(), Mid: row.GetMid(), Title: row.GetTitle(), Description: row.GetDescription(), Tags: row.GetTags(),
			CategoryId: row.GetCategoryId(), CoverUrl: row.GetCoverUrl(), Parts: row.GetParts(), CreatedAt: row.GetCreatedAt(),
		})
		if err = errors.Join(err, failed); err != nil {
			break
		}
		if messages = append(messages, message.NewMessage(watermill.NewUUID(), payload)); len(messages) == 500 || i == len(rows)-1 {
			err, messages = enveloped(outbox).Publish(outboxTopic, messages...), nil
		}
	}
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx.Commit, nil
}

// catchUp returns once every handler has acknowledged the whole outbox.
func (f forwarded) catchUp(ctx context.Context) error {
	behind := fmt.Sprintf("SELECT COUNT(*) FROM watermill_offsets_%[1]s WHERE COALESCE(offset_acked, 0) < (SELECT MAX(`offset`) FROM watermill_%[1]s)", outboxTopic)
	return poll(ctx, func() (bool, error) {
		var handlers int
		err := f.db.QueryRowContext(ctx, behind).Scan(&handlers)
		return handlers == 0, err
	})
}

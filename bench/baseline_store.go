package main

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/go-sql-driver/mysql"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

const (
	baselinePool = 64
	// outboxTopic carries an encoded apiv1.Archive for each change.
	outboxTopic = "archives"
)

// outboxSchema stores payloads as bytes, which costs MySQL less than the default of JSON.
var outboxSchema = textMetadata{wsql.DefaultMySQLSchema{GeneratePayloadType: func(string) string { return "MEDIUMBLOB" }}}

// textMetadata sends a message's metadata as text: interpolated bytes are binary, which a JSON column refuses.
type textMetadata struct{ wsql.DefaultMySQLSchema }

func (s textMetadata) InsertQuery(params wsql.InsertQueryParams) (wsql.Query, error) {
	query, err := s.DefaultMySQLSchema.InsertQuery(params)
	for i := 2; i < len(query.Args); i += 3 {
		query.Args[i] = fmt.Sprintf("%s", query.Args[i])
	}
	return query, err
}

var baselineTables = []string{
	`CREATE TABLE IF NOT EXISTS requests (
		request BINARY(16) PRIMARY KEY, digest BINARY(16) NOT NULL, aid BIGINT NOT NULL)`,
	`CREATE TABLE IF NOT EXISTS archives (
		aid BIGINT PRIMARY KEY, facts BLOB NOT NULL, content MEDIUMBLOB NOT NULL, live_content MEDIUMBLOB, reject_reason TEXT NOT NULL)`,
}

const (
	insertRequest = "INSERT INTO requests VALUES (?, ?, ?)"
	selectRequest = "SELECT digest, aid FROM requests WHERE request = ?"
	selectArchive = "SELECT aid, facts, content, live_content, reject_reason FROM archives WHERE aid = ? FOR UPDATE"
	insertArchive = "INSERT INTO archives (facts, content, live_content, reject_reason, aid) VALUES (?, ?, ?, ?, ?)"
	updateArchive = "UPDATE archives SET facts = ?, content = ?, live_content = ?, reject_reason = ? WHERE aid = ?"
)

// baselineStore is the conventional design: a transaction for each command, which
// stores the request's key, the archive's state and a message in an outbox. It
// decides with Gaojian's own rules, so that only the storage differs.
type baselineStore struct {
	db         *sql.DB
	prepared   statements
	aids, cids *idgen.Generator
	// decorate wraps each transaction's publisher, as Watermill's forwarder needs.
	decorate func(message.Publisher) message.Publisher
}

func openBaseline(ctx context.Context, at database) *baselineStore {
	db := at.open(baselinePool)
	outbox := must(outboxSchema.SchemaInitializingQueries(wsql.SchemaInitializingQueriesParams{Topic: outboxTopic}))
	for _, table := range append([]string{outbox[0].Query}, baselineTables...) {
		must(db.ExecContext(ctx, table))
	}
	publish := must(outboxSchema.InsertQuery(wsql.InsertQueryParams{Topic: outboxTopic, Msgs: []*message.Message{message.NewMessage("", nil)}}))
	prepared := prepareAll(ctx, db, insertRequest, selectRequest, selectArchive, insertArchive, updateArchive, publish.Query)
	soleNode := func(context.Context) (idgen.Block, error) {
		return idgen.Block{From: idgen.TickAt(time.Now()), Until: idgen.TickAt(time.Now().Add(24 * time.Hour))}, nil
	}
	return &baselineStore{
		db: db, prepared: prepared, aids: idgen.NewGenerator(soleNode), cids: idgen.NewGenerator(soleNode),
		decorate: func(p message.Publisher) message.Publisher { return p },
	}
}

func (b *baselineStore) execute(ctx context.Context, request dbproxy.Request, caller auth.Principal, aid idgen.AID, cmd archive.Command) (*apiv1.Archive, error) {
	if err := cmd.Validate(); err != nil {
		return nil, err
	}
	given := archive.Given{Now: eventlog.TimeOf(time.Now())}
	for range archive.CIDsWanted(cmd) {
		cid, err := b.cids.Next(ctx)
		if err != nil {
			return nil, err
		}
		given.CIDs = append(given.CIDs, idgen.CID(cid))
	}

	// Watching a context costs database/sql and the driver a goroutine's wake for each statement.
	ctx = context.WithoutCancel(ctx)
	tx, err := b.prepared.begin(ctx, b.db)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()

	// The key goes first, so that the archive's row is locked for as short a time as can be.
	_, err = tx.ExecContext(ctx, insertRequest, request.Key[:], request.Digest[:], aid)
	if errors.Is(err, &mysql.MySQLError{Number: 1062}) {
		return replay(ctx, tx, request)
	} else if err != nil {
		return nil, err
	}
	before := archive.Archive{AID: aid}
	if _, submitting := cmd.(archive.Submit); !submitting {
		if before, err = lockArchive(ctx, tx, aid); err != nil {
			return nil, err
		}
		if !caller.Staff() && before.MID() != caller.MID {
			return nil, archive.ErrNotFound
		}
	}
	given.Next = eventlog.Position(before.Version()) + 1
	after, err := archive.Decide(before, cmd, given)
	if err != nil {
		return nil, err
	}
	if err := saveArchive(ctx, tx, after.Archive, before.Exists()); err != nil {
		return nil, err
	}
	view := after.OwnerView(archive.Counts{})
	if err := b.publish(tx, view); err != nil {
		return nil, err
	}
	return view, tx.Commit()
}

// replay answers a retry with the archive as it is now.
func replay(ctx context.Context, tx preparedTx, request dbproxy.Request) (*apiv1.Archive, error) {
	var (
		digest []byte
		aid    idgen.AID
	)
	if err := tx.QueryRowContext(ctx, selectRequest, request.Key[:]).Scan(&digest, &aid); err != nil {
		return nil, err
	}
	if !bytes.Equal(digest, request.Digest[:]) {
		return nil, dbproxy.ErrRequestReused
	}
	a, err := lockArchive(ctx, tx, aid)
	if err != nil {
		return nil, err
	}
	return a.OwnerView(archive.Counts{}), nil
}

func lockArchive(ctx context.Context, tx preparedTx, aid idgen.AID) (a archive.Archive, err error) {
	var facts, content, live []byte
	err = tx.QueryRowContext(ctx, selectArchive, aid).
		Scan(&a.AID, &facts, &content, &live, &a.Reasons.Reject)
	if errors.Is(err, sql.ErrNoRows) {
		return a, archive.ErrNotFound
	} else if err != nil {
		return a, err
	}
	if a.State, err = archive.DecodeState(facts); err != nil {
		return a, err
	}
	if a.Content, err = archive.DecodeContent(content); live != nil && err == nil {
		a.LiveContent, err = archive.DecodeContent(live)
	} else if a.Live().Exists() {
		a.LiveContent = a.Content
	}
	return a, err
}

func saveArchive(ctx context.Context, tx preparedTx, a archive.Archive, exists bool) (err error) {
	marshal := func(m proto.Message) []byte {
		encoded, failed := proto.Marshal(m)
		err = errors.Join(err, failed)
		return encoded
	}
	var live []byte // kept only while it differs from the content
	if a.Live().Exists() && a.Pending().Exists() {
		live = marshal(a.LiveContent)
	}
	facts, content := marshal(a.Facts()), marshal(a.Content)
	if err != nil {
		return err
	}
	statement := insertArchive
	if exists {
		statement = updateArchive
	}
	_, err = tx.ExecContext(ctx, statement, facts, content, live, a.Reasons.Reject, a.AID)
	return err
}

func (b *baselineStore) publish(tx preparedTx, view *apiv1.Archive) error {
	payload, err := proto.Marshal(view)
	if err != nil {
		return err
	}
	outbox, err := wsql.NewPublisher(outboxTx{wsql.TxFromStdSQL(tx.Tx), tx}, wsql.PublisherConfig{SchemaAdapter: outboxSchema}, nil)
	if err != nil {
		return err
	}
	return b.decorate(outbox).Publish(outboxTopic, message.NewMessage(watermill.NewUUID(), payload))
}

package broker

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	createConsumer = "$JS.API.CONSUMER.CREATE."
	// accountInfo gives JetStream's limits and totals, and no names. Some clients ask for it before anything else.
	accountInfo = "$JS.API.INFO"
	// checkedCreate is where requests to create a consumer arrive from other accounts, to be checked.
	checkedCreate = "gate."
)

// authenticator lets the holders of our tokens into the embedded broker.
//
// Permissions on subjects are not enough: JetStream sends replies and deliveries
// wherever a client asks, which could be a topic's subject or another's inbox. So
// each caller gets an account of its own, which imports only what it may call.
type authenticator struct {
	broker *Broker
	server *server.Server
	secret string        // for this process's own connection
	open   chan struct{} // closed once there is something to import

	accounts sync.Mutex
	tokens   sync.Map // by the id of the client that gave it
}

// export offers the JetStream calls that callers' accounts may import.
func (a *authenticator) export(conn *nats.Conn) error {
	for _, subject := range []string{
		checkedCreate + ">", durableIn + ">", accountInfo, "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*", "$JS.ACK.>",
		"$JS.API.CONSUMER.INFO.*.*", "$JS.API.CONSUMER.DELETE.*.*", "$JS.API.CONSUMER.MSG.NEXT.*.*", "$JS.API.CONSUMER.UNPIN.*.*",
	} {
		replies := server.Singleton
		if strings.Contains(subject, ".NEXT.") {
			replies = server.Streamed
		}
		if err := a.server.GlobalAccount().AddServiceExportWithResponse(subject, replies, nil); err != nil {
			return err
		}
	}
	// A caller that gets no reply times out and asks again.
	if _, err := conn.Subscribe(checkedCreate+">", func(request *nats.Msg) { _ = request.Respond(createPullConsumer(conn, request)) }); err != nil {
		return err
	}
	return conn.Flush()
}

// createPullConsumer refuses push consumers, which could deliver into a topic.
func createPullConsumer(conn *nats.Conn, request *nats.Msg) []byte {
	var create server.CreateConsumerRequest
	err := json.Unmarshal(request.Data, &create)
	if err == nil && create.Config.DeliverSubject != "" {
		err = errors.New("only pull consumers are allowed")
	}
	if err == nil {
		var reply *nats.Msg
		if reply, err = conn.Request(createConsumer+strings.TrimPrefix(request.Subject, checkedCreate), request.Data, callTimeout); err == nil {
			return reply.Data
		}
	}
	refusal, _ := json.Marshal(server.ApiResponse{Error: server.NewJSConsumerCreateError(err)}) // Strings and numbers cannot fail.
	return refusal
}

// Check implements server.Authentication. A client gives its token alone, or
// the name of one of its groups as the user and the token as the password.
func (a *authenticator) Check(client server.ClientAuthentication) bool {
	given := client.GetOpts()
	if subtle.ConstantTimeCompare([]byte(given.Token), []byte(a.secret)) == 1 {
		client.RegisterUser(&server.User{Username: "gaojian", Account: a.server.GlobalAccount()})
		return true
	}
	token := cmp.Or(given.Password, given.Token)
	user, err := a.admit(topicv1.Group(given.Username), token)
	if err != nil {
		a.broker.Log.Warn("the broker refused a client", "from", client.RemoteAddress(), "error", err)
		return false
	}
	client.RegisterUser(user)
	a.tokens.Store(client.GetID(), token)
	return true
}

// watch drops the clients whose tokens are no longer good, until ctx ends.
func (a *authenticator) watch(ctx context.Context) {
	for retry.Sleep(ctx, retryPause) == nil {
		a.tokens.Range(func(key, token any) bool {
			id := key.(uint64)
			if a.server.GetClient(id) == nil {
				a.tokens.Delete(id)
			} else if _, err := a.broker.Identify(ctx, token.(string)); err != nil && fault.From(err).Code == fault.Unauthenticated {
				_ = a.server.DisconnectClientByID(id) // It fails if the client has just left.
			}
			return true
		})
	}
}

func (a *authenticator) admit(group topicv1.Group, token string) (*server.User, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	caller, err := a.broker.Identify(ctx, token)
	if err != nil {
		return nil, err
	}
	group = cmp.Or(group, topicv1.GroupOf(caller.Subject))
	allowed := []string{accountInfo}
	switch {
	case caller.Right == SendInteractions:
		allowed = append(allowed, a.broker.Names.Subject(topicv1.InteractionsTopic))
	case caller.Right != ReadAsOwnGroups && caller.Right != ReadAsAnyGroup:
		return nil, fmt.Errorf("%s has no right to the broker", caller.Actor)
	case group.Validate() != nil || caller.Right != ReadAsAnyGroup && !group.OwnedBy(caller.Subject):
		return nil, fmt.Errorf("%s may use only the groups %s and %[2]s+SUFFIX", caller.Actor, topicv1.GroupOf(caller.Subject))
	default:
		for _, topic := range topicv1.Catalog() {
			if caller.Right == ReadAsAnyGroup || topic.OpenTo(caller.Topics) {
				allowed = append(allowed, a.broker.Permissions(topic.Topic, group)...)
			}
		}
	}

	select {
	case <-a.open:
	case <-time.After(callTimeout):
		return nil, ErrDown
	}
	// What another store left in the directory must not pass for this one's.
	if err := a.broker.confirm(ctx); errors.Is(err, ErrForeign) {
		return nil, err
	}
	account, err := a.account(fmt.Sprintf("%s:%s:%s:%s", caller.Right, topicv1.GroupOf(caller.Subject), topicv1.GroupOf(string(group)), topicv1.GroupOf(strings.Join(caller.Topics, "\n"))), allowed)
	return &server.User{
		Username: string(group), Account: account, ConnectionDeadline: caller.Expires,
		Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: allowed},
			Subscribe: &server.SubjectPermission{Allow: []string{nats.InboxPrefix + ">"}},
		},
	}, err
}

// account returns the account of a name. A new one imports the subjects that are allowed.
func (a *authenticator) account(name string, allowed []string) (*server.Account, error) {
	a.accounts.Lock()
	defer a.accounts.Unlock()
	account, isNew := a.server.LookupOrRegisterAccount(name)
	if isNew {
		for _, from := range allowed {
			to := from
			if consumer, creates := strings.CutPrefix(from, createConsumer); creates {
				to = checkedCreate + consumer
			} else if strings.HasPrefix(from, a.broker.Names.String()+".") {
				to = durableIn + from
			}
			if err := account.AddServiceImport(a.server.GlobalAccount(), from, to); err != nil {
				return nil, err
			}
		}
	}
	return account, nil
}

// Permissions returns the subjects to which a group must publish to read a topic.
func (b *Broker) Permissions(topic topicv1.Topic, group topicv1.Group) []string {
	n := b.Names
	stream, replays := n.Stream(topic), n.ParkingStream()+"."+group.ReplayConsumer(topic)
	allowed := []string{
		"$JS.API.STREAM.INFO." + stream, "$JS.API.STREAM.MSG.GET." + stream, n.Parked(topic, group, "*"),
		// The server holds the consumer's filter to the one in this subject.
		createConsumer + replays + "." + n.Replayed(topic, group, "*"),
	}
	consumers := []string{stream + "." + string(group)}
	for partition := range b.Partitions {
		consumers = append(consumers, stream+"."+group.Consumer(partition))
	}
	for _, c := range consumers {
		allowed = append(allowed, createConsumer+c, createConsumer+c+".>")
	}
	for _, c := range append(consumers, replays) {
		allowed = append(allowed, "$JS.API.CONSUMER.INFO."+c, "$JS.API.CONSUMER.DELETE."+c, "$JS.API.CONSUMER.MSG.NEXT."+c, "$JS.API.CONSUMER.UNPIN."+c,
			"$JS.ACK."+c+".*.*.*.*.*", "$JS.ACK.*.*."+c+".*.*.*.*.>") // the two forms of an acknowledgement
	}
	return allowed
}

package acceptance_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

const mirrorGroup = "mirror"

// mirror is a downstream team's copy of the public titles. It compares no versions, so it believes any event that comes late.
type mirror struct {
	t      *testing.T
	server *servertest.Server
	stop   func()

	mu      sync.Mutex
	titles  map[idgen.AID]string
	parking bool // it fails to take in archives that open
}

func newMirror(t *testing.T, s *servertest.Server) *mirror {
	m := &mirror{t: t, titles: map[idgen.AID]string{}}
	m.start(s)
	return m
}

func (m *mirror) start(s *servertest.Server) {
	m.server = s
	<-s.Broker.Ready()
	sub, err := subscriber.New(subscriber.Config{
		URL: s.Broker.Address(), Token: s.Token(auth.Principal{Role: auth.Subscriber, Subject: mirrorGroup}), Group: mirrorGroup,
		Backoff: time.Millisecond, Takeover: time.Second, Logger: testenv.Logger(m.t),
	})
	testenv.OK(m.t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(m.t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := sub.Run(ctx, topicv1.PublicTopic, subscriber.Dispatch(m.handle)); err != nil && ctx.Err() == nil {
			m.t.Errorf("the subscriber: %v", err)
		}
	})
	m.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		_ = sub.Close()
	})
	m.t.Cleanup(m.stop)
}

func (m *mirror) handle(_ context.Context, e topicv1.Event) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch data := e.Data.(type) {
	case *topicv1.PublicArchive:
		if m.parking {
			return true, subscriber.ErrPermanent
		}
		m.titles[idgen.AID(data.GetAid())] = data.GetTitle()
	case *topicv1.ClosedArchive:
		delete(m.titles, idgen.AID(data.GetAid()))
	case *topicv1.Resync:
		maps.DeleteFunc(m.titles, func(aid idgen.AID, _ string) bool { return int(aid.Shard(2)) == e.Partition })
	}
	return true, nil
}

func (m *mirror) title(aid idgen.AID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.titles[aid]
}

// toggleParking starts to park events, or else stops that and replays them.
func (m *mirror) toggleParking() {
	m.catchUp()
	m.mu.Lock()
	m.parking = !m.parking
	replay := !m.parking
	m.mu.Unlock()
	if replay {
		m.server.CLI("groups", "replay", mirrorGroup)
	}
}

// catchUp returns once the topics are published, and the mirror has dealt with all of its events.
func (m *mirror) catchUp() {
	m.t.Helper()
	s := m.server
	testenv.Eventually(m.t, func() error {
		for _, lag := range s.Lags.Measure(m.t.Context()) {
			if _, isTopic := topicv1.Topic(lag.Follower).Describe(); isTopic && (!lag.Known || lag.Entries > 0 || lag.Problem != nil) {
				return fmt.Errorf("%+v", lag)
			}
		}
		reply, err := apiv1.NewTopicServiceClient(s.Conn).ListGroups(s.As(auth.Admin), new(apiv1.ListGroupsRequest))
		if !slices.ContainsFunc(reply.GetGroups(), func(g *apiv1.Group) bool { return g.GetName() == mirrorGroup && g.GetLag() == 0 }) {
			return errors.Join(err, fmt.Errorf("the groups are %v", reply.GetGroups()))
		}
		return nil
	})
}

// snapshotTitles returns the titles in the first snapshot that a subscriber gets.
func snapshotTitles(t *testing.T, s *servertest.Server) map[idgen.AID]string {
	t.Helper()
	var page struct{ Events []json.RawMessage }
	testenv.Eventually(t, func() error {
		reply := s.REST(s.Token(auth.Principal{Role: auth.Subscriber}), "GET /v1/events:snapshot?page_size=1000", "")
		if reply.Status != http.StatusOK {
			return fmt.Errorf("the snapshot is %+v", reply)
		}
		return json.Unmarshal([]byte(reply.Body), &page)
	})
	titles := map[idgen.AID]string{}
	for _, text := range page.Events {
		event, err := topicv1.Decode(text)
		testenv.OK(t, err)
		data := event.Data.(*topicv1.PublicArchive)
		titles[idgen.AID(data.GetAid())] = data.GetTitle()
	}
	return titles
}

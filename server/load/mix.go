package load

import (
	"context"
	cryptorand "crypto/rand"
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

const (
	remembered = 10_000 // archives
	// settling is how long after its approval an archive is first viewed: what the C side may take.
	settling  = time.Second
	batchSize = 50 // interactions
)

var words = strings.Fields("橘猫 日常 教程 旅行 美食 翻唱 游戏 实况 开箱 测评 vlog live remix review")

// mix plays viewers, creators and a reviewer. It touches only archives that it has made.
type mix struct {
	conn     grpc.ClientConnInterface
	archives apiv1.ArchiveServiceClient
	tokens   *apiv1.ShadowTokens
	creators int

	mu        sync.Mutex
	pending   []made // await a verdict
	published []made // oldest first
}

type made struct {
	aid, mid int64
	revision int32
	approved time.Time
}

func (a made) id() string { return strconv.FormatInt(a.aid, 10) }

func newMix(conn grpc.ClientConnInterface, tokens *apiv1.ShadowTokens, creators int) *mix {
	return &mix{conn: conn, archives: apiv1.NewArchiveServiceClient(conn), tokens: tokens, creators: creators}
}

// call makes one call, and names its kind. Until there is something to view, it makes archives.
func (m *mix) call(ctx context.Context) (name string, err error) {
	a, viewable := m.popular()
	switch percent := rand.N(100); {
	case !viewable && percent < 50, percent < 7:
		if a, ok := m.nextPending(); ok {
			return "review", m.review(ctx, a)
		}
		fallthrough
	case !viewable, percent < 13:
		return "submit", m.submit(ctx)
	case percent < 15:
		_, err = m.archives.EditArchive(m.as(ctx, a.mid), &apiv1.EditArchiveRequest{
			Id: a.id(), RequestId: cryptorand.Text(), Changes: &apiv1.ArchiveChanges{Title: text(4)},
		})
		return "edit", err
	case percent < 18:
		_, err = m.archives.GetArchive(m.as(ctx, a.mid), &apiv1.GetArchiveRequest{Id: a.id()})
		return "get", err
	case percent < 24:
		return "list", m.list(ctx, a.mid, "")
	case percent < 26:
		return "search", m.list(ctx, a.mid, text(1))
	case percent < 30:
		return "interactions", m.interact(ctx)
	}
	_, err = apiv1.NewPublicServiceClient(m.conn).GetPublicArchive(client.WithToken(ctx, m.tokens.GetService()), &apiv1.GetPublicArchiveRequest{Id: a.id()})
	return "view", err
}

func (m *mix) as(ctx context.Context, mid int64) context.Context {
	return client.ActingFor(client.WithToken(ctx, m.tokens.GetGateway()), mid)
}

func (m *mix) submit(ctx context.Context) error {
	mid := 1 + rand.N(int64(m.creators))
	change, err := m.archives.SubmitArchive(m.as(ctx, mid), &apiv1.SubmitArchiveRequest{
		RequestId: cryptorand.Text(), Title: text(4), Description: text(40), Tags: []string{text(1)},
		Parts: []*apiv1.PartInput{{Filename: "shadow/" + cryptorand.Text() + ".mp4"}},
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := change.GetArchive(); a.GetState() == apiv1.State_STATE_IN_REVIEW && len(m.pending) < remembered {
		m.pending = append(m.pending, made{aid: a.GetAid(), mid: mid, revision: a.GetRevision()})
	}
	return err
}

func (m *mix) review(ctx context.Context, a made) error {
	change, err := m.archives.ReviewArchive(ctx, &apiv1.ReviewArchiveRequest{Id: a.id(), Revision: a.revision, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	m.mu.Lock()
	defer m.mu.Unlock()
	a.approved = time.Now()
	if change.GetArchive().GetState() == apiv1.State_STATE_OPEN {
		m.published = append(m.published[max(len(m.published)-remembered, 0):], a)
	}
	return err
}

func (m *mix) list(ctx context.Context, mid int64, query string) error {
	_, err := apiv1.NewListServiceClient(m.conn).ListArchives(m.as(ctx, mid), &apiv1.ListArchivesRequest{Mid: mid, Query: query})
	return err
}

func (m *mix) interact(ctx context.Context) error {
	batch := &apiv1.RecordInteractionsRequest{BatchId: cryptorand.Text()}
	for i := range batchSize {
		kind := apiv1.Kind_KIND_VIEW
		if i%10 == 0 {
			kind = apiv1.Kind_KIND_LIKE
		}
		if a, ok := m.popular(); ok {
			batch.Interactions = append(batch.Interactions, &apiv1.Interaction{Aid: a.aid, Kind: kind, Delta: new(int64(1))})
		}
	}
	_, err := apiv1.NewInteractionServiceClient(m.conn).RecordInteractions(client.WithToken(ctx, m.tokens.GetService()), batch)
	return err
}

func (m *mix) nextPending() (a made, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ok = len(m.pending) > 0; ok {
		a, m.pending = m.pending[0], m.pending[1:]
	}
	return a, ok
}

// popular picks a published archive, a few of them far more often than the rest.
func (m *mix) popular() (made, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	settled := sort.Search(len(m.published), func(i int) bool { return time.Since(m.published[i].approved) < settling })
	if settled == 0 {
		return made{}, false
	}
	return m.published[int(math.Pow(rand.Float64(), 4)*float64(settled))], true
}

func text(length int) string {
	picked := make([]string, length)
	for i := range picked {
		picked[i] = words[rand.N(len(words))]
	}
	return strings.Join(picked, " ")
}

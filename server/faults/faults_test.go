// Package faults_test breaks what servers depend on, always on loopback, and
// holds them to docs/dependencies.md.
package faults_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/subscriber"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

var long = os.Getenv("GAOJIAN_TEST_LONG") != ""

const (
	shards  = 2
	creator = idgen.MID(7)
)

func small(c *server.Config) {
	c.Shards, c.MergeWindow, c.SearchShards = shards, 100*time.Millisecond, 1
}

// must passes on a value, or panics with the error that came in its place.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// via returns a URL by way of a new proxy.
func via(t *testing.T, text string) (string, *testenv.Proxy) {
	t.Helper()
	u := must(url.Parse(text))
	proxy := testenv.NewProxy(t, u.Host)
	u.Host = proxy.Addr()
	if u.Scheme == string(sqldb.MySQL) {
		u.RawQuery = testenv.InClear
	}
	return u.String(), proxy
}

func database(text string) sqldb.URL { return must(sqldb.ParseURL(text)) }

func draft(title string) *apiv1.SubmitArchiveRequest {
	return &apiv1.SubmitArchiveRequest{Title: title, Tags: []string{"tag"}, Parts: []*apiv1.PartInput{{Filename: "a.mp4", Title: new("one")}}}
}

func approval(a *apiv1.Archive) *apiv1.ReviewArchiveRequest {
	return &apiv1.ReviewArchiveRequest{Id: a.GetBvid(), Revision: a.GetRevision(), Verdict: apiv1.Verdict_VERDICT_APPROVE}
}

func retitle(a *apiv1.Archive, title string) *apiv1.EditArchiveRequest {
	return &apiv1.EditArchiveRequest{Id: a.GetBvid(), Changes: &apiv1.ArchiveChanges{Title: title}}
}

func oneView(batch string, archives ...*apiv1.Archive) *apiv1.RecordInteractionsRequest {
	req := &apiv1.RecordInteractionsRequest{BatchId: batch}
	for _, a := range archives {
		req.Interactions = append(req.Interactions, &apiv1.Interaction{Aid: a.GetAid(), Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(1))})
	}
	return req
}

func approve(t *testing.T, c *servertest.Client, change *apiv1.ArchiveChange, err error) *apiv1.Archive {
	t.Helper()
	testenv.OK(t, err)
	change, err = c.Archives.ReviewArchive(c.As(auth.Reviewer), approval(change.GetArchive()))
	testenv.OK(t, err)
	return change.GetArchive()
}

// publish submits an archive and has it approved.
func publish(t *testing.T, c *servertest.Client, title string) *apiv1.Archive {
	t.Helper()
	change, err := c.Archives.SubmitArchive(c.Creator(creator), draft(title))
	return approve(t, c, change, err)
}

// revise changes an archive's title and has that approved.
func revise(t *testing.T, c *servertest.Client, a *apiv1.Archive, title string) *apiv1.Archive {
	t.Helper()
	change, err := c.Archives.EditArchive(c.Creator(creator), retitle(a, title))
	return approve(t, c, change, err)
}

// publishOnEach returns an open archive for each shard.
func publishOnEach(t *testing.T, c *servertest.Client, title string) (on [shards]*apiv1.Archive) {
	t.Helper()
	for on[0] == nil || on[1] == nil {
		a := publish(t, c, title)
		on[idgen.AID(a.GetAid()).Shard(shards)] = a
	}
	return on
}

func want[T comparable](what string, got, wanted T) error {
	if got != wanted {
		return fmt.Errorf("%s = %v, want %v", what, got, wanted)
	}
	return nil
}

// awaitShown waits until viewers see a title and so many views. The empty title means that they see nothing.
func awaitShown(t *testing.T, c *servertest.Client, a *apiv1.Archive, title string, views int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		got, err := c.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: a.GetBvid()})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		return want("the title and the views", fmt.Sprint(got.GetTitle(), " ", got.GetCounts().GetView()), fmt.Sprint(title, " ", views))
	})
}

// awaitListed waits until that many of a creator's archives match a query.
func awaitListed(t *testing.T, c *servertest.Client, mid idgen.MID, query string, n int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		page, err := c.Lists.ListArchives(c.Creator(mid), &apiv1.ListArchivesRequest{Mid: int64(mid), Query: query})
		if err != nil {
			return err
		}
		return want("the archives listed", int(page.GetTotalSize()), n)
	})
}

func awaitStale(t *testing.T, c *servertest.Client, a *apiv1.Archive) {
	t.Helper()
	testenv.Eventually(t, func() error {
		reply := c.REST("", "GET /v1/public/archives/"+a.GetBvid(), "")
		return want("served, with its age", reply.Status == 200 && reply.Header.Get(apiv1.StaleHeader) != "", true)
	})
}

func metric(c *servertest.Client, name string) (sum float64) {
	for line := range strings.Lines(c.REST("", "GET /metrics", "").Body) {
		var value float64
		if _, err := fmt.Sscan(line[strings.LastIndexByte(line, ' ')+1:], &value); err == nil && strings.HasPrefix(line, name) {
			sum += value
		}
	}
	return sum
}

// audience is a group that keeps what it hears on the production topic.
type audience struct {
	mu       sync.Mutex
	versions map[int64][]int64 // by aid, in order of first delivery
	resyncs  int
}

func listen(t *testing.T, broker string) *audience {
	t.Helper()
	group := must(subscriber.New(subscriber.Config{URL: broker, Group: "audience", Takeover: 2 * time.Second, Logger: testenv.Logger(t)}))
	ctx, stop := context.WithCancel(t.Context())
	messages := must(group.Subscribe(ctx, string(topicv1.ProductionTopic)))
	a, done := &audience{versions: map[int64][]int64{}}, make(chan struct{})
	go func() {
		defer close(done)
		heard := map[string]bool{}
		for m := range messages {
			event := must(topicv1.Decode(m.Payload))
			a.mu.Lock()
			if data, ok := event.Data.(*topicv1.ProductionArchive); ok && !heard[event.ID] {
				a.versions[data.GetAid()] = append(a.versions[data.GetAid()], data.GetVersion())
			} else if event.Type == topicv1.TypeResync {
				a.resyncs++
			}
			a.mu.Unlock()
			heard[event.ID] = true
			m.Ack()
		}
	}()
	t.Cleanup(func() {
		stop()
		testenv.OK(t, group.Close())
		<-done
	})
	return a
}

// await returns an archive's versions as they were heard, once its own is the last of them.
func (a *audience) await(t *testing.T, archive *apiv1.Archive) (versions []int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if versions = a.versions[archive.GetAid()]; len(versions) == 0 || versions[len(versions)-1] != archive.GetVersion() {
			return fmt.Errorf("of %s, at version %d, subscribers heard %v", archive.GetBvid(), archive.GetVersion(), versions)
		}
		return nil
	})
	return versions
}

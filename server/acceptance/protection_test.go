package acceptance_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func plainSubmit(requestID string) *apiv1.SubmitArchiveRequest {
	return &apiv1.SubmitArchiveRequest{RequestId: requestID, Title: "cat", Parts: []*apiv1.PartInput{{Filename: "cat.mp4"}}}
}

// publishPlain returns the bvid of a new archive once viewers can get it.
func publishPlain(t *testing.T, c *servertest.Client, requestID string) string {
	t.Helper()
	change, err := c.Archives.SubmitArchive(c.Creator(1), plainSubmit(requestID))
	testenv.OK(t, err)
	id := change.GetArchive().GetBvid()
	_, err = c.Archives.ReviewArchive(c.As(auth.Reviewer), &apiv1.ReviewArchiveRequest{Id: id, Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
	testenv.OK(t, err)
	testenv.Eventually(t, func() error {
		_, err := c.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id})
		return err
	})
	return id
}

func TestEachCallerHasItsOwnRate(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) {
		c.CreatorRate, c.CreatorBurst, c.AnonymousRate, c.AnonymousBurst = 0.001, 11, 0.001, 1
		c.TrustedProxies = []string{"127.0.0.1"}
	})
	noisy, ids := s.Creator(1), strings.Fields(strings.Repeat("1 ", 100))
	_, err := apiv1.NewBulkServiceClient(s.Conn).BatchDeleteArchives(noisy, &apiv1.BatchDeleteArchivesRequest{Ids: ids})
	testenv.OK(t, err)
	_, err = s.Archives.SubmitArchive(noisy, plainSubmit(""))
	testenv.OK(t, err)
	_, err = s.Archives.SubmitArchive(client.ActingFor(s.As(auth.Gateway), 1), plainSubmit(""))
	if client.Reason(err) != "RATE_LIMITED" || client.RetryAfter(err) <= 0 {
		t.Errorf("the write past the burst gave %v", err)
	}
	_, err = s.Archives.SubmitArchive(s.Creator(2), plainSubmit(""))
	testenv.OK(t, err)

	for i, tt := range []struct {
		token, from string
		want        int
	}{
		{"", "2001:db8::1", http.StatusNotFound},
		{"forged", "2001:db8::2", http.StatusTooManyRequests},
		{s.Token(auth.Principal{Role: auth.Service}), "2001:db8::2", http.StatusNotFound},
		{"", "192.0.2.1", http.StatusNotFound},
	} {
		reply := s.REST(tt.token, "GET /v1/public/archives/1", "", "X-Forwarded-For: "+tt.from)
		testenv.Equal(t, fmt.Sprint("status ", i), reply.Status, tt.want)
		testenv.Equal(t, "has Retry-After", reply.Header.Get("Retry-After") != "", tt.want == http.StatusTooManyRequests)
	}
}

func TestSlowAndSwollenRequestsAreRefused(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.BodyTimeout = 2 * time.Second })
	for _, address := range []string{s.Address.GRPC, s.Address.HTTP} {
		conn, err := client.Dial(address, client.Options{})
		testenv.OK(t, err)
		testenv.Close(t, conn)
		silent, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, apiv1.ArchiveService_SubmitArchive_FullMethodName)
		testenv.OK(t, err)
		if err := silent.RecvMsg(new(apiv1.ArchiveChange)); status.Code(err) == codes.OK {
			t.Error("a call with no request succeeded")
		}
	}

	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Address.HTTP)
	testenv.OK(t, err)
	testenv.Close(t, conn)
	fmt.Fprint(conn, "POST /v1/archives HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n", strings.Repeat(" ", 100_000))
	if reply, _ := io.ReadAll(conn); !strings.Contains(string(reply), "in time") {
		t.Errorf("an unfinished body got %q", reply)
	}

	token := s.Token(auth.Principal{Role: auth.Creator, MID: 1})
	testenv.Equal(t, "status", s.REST(token, "POST /v1/archives", `{"parts":[`+strings.Repeat("{},", 400_000)+`{}]}`).Status, http.StatusRequestEntityTooLarge)
	testenv.Equal(t, "status", s.REST(token, "POST /v1/archives", strings.Repeat(`{"parts":[`, 10_000)).Status, http.StatusBadRequest)
	_, err = s.Archives.SubmitArchive(s.Creator(1), &apiv1.SubmitArchiveRequest{Parts: slices.Repeat([]*apiv1.PartInput{{}}, 400_000)})
	if !strings.Contains(fmt.Sprint(err), "send it in parts") {
		t.Errorf("a swollen gRPC request gave %.200v", err)
	}
	awaitMetric(t, s.Client, "gaojian_api_request_bytes 0")
}

func awaitMetric(t *testing.T, c *servertest.Client, line string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !strings.Contains(c.REST("", "GET /metrics", "").Body, "\n"+line+"\n") {
			return errors.New("the metrics lack " + line)
		}
		return nil
	})
}

func TestSwitchesReachEveryInstance(t *testing.T) {
	t.Parallel()
	store := testenv.SQLite(t)
	one, other := servertest.Start(t, store, twoShards), servertest.Start(t, store)
	for _, tt := range []struct {
		name, stop, resume, reason string
		call                       func() error
	}{
		{"read-only", "on", "off", "READ_ONLY", func() error {
			_, err := other.Archives.SubmitArchive(other.Creator(1), plainSubmit("once"))
			return err
		}},
		{"search", "off", "on", "SEARCH_OFF", func() error {
			_, err := other.Lists.ListArchives(other.Creator(1), &apiv1.ListArchivesRequest{Mid: 1, Query: "cat"})
			return err
		}},
		{"counts", "off", "on", "COUNTS_OFF", func() error {
			_, err := apiv1.NewInteractionServiceClient(other.Conn).RecordInteractions(other.As(auth.Service),
				&apiv1.RecordInteractionsRequest{BatchId: "once", Interactions: []*apiv1.Interaction{{Aid: 1, Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(1))}}})
			return err
		}},
	} {
		one.CLI("switch", tt.name, tt.stop)
		testenv.Eventually(t, func() error {
			if err := tt.call(); client.Reason(err) != tt.reason {
				return errors.Join(errors.New("want "+tt.reason), err)
			}
			return nil
		})
		_, err := other.Lists.ListArchives(other.Creator(1), &apiv1.ListArchivesRequest{Mid: 1})
		testenv.OK(t, err)
		one.CLI("switch", tt.name, tt.resume)
		testenv.Eventually(t, tt.call)
	}
}

func TestASickShardFailsOnlyItsOwnArchives(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	sick, proxy := testenv.ProxiedMySQL(t)
	placed := func(c *server.Config) { c.Shards, c.ShardServers = 2, []sqldb.URL{store, sick} }
	s := servertest.Start(t, store, placed)
	var id string
	for i := 0; id == ""; i++ {
		found, err := s.Archives.GetArchive(s.Creator(1), &apiv1.GetArchiveRequest{Id: publishPlain(t, s.Client, strconv.Itoa(i))})
		testenv.OK(t, err)
		if idgen.AID(found.GetAid()).Shard(2) == 1 {
			id = found.GetBvid()
		}
	}

	proxy.Cut()
	defer proxy.Mend()
	for _, s := range []*servertest.Server{s, servertest.Start(t, store, placed)} {
		awaitMetric(t, s.Client, `gaojian_shard_down{shard="1"} 1`)
		_, err := s.Archives.DeleteArchive(s.Creator(1), &apiv1.DeleteArchiveRequest{Id: id})
		if status.Code(err) != codes.Unavailable || client.RetryAfter(err) == 0 {
			t.Errorf("a write to the sick shard gave %v", err)
		}
		for range 20 {
			_, err := s.Archives.SubmitArchive(s.Creator(1), plainSubmit(""))
			testenv.OK(t, err)
		}
		_, err = s.Viewers.GetPublicArchive(t.Context(), &apiv1.GetPublicArchiveRequest{Id: id})
		testenv.OK(t, err)
	}
	proxy.Mend()
	awaitMetric(t, s.Client, `gaojian_shard_down{shard="1"} 0`)
	_, err := s.Archives.DeleteArchive(s.Creator(1), &apiv1.DeleteArchiveRequest{Id: id})
	testenv.OK(t, err)
}

func TestARollingRestartOfSplitRolesFailsNoRetriedCall(t *testing.T) {
	t.Parallel()
	store := testenv.MySQL(t)
	var all []*servertest.Process
	for _, roles := range []string{"api", "api", "projector,relay,scheduler"} {
		all = append(all, servertest.Spawn(t, store, "--shards=2", "--creator-rate=0", "--roles="+roles))
	}
	_, err := all[2].Archives.SubmitArchive(all[2].Creator(1), plainSubmit(""))
	testenv.Equal(t, "reason", client.Reason(err), "NOT_SERVED_HERE")

	var (
		submitted int32
		writing   sync.WaitGroup
	)
	restarted, callers := make(chan struct{}), []context.Context{all[0].Creator(2), all[1].Creator(2)}
	writing.Go(func() {
		for try := 0; t.Context().Err() == nil; try++ {
			_, err := all[try%2].Archives.SubmitArchive(callers[try%2], plainSubmit(fmt.Sprint(submitted)))
			if status.Code(err) == codes.Unavailable {
				continue
			} else if err != nil {
				t.Errorf("a call failed for good: %v", err)
				return
			}
			submitted++
			select {
			case <-restarted:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	for _, p := range all {
		testenv.Equal(t, "exit status", p.Stop(), 0)
		p.Restart()
	}
	close(restarted)
	writing.Wait()

	publishPlain(t, all[0].Client, "")
	testenv.Eventually(t, func() error {
		list, err := all[1].Lists.ListArchives(callers[1], &apiv1.ListArchivesRequest{Mid: 2})
		if err == nil && list.GetTotalSize() != submitted {
			err = fmt.Errorf("%d archives are listed, and %d were acknowledged", list.GetTotalSize(), submitted)
		}
		return err
	})
}

package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

const smallWindow = 64 << 10

// unread asks for one of creator 7's archives, and takes no more of the reply than a small window until read is called.
type unread func(ctx context.Context, t *testing.T, s *servertest.Server, id string) (read func() error)

func unreadOverGRPC(port func(server.Address) string) unread {
	return func(ctx context.Context, t *testing.T, s *servertest.Server, id string) func() error {
		conn, err := grpc.NewClient(port(s.Address), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(smallWindow))
		testenv.OK(t, err)
		testenv.Close(t, conn)
		stream, err := conn.NewStream(ctx, new(grpc.StreamDesc), apiv1.ArchiveService_GetArchive_FullMethodName)
		testenv.OK(t, err)
		testenv.OK(t, stream.SendMsg(&apiv1.GetArchiveRequest{Id: id}))
		return func() error { return stream.RecvMsg(new(apiv1.Archive)) }
	}
}

func unreadOverREST(ctx context.Context, t *testing.T, s *servertest.Server, id string) func() error {
	// Over HTTP/1 the kernel's buffers would take the whole reply.
	transport := &http.Transport{Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: smallWindow}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Address.URL()+"/v1/archives/"+id, nil)
	testenv.OK(t, err)
	req.Header.Set("Authorization", "Bearer "+creatorToken(s, 7))
	resp, err := transport.RoundTrip(req) //nolint:bodyclose // The test's end closes it.
	testenv.OK(t, err)
	testenv.Close(t, resp.Body)
	return func() error {
		_, err := io.Copy(io.Discard, resp.Body)
		return err
	}
}

var slowReaders = map[string]unread{
	"gRPC port": unreadOverGRPC(func(a server.Address) string { return a.GRPC }),
	"HTTP port": unreadOverGRPC(func(a server.Address) string { return a.HTTP }),
	"REST":      unreadOverREST,
}

func awaitReplyBytes(t *testing.T, s *servertest.Server, least, most int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if held := s.Server.ReplyBytes(); held < least || held > most {
			return fmt.Errorf("replies hold %d bytes, want %d to %d", held, least, most)
		}
		return nil
	})
}

func TestAReplyIsCountedUntilItsReaderHasIt(t *testing.T) {
	t.Parallel()
	for name, ask := range slowReaders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Half of the budget, which is one creator's share, has room for one such reply.
			s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.ReplyMiB = 4 })
			id, small := submitLarge(t, s, 540, 1).GetBvid(), submit(t, s, creatorToken(s, 7)).GetBvid()
			get := func(ctx context.Context, id string, patience time.Duration) error {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				_, err := s.Archives.GetArchive(ctx, &apiv1.GetArchiveRequest{Id: id})
				return err
			}
			awaitReplyBytes(t, s, 0, 0)

			read := ask(s.Creator(7), t, s, id)
			awaitReplyBytes(t, s, 400<<10, 2<<20)
			testenv.OK(t, get(s.Creator(7), small, time.Minute))
			if get(s.Creator(7), id, 300*time.Millisecond) == nil {
				t.Error("the creator got a second large reply while the first was unread")
			}
			testenv.OK(t, get(s.As(auth.Reviewer), id, time.Minute))
			var waiting errgroup.Group
			waiting.Go(func() error { return get(s.Creator(7), id, time.Minute) })
			testenv.OK(t, errors.Join(read(), waiting.Wait()))
			awaitReplyBytes(t, s, 0, 0)

			leaving, leave := context.WithCancel(s.Creator(7))
			ask(leaving, t, s, id)
			awaitReplyBytes(t, s, 400<<10, 2<<20)
			leave()
			awaitReplyBytes(t, s, 0, 0)
		})
	}
}

func TestAGRPCClientThatNeverReadsIsCutOffOnceOthersLackRoom(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.ReplyMiB = 4 })
	id := submitLarge(t, s, 540, 1).GetBvid()
	s.Server.SetReaderPatience(50 * time.Millisecond)
	for _, port := range []string{"gRPC port", "HTTP port"} {
		awaitReplyBytes(t, s, 0, 0)
		read := slowReaders[port](s.Creator(7), t, s, id)
		awaitReplyBytes(t, s, 400<<10, 2<<20)
		time.Sleep(200 * time.Millisecond)
		testenv.OK(t, read())

		awaitReplyBytes(t, s, 0, 0)
		read = slowReaders[port](s.Creator(7), t, s, id)
		awaitReplyBytes(t, s, 400<<10, 600<<10)
		testenv.Equal(t, "the status of a call that needs the room", s.REST(creatorToken(s, 7), "GET /v1/archives/"+id, "").Status, http.StatusOK)
		if read() == nil {
			t.Errorf("the reply was still to be had on the %s", port)
		}
	}
}

func TestStreamsOfEventsTakeTurnsAndMissNothing(t *testing.T) {
	t.Parallel()
	const archives, streams = 4, 3
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.ReplyMiB = 4 })
	for range archives {
		submitLarge(t, s, 540, 1)
	}
	awaitReplyBytes(t, s, 0, 0)
	conn, err := grpc.NewClient(s.Address.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(smallWindow))
	testenv.OK(t, err)
	testenv.Close(t, conn)

	var readers []func() error
	for range streams {
		stream, err := apiv1.NewEventServiceClient(conn).StreamEvents(s.As(auth.Admin), &apiv1.StreamEventsRequest{Topic: string(topicv1.ProductionTopic)})
		testenv.OK(t, err)
		readers = append(readers, func() error {
			for seen := map[string]bool{}; len(seen) < archives; {
				page, err := stream.Recv()
				if err != nil {
					return err
				}
				for _, event := range page.GetEvents() {
					seen[event.GetSubject()] = true
				}
			}
			return nil
		})
	}
	awaitReplyBytes(t, s, 400<<10, 2<<20)
	var reading errgroup.Group
	for _, read := range readers {
		reading.Go(read)
	}
	testenv.OK(t, reading.Wait())
	awaitReplyBytes(t, s, 0, 0)
}

package api_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestARequestThatCannotBeDecodedIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	s := start(t)
	swollen := &apiv1.SubmitArchiveRequest{Parts: slices.Repeat([]*apiv1.PartInput{{}}, 400_000)}
	notUTF8 := wrapperspb.Bytes([]byte{0xff}) // where the requests below have a string
	for _, address := range []string{s.Address.GRPC, s.Address.URL()} {
		conn := dial(t, address, client.Options{})
		_, err := apiv1.NewArchiveServiceClient(conn).SubmitArchive(s.Creator(1), swollen)
		testenv.Equal(t, "the code", status.Code(err), codes.ResourceExhausted)
		testenv.Equal(t, "the reason", client.Reason(err), "BODY_TOO_LARGE")

		for method, role := range map[string]auth.Role{
			apiv1.ArchiveService_GetArchive_FullMethodName: auth.Admin, apiv1.EventService_StreamEvents_FullMethodName: auth.Subscriber,
		} {
			testenv.Equal(t, method, client.Reason(conn.Invoke(s.As(role), method, notUTF8, new(apiv1.Archive))), "MALFORMED_REQUEST")
			testenv.Equal(t, method, client.Reason(conn.Invoke(t.Context(), method, notUTF8, new(apiv1.Archive))), "TOKEN_MISSING")
		}
	}
}

func TestOneClientMayHoldHalfOfTheConnections(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), twoShards, func(c *server.Config) { c.MaxConnections = 2 })
	connect := func() net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Address.GRPC)
		testenv.OK(t, err)
		return conn
	}
	held := connect()
	_, err := held.Read(make([]byte, 1)) // of the server's settings
	testenv.OK(t, err)

	refused := connect()
	testenv.Close(t, refused)
	_, err = refused.Read(make([]byte, 1))
	testenv.Is(t, err, io.EOF)
	if _, err := get(t.Context(), http.DefaultClient, s.Address.URL()+"/healthz"); err == nil {
		t.Error("the HTTP port took one more")
	}

	testenv.OK(t, held.Close())
	testenv.Eventually(t, func() error {
		reply, err := get(t.Context(), http.DefaultClient, s.Address.URL()+"/healthz")
		if err == nil && reply.Status != http.StatusOK {
			err = errors.New(reply.Body)
		}
		return err
	})
}

func TestABodyMayStartWithAByteOrderMark(t *testing.T) {
	t.Parallel()
	s := start(t)
	reply := s.REST(creatorToken(s, 1), "POST /v1/archives", "\uFEFF"+`{"title": "cat", "parts": [{"filename": "cat.mp4"}]}`)
	testenv.Equal(t, "the status", reply.Status, http.StatusOK)
}

// slowRestore reads one request, and the rest once it is released.
type slowRestore struct {
	apiv1.UnimplementedBackupServiceServer
	release chan struct{}
}

func (s slowRestore) Restore(stream apiv1.BackupService_RestoreServer) error {
	_, err := stream.Recv()
	for <-s.release; err == nil; {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return stream.SendAndClose(new(apiv1.RestoreResponse))
	}
	return err
}

func TestAnUploadWaitsForItsHandler(t *testing.T) {
	t.Parallel()
	const mebibytes = 32
	slow := slowRestore{release: make(chan struct{})}
	address, _ := serveOnly(t, time.Second, api.Service{
		Desc: &apiv1.BackupService_ServiceDesc, Impl: slow, Access: map[string]api.Access{"Restore": {Anyone: true}},
		Routes: func(context.Context, *gateway.ServeMux, grpc.ClientConnInterface) error { return nil },
	})
	var sending errgroup.Group
	var sent [2]atomic.Int32
	for i, port := range []string{address.GRPC, address.HTTP} {
		upload, err := apiv1.NewBackupServiceClient(dial(t, port, client.Options{})).Restore(t.Context())
		testenv.OK(t, err)
		sending.Go(func() error {
			for chunk := (&apiv1.RestoreRequest{Data: make([]byte, 1<<20)}); sent[i].Load() < mebibytes; sent[i].Add(1) {
				if err := upload.Send(chunk); err != nil {
					return err
				}
			}
			_, err := upload.CloseAndRecv()
			return err
		})
	}
	time.Sleep(time.Second) // Nothing signals that a sender is held up.
	for i := range sent {
		if n := sent[i].Load(); n > mebibytes/2 {
			t.Errorf("port %d took %d MiB that nobody had asked for", i, n)
		}
	}
	close(slow.release)
	testenv.OK(t, sending.Wait())
}

package api_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/app"
	"github.com/gaojian/gaojian/internal/app/apptest"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/testenv"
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
	s := apptest.Start(t, testenv.SQLite(t), twoShards, func(c *app.Config) { c.MaxConnections = 2 })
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

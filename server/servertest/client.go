package servertest

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
)

// Client calls one instance, and makes its tokens.
type Client struct {
	Conn     *grpc.ClientConn // to the gRPC port
	Archives apiv1.ArchiveServiceClient
	Lists    apiv1.ListServiceClient
	Viewers  apiv1.PublicServiceClient
	Imports  apiv1.ImportServiceClient

	t       testing.TB
	dataDir string
	address server.Address
	keyring *auth.Keyring
}

func connect(t testing.TB, dataDir string) *Client {
	t.Helper()
	address, err := server.FindServer(dataDir)
	testenv.OK(t, err)
	keyring, err := auth.OpenKeyring(dataDir)
	testenv.OK(t, err)
	// A short back-off finds a restarted server at once.
	conn, err := client.Dial(address.GRPC, client.Options{}, grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: 20 * time.Millisecond}, MinConnectTimeout: patience,
	}))
	testenv.OK(t, err)
	return &Client{
		Conn:     conn,
		Archives: apiv1.NewArchiveServiceClient(conn),
		Lists:    apiv1.NewListServiceClient(conn),
		Viewers:  apiv1.NewPublicServiceClient(conn),
		Imports:  apiv1.NewImportServiceClient(conn),
		t:        t, dataDir: dataDir, address: address, keyring: keyring,
	}
}

// Token returns a bearer token for a caller.
func (c *Client) Token(caller auth.Principal) string {
	c.t.Helper()
	token, err := c.keyring.Issue(caller, time.Hour)
	testenv.OK(c.t, err)
	return token
}

// As returns a context whose calls are made in a role other than creator.
func (c *Client) As(role auth.Role) context.Context {
	return client.WithToken(c.t.Context(), c.Token(auth.Principal{Role: role}))
}

// Creator returns a context whose calls are a creator's.
func (c *Client) Creator(mid idgen.MID) context.Context {
	return client.WithToken(c.t.Context(), c.Token(auth.Principal{Role: auth.Creator, MID: mid}))
}

// Findings runs verify over the whole store. Like the command, it waits out an outage.
func (c *Client) Findings(repair bool) (findings []*apiv1.Finding) {
	c.t.Helper()
	ctx, req := c.As(auth.Admin), &apiv1.VerifyRequest{Repair: repair}
	for {
		var page *apiv1.VerifyResponse
		testenv.Eventually(c.t, func() (err error) {
			page, err = apiv1.NewVerifyServiceClient(c.Conn).Verify(ctx, req)
			if err != nil && status.Code(err) != codes.Unavailable {
				c.t.Fatalf("verify: %v", err)
			}
			return err
		})
		findings = append(findings, page.GetFindings()...)
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return findings
		}
	}
}

// Verify fails the test unless the logs, the snapshots and the read models agree.
func (c *Client) Verify() {
	c.t.Helper()
	if findings := c.Findings(false); len(findings) > 0 {
		c.t.Fatalf("verify has %d findings, the first of them: %v", len(findings), findings[0])
	}
}

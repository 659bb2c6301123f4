// Package client connects a Go program to a Gaojian server over gRPC. It
// compiles none of the server.
//
//	conn, err := client.Dial("https://gaojian.example:8080", client.Options{Token: token})
//	archive, err := apiv1.NewArchiveServiceClient(conn).GetArchive(ctx, &apiv1.GetArchiveRequest{Id: bvid})
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// Options say how to connect.
type Options struct {
	// Token is sent with every call that has none from WithToken.
	Token string
	// TLS replaces the default settings, which trust the system's authorities.
	TLS *tls.Config
}

const flowWindow = 4 << 20

// Dial returns a connection to a server's HTTP or gRPC port; both speak gRPC.
// The address is https://host:port, http://host:port for plain text, or
// host:port, which uses TLS unless the host is this machine.
func Dial(address string, options Options, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	target, secure, err := parseAddress(address, options.TLS != nil)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if secure {
		transport = credentials.NewTLS(options.TLS)
	}
	authorize := func(ctx context.Context) context.Context {
		if sent, _ := metadata.FromOutgoingContext(ctx); len(sent["authorization"]) > 0 {
			return ctx
		}
		return WithToken(ctx, options.Token)
	}
	dial := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)), // some replies to admins, such as reports, are not pages
		grpc.WithStaticConnWindowSize(flowWindow), grpc.WithStaticStreamWindowSize(flowWindow),
	}
	if options.Token != "" {
		dial = append(dial,
			grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				return invoke(authorize(ctx), method, req, reply, conn, opts...)
			}),
			grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				return open(authorize(ctx), desc, conn, method, opts...)
			}),
		)
	}
	return grpc.NewClient("passthrough:///"+target, append(dial, more...)...)
}

func parseAddress(address string, hasTLS bool) (target string, secure bool, err error) {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" {
		return "", false, errors.New("the server's address must be host:port, http://host:port or https://host:port")
	}
	switch u.Scheme {
	case "https":
		secure = true
	case "http":
	case "":
		secure = hasTLS || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
	default:
		return "", false, fmt.Errorf("the server's address has the scheme %q; use http or https", u.Scheme)
	}
	usualPort := "80"
	if secure {
		usualPort = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usualPort)), secure, nil
}

// WithToken returns a context whose calls carry a bearer token.
func WithToken(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// ActingFor returns a context whose calls a gateway makes for a creator.
func ActingFor(ctx context.Context, mid int64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, apiv1.MIDHeader, strconv.FormatInt(mid, 10))
}

// Reason returns the stable reason of a call's error, such as "STALE_REVISION", or "" if it has none.
func Reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetReason()
		}
	}
	return ""
}

// RetryAfter returns how long a call's error asks its caller to wait before trying again, or zero.
func RetryAfter(err error) time.Duration {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

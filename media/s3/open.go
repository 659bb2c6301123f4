package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	dialTimeout     = 5 * time.Second
	// stallTimeout is how long the server may take nothing and send nothing.
	stallTimeout = 15 * time.Second
	attempts     = 2
)

// Open returns the store at a URL such as s3://bucket/prefix?endpoint=https://host&region=name. It makes no request.
// Parts wait in files in the directory spool until they are whole.
func Open(u *url.URL, spool string) (*Store, error) {
	options := u.Query()
	for name := range options {
		if !slices.Contains([]string{"endpoint", "region", "credentials"}, name) {
			return nil, fmt.Errorf("has the option %q; the options are endpoint, region and credentials", name)
		}
	}
	if u.Host == "" || u.Port() != "" || u.User != nil {
		return nil, errors.New("must be s3://BUCKET or s3://BUCKET/PREFIX; name a server with ?endpoint=URL, and give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	endpoint, err := url.Parse(cmp.Or(options.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), defaultEndpoint))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("has an endpoint that is not http://host:port or https://host:port")
	}
	keys, err := credentialsFor(options.Get("credentials"))
	if err != nil {
		return nil, err
	}

	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.DialContext, transport.IdleConnTimeout = dial, stallTimeout/2
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: keys, Secure: secure, Transport: transport, MaxRetries: attempts,
		Region: cmp.Or(options.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, err
	}
	return &Store{client: client, transport: transport, bucket: u.Host, prefix: strings.TrimLeft(path.Clean("/"+u.Path)+"/", "/"), spool: spool}, nil
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return stallConn{conn}, nil
}

// stallConn fails once nothing has moved for stallTimeout. net/http has no such limit for a body, in either direction.
type stallConn struct{ net.Conn }

func (c stallConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // It fails only if the read will.
	return c.Conn.Read(p)
}

// Write moves the deadline of reads too, since one waits for the reply all the while.
func (c stallConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // It fails only if the write will.
	return c.Conn.Write(p)
}

// credentialsFor asks the machine's metadata service only if the operator says so.
func credentialsFor(source string) (*credentials.Credentials, error) {
	switch source {
	case "":
		return credentials.NewChainCredentials([]credentials.Provider{new(credentials.EnvAWS), new(credentials.FileAWSCredentials)}), nil
	case "iam":
		return credentials.NewIAM(""), nil
	default:
		return nil, errors.New("has credentials other than iam; leave the option out to use AWS_ACCESS_KEY_ID or the AWS credentials file")
	}
}

// Close closes the idle connections.
func (s *Store) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media/transfer"
	"github.com/gaojian/gaojian/server"
)

// remote is the flags of every command that talks to a server.
type remote struct {
	Server string `placeholder:"ADDRESS" help:"The server's HTTP or gRPC address. By default, the one running on --data."`
	Token  string `help:"A bearer token. By default, one made with the key in --data."`
	CA     string `name:"ca" placeholder:"FILE" type:"existingfile" help:"PEM certificates to trust, in place of the system's."`
}

// remoteReport is the flags of every command that reports a server's answer.
type remoteReport struct {
	remote
	output
}

const (
	localTokenTTL  = 24 * time.Hour
	connectTimeout = 10 * time.Second
)

// ProvideConn is called by Kong, for a Run method that takes a connection.
func (r remote) ProvideConn(e *env) (*grpc.ClientConn, error) { return r.dial(e, auth.Admin) }

// dial connects to the server until the command ends. Without --token, calls are made in the given role.
func (r remote) dial(e *env, role auth.Role) (*grpc.ClientConn, error) {
	return r.dialAs(e, auth.Principal{Role: role})
}

func (r remote) dialAs(e *env, caller auth.Principal) (*grpc.ClientConn, error) {
	c, err := r.connect(e, caller)
	return c.ClientConn, err
}

// connection is a gRPC connection, and what is needed to reach the same server by plain HTTP.
type connection struct {
	*grpc.ClientConn
	options client.Options
	root    *url.URL
}

func (r remote) connect(e *env, caller auth.Principal) (c connection, err error) {
	address, options, httpHost := r.Server, client.Options{Token: r.Token}, ""
	switch {
	case address == "":
		local, err := server.FindServer(e.dataDir)
		if err != nil {
			return c, err
		}
		address, httpHost = local.GRPC, local.HTTP
		if local.Certificate != "" {
			if options.TLS, err = trustLocal(local.Certificate); err != nil {
				return c, err
			}
		}
		if options.Token == "" {
			if options.Token, err = e.localToken(caller); err != nil {
				return c, err
			}
		}
	case r.Token == "":
		// A token made here must not go to a server that the flag merely names.
		return c, errors.New("--server needs --token; `gaojian token` makes one")
	case r.CA != "":
		if options.TLS, _, err = trust(r.CA); err != nil {
			return c, err
		}
	}

	conn, err := client.Dial(address, options)
	if err != nil {
		return c, err
	}
	e.opened = append(e.opened, conn)
	// Later calls are retried through an outage, so a wrong address must fail here.
	ctx, cancel := context.WithTimeout(e, connectTimeout)
	defer cancel()
	var reached peer.Peer
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest), grpc.Peer(&reached)); err != nil {
		return c, fmt.Errorf("no server answers at %s: %w", address, err)
	}
	// Dial has settled the port, and whether to use TLS.
	_, secure := reached.AuthInfo.(credentials.TLSInfo)
	root := &url.URL{Scheme: either(secure, "https", "http"), Host: cmp.Or(httpHost, path.Base(conn.Target()))}
	return connection{ClientConn: conn, options: options, root: root}, nil
}

// files returns a client that sends and fetches files. If mid is not zero, it does so as a gateway for that creator.
func (c connection) files(e *env, mid int64) (*transfer.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = c.options.TLS.Clone()
	files := &transfer.Client{HTTP: &http.Client{Transport: transport}, Server: c.root, Header: http.Header{}}
	files.Header.Set("Authorization", "Bearer "+c.options.Token)
	if mid != 0 {
		files.Header.Set(apiv1.MIDHeader, strconv.FormatInt(mid, 10))
	}
	ctx, cancel := context.WithTimeout(e, connectTimeout)
	defer cancel()
	err := files.Check(ctx)
	if errors.Is(err, transfer.ErrNoUploads) {
		err = fmt.Errorf("files need the server's HTTP address (its --listen), and %s answers only gRPC: %w", c.root.Host, err)
	}
	return files, err
}

func (e *env) localToken(caller auth.Principal) (string, error) {
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return "", err
	}
	caller.Subject, caller.Channel = "cli", "cli"
	return ring.Issue(caller, localTokenTTL)
}

func trust(file string) (*tls.Config, []byte, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return config, text, nil
}

// trustLocal trusts the local server's own certificate, under a name that it bears.
func trustLocal(file string) (*tls.Config, error) {
	config, text, err := trust(file)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			if len(leaf.DNSNames) > 0 {
				config.ServerName = strings.Replace(leaf.DNSNames[0], "*", "any", 1)
			} else if len(leaf.IPAddresses) > 0 {
				config.ServerName = leaf.IPAddresses[0].String()
			}
			break
		}
	}
	return config, nil
}

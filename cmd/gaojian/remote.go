package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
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

func (r remote) dialAs(e *env, caller auth.Principal) (conn *grpc.ClientConn, err error) {
	address, options := r.Server, client.Options{Token: r.Token}
	switch {
	case address == "":
		local, err := server.FindServer(e.dataDir)
		if err != nil {
			return nil, err
		}
		address = local.GRPC
		if local.Certificate != "" {
			if options.TLS, err = trustLocal(local.Certificate); err != nil {
				return nil, err
			}
		}
		if options.Token == "" {
			if options.Token, err = e.localToken(caller); err != nil {
				return nil, err
			}
		}
	case r.Token == "":
		// A token made here must not go to a server that the flag merely names.
		return nil, errors.New("--server needs --token; `gaojian token` makes one")
	case r.CA != "":
		if options.TLS, _, err = trust(r.CA); err != nil {
			return nil, err
		}
	}

	if conn, err = client.Dial(address, options); err != nil {
		return nil, err
	}
	e.opened = append(e.opened, conn)
	// Later calls are retried through an outage, so a wrong address must fail here.
	ctx, cancel := context.WithTimeout(e, connectTimeout)
	defer cancel()
	if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest)); err != nil {
		return nil, fmt.Errorf("no server answers at %s: %w", address, err)
	}
	return conn, nil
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

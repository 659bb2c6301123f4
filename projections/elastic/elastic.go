// Package elastic keeps creators' lists in Elasticsearch or OpenSearch.
//
// Each build is an index, which holds its own checkpoints, so that losing one
// loses both. Aliases give the indexes their roles. A document is routed by its
// creator and written whole, with an external version, so a late write cannot
// undo a newer one; a purged archive leaves a tombstone for the same reason.
// Nothing here needs the cluster to be up until it is called.
package elastic

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/wake"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
)

const (
	requestTimeout = time.Minute
	connections    = 256
	maxIndexShards = 1024
)

// Config locates a cluster, and shapes the indexes that are made in it.
type Config struct {
	URL    string // http or https, with any user and password
	APIKey string
	CA     string // a file of PEM certificates to trust in place of the system's
	Shards int    // of each new index
}

// Engine is the lists of one store in one cluster.
type Engine struct {
	list.Base
	// Awaited announces that Await is waiting.
	Awaited wake.Signal

	client      *es.Client
	transport   *http.Transport
	address     string
	name        string // of the alias that readers use, and the start of every other name
	indexShards int
	storeShards func() int
	visible     visibility
}

var _ list.Engine = (*Engine)(nil)

// Open returns the engine for a store, and asks shards how many that has whenever it needs to know. It does not contact the cluster.
func Open(config Config, store control.StoreID, shards func() int) (*Engine, error) {
	u, err := url.Parse(config.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		// The text may hold a password, so it is not quoted.
		return nil, fault.BadField("search", "must be a URL such as https://user:password@host:9200, with special characters percent-encoded")
	}
	if config.Shards < 1 || config.Shards > maxIndexShards {
		return nil, fault.BadField("search-shards", "must be from 1 to %d", maxIndexShards)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: connections, MaxConnsPerHost: connections, IdleConnTimeout: time.Minute, DisableCompression: true}
	if config.CA != "" {
		if u.Scheme != "https" {
			return nil, fault.BadField("search-ca", "needs an https URL")
		}
		if transport.TLSClientConfig, err = trust(config.CA); err != nil {
			return nil, err
		}
	}

	options := []es.ClientOptionFunc{es.SetHttpClient(&http.Client{Transport: transport, Timeout: requestTimeout})}
	if config.APIKey != "" {
		options = append(options, es.SetHeaders(http.Header{"Authorization": {"ApiKey " + config.APIKey}}))
	} else if u.User != nil {
		password, _ := u.User.Password()
		options = append(options, es.SetBasicAuth(u.User.Username(), password))
	}
	u.User = nil
	// The simple client neither sniffs nor checks health.
	client, err := es.NewSimpleClient(append(options, es.SetURL(u.String()))...)
	if err != nil {
		return nil, err
	}
	return &Engine{
		client: client, transport: transport, indexShards: config.Shards, storeShards: shards,
		address: u.String(), name: "gaojian-" + strings.ToLower(string(store)) + "-list",
	}, nil
}

func trust(file string) (*tls.Config, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fault.BadField("search-ca", "holds no PEM certificate")
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

// Alias returns the name under which the cluster serves the lists.
func (e *Engine) Alias() string { return e.name }

// Address returns the cluster's URL, without credentials.
func (e *Engine) Address() string { return e.address }

// Close implements list.Engine.
func (e *Engine) Close() error {
	e.transport.CloseIdleConnections()
	return nil
}

// ErrUnavailable is the reason of every outage of the cluster. The message names the cause.
var ErrUnavailable = unavailable("is not available", nil)

func unavailable(what string, cause error) *fault.Error {
	f := &fault.Error{Code: fault.Unavailable, Reason: "SEARCH_UNAVAILABLE", RetryAfter: time.Second, Message: "the search cluster " + what + "; try again later"}
	return f.Because(cause)
}

const indexNotFound = "index_not_found_exception"

func errorType(err error) string {
	if refusal, ok := errors.AsType[*es.Error](err); ok && refusal.Details != nil {
		return refusal.Details.Type
	}
	return ""
}

// classify explains a failed request without naming hosts. A missing index becomes
// projections.ErrOvertaken, since its build has been replaced or lost.
func classify(err error) error {
	refusal, answered := errors.AsType[*es.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case untrusted:
		return unavailable("has a certificate that is not trusted", err)
	case errors.Is(err, context.DeadlineExceeded):
		return unavailable("did not answer in time", err)
	case !answered:
		return unavailable("cannot be reached", err)
	case errorType(err) == indexNotFound:
		return projections.ErrOvertaken.Because(err)
	case refusal.Status == http.StatusUnauthorized, refusal.Status == http.StatusForbidden:
		return unavailable("refuses this server's credentials, or blocks the index", err)
	case refusal.Status == http.StatusTooManyRequests:
		return unavailable("is overloaded", err)
	default:
		return unavailable(fmt.Sprintf("answered with status %d", refusal.Status), err)
	}
}

// whole fails unless every shard of the index took part. The cluster reports that with status 200.
func whole(shards *es.ShardsInfo, timedOut bool) error {
	if timedOut || shards == nil || shards.Failed > 0 || shards.Successful < shards.Total {
		return unavailable("could answer only in part", fmt.Errorf("shards: %+v", shards))
	}
	return nil
}

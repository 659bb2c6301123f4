package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/query"
	"github.com/gaojian/gaojian/server/site"
)

// SiteConfig makes a server a second site.
type SiteConfig struct {
	Home      string `placeholder:"URL" help:"Serve public reads from a copy of this deployment's, and forward all other calls to it. Give its HTTP address, such as https://gaojian.example:8080."`
	HomeToken string `placeholder:"TOKEN" help:"A subscriber's token from home, for reading its topics."`
	HomeCA    string `name:"home-ca" placeholder:"FILE" help:"PEM certificates to trust for --home, in place of the system's."`
}

// openSite is Open for a second site, which has no store.
func (in *Instance) openSite(ctx context.Context) (*Instance, error) {
	if err := in.open(ctx, in.findHome, in.openDataDir, in.listen, in.openAuth, in.openMirror, in.openFront); err != nil {
		return nil, err
	}
	return in, nil
}

func (in *Instance) findHome(context.Context) error {
	c := in.Config
	home, err := url.Parse(strings.TrimSuffix(c.Home, "/"))
	switch {
	case err != nil || home.Scheme != "http" && home.Scheme != "https" || home.Host == "" || home.Path != "" || home.User != nil:
		return errors.New("--home must be http://host:port or https://host:port")
	case c.HomeToken == "":
		return errors.New("--home needs --home-token; make one at home with `gaojian token --role subscriber`")
	case !c.Store.IsZero() || len(c.ShardServers) > 0 || !c.PublicStore.IsZero() || c.Search != "" || c.BrokerURL != "" || c.Media != "":
		return errors.New("a second site keeps everything in its data directory, so --home takes no --store, --shard-server, --public-store, --search, --broker or --media")
	}
	in.site = api.Site{Home: home, Down: site.ErrHomeDown}
	if c.HomeCA == "" {
		return nil
	}
	pem, err := os.ReadFile(c.HomeCA)
	if err != nil {
		return fmt.Errorf("--home-ca: %w", err)
	}
	in.site.TLS = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !in.site.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("--home-ca: %s holds no PEM certificate", c.HomeCA)
	}
	return nil
}

func (in *Instance) openMirror(ctx context.Context) error {
	// By default gRPC would take up to two minutes to notice that home is back.
	redial := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 10 * time.Second}
	redial.Backoff.MaxDelay = 2 * time.Second
	home, err := client.Dial(in.Config.Home, client.Options{Token: strings.TrimSpace(in.Config.HomeToken), TLS: in.site.TLS}, grpc.WithConnectParams(redial))
	if err != nil {
		return err
	}
	in.onClose(home.Close)
	cache, err := in.openCache(ctx, sqldb.FileURL(in.dataFile("site.db")))
	if err != nil {
		return err
	}
	in.site.Age = cache.Age

	mirror := &site.Mirror{Home: apiv1.NewEventServiceClient(home), Model: in.Public, Log: in.Log}
	in.addTask("mirror", mirror.Run)
	reader := site.NewReader(mirror, cache, apiv1.NewPublicServiceClient(home))
	in.onClose(reader.Close)
	in.addService(api.Public(query.NewViewers(reader)))
	in.addCheck("home", mirror.Following)
	in.addCheck("public", mirror.Serving)
	in.Alarms.Add("home", mirror.Following)
	return nil
}

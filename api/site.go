package api

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// homePatience bounds a dial, and how long a connection to home may be silent before it is probed.
const homePatience = 5 * time.Second

// Site is what a second site's server needs besides its own services.
type Site struct {
	Home *url.URL
	TLS  *tls.Config // nil to trust the system's authorities
	// Down is the fault for a call that did not get through.
	Down error
	// Age says how old the site's answers can be, if it has any.
	Age func() (time.Duration, bool)
}

// ServeSite is Serve for a second site. Every call but a public read goes home
// as it came, and so with its caller's token and no other.
func (s *Server) ServeSite(ctx context.Context, site Site, grace time.Duration, listeners ...net.Listener) error {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: homePatience}).DialContext, TLSClientConfig: site.TLS, TLSHandshakeTimeout: homePatience,
		ResponseHeaderTimeout: callTimeout + homePatience, DisableCompression: true, Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{SendPingTimeout: homePatience, PingTimeout: homePatience},
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	s.http.Handler = site.route(s.http.Handler, &httputil.ReverseProxy{
		Transport: transport, ErrorLog: s.http.ErrorLog, ErrorHandler: site.refuse,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(site.Home)
			r.Out.URL.RawQuery, r.Out.Header["X-Forwarded-For"] = r.In.URL.RawQuery, r.In.Header["X-Forwarded-For"]
			r.SetXForwarded()
		},
	})

	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		serving.Go(func() error {
			if s.config.TLS != nil {
				return ignore(s.http.ServeTLS(listener, "", ""), http.ErrServerClosed)
			}
			return ignore(s.http.Serve(listener), http.ErrServerClosed)
		})
	}
	<-ctx.Done()
	s.drain()
	s.health.Shutdown()
	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_, _ = s.http.Shutdown(deadline), s.http.Close() // Close ends what outlasts the grace.
	s.grpcOverHTTP.Stop()
	s.grpc.Stop()
	return serving.Wait()
}

func (site Site) route(here, home http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		under := func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) }
		if under("/v1/") && !under("/v1/public/") || under("/gaojian.") && !under("/"+apiv1.PublicService_ServiceDesc.ServiceName+"/") {
			home.ServeHTTP(w, r)
			return
		}
		if age, known := site.Age(); known && r.URL.Path == "/readyz" {
			w.Header().Set(apiv1.StaleHeader, strconv.Itoa(int(age.Seconds())))
		}
		here.ServeHTTP(w, r)
	})
}

func (site Site) refuse(w http.ResponseWriter, r *http.Request, _ error) {
	st := statusOf(site.Down)
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		writeStatus(w, st.Err())
		return
	}
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(st.Code())))
	w.Header().Set("Grpc-Message", st.Message())
	if details, err := proto.Marshal(st.Proto()); err == nil {
		w.Header().Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
	}
}

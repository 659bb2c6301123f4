package api

import (
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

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

// forward has a server send every call but a public read home as it came, and
// so with its caller's token and no other.
func (site *Site) forward(server *http.Server) (hangUp func()) {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: homePatience}).DialContext, TLSClientConfig: site.TLS, TLSHandshakeTimeout: homePatience,
		ResponseHeaderTimeout: callTimeout + homePatience, DisableCompression: true, Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{SendPingTimeout: homePatience, PingTimeout: homePatience},
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = site.route(server.Handler, &httputil.ReverseProxy{
		Transport: transport, ErrorLog: server.ErrorLog, ErrorHandler: site.refuse,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(site.Home)
			r.Out.URL.RawQuery, r.Out.Header["X-Forwarded-For"] = r.In.URL.RawQuery, r.In.Header["X-Forwarded-For"]
			r.SetXForwarded()
		},
	})
	return transport.CloseIdleConnections
}

func (site *Site) route(here, home http.Handler) http.Handler {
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

func (site *Site) refuse(w http.ResponseWriter, r *http.Request, _ error) {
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

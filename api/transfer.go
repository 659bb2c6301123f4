package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	tusd "github.com/tus/tusd/v2/pkg/handler"
	"google.golang.org/grpc/metadata"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// Transfer is a route that moves a file's bytes, and so is plain HTTP. It is admitted,
// limited and measured as a call is, in a lane of its own, but has no deadline and no limit on its body.
type Transfer struct {
	name     string // as the metrics show it
	patterns []string
	access   Access
	lane     laneName
	// serve returns why it failed, for the metrics and the log, and whether it has told the caller so itself.
	serve func(http.ResponseWriter, *http.Request) (answered bool, err error)
}

// stallTimeout is how long a transfer's client may send or take nothing.
const stallTimeout = time.Minute

func (s *Server) addTransfer(t Transfer, metrics metrics) {
	fullMethod := "transfer " + t.name
	m := metrics.newMethod(t.name)
	m.access, m.lane, m.served = t.access, s.lanes[t.lane], s.config.Scope.covers("", t.lane)
	s.methods[fullMethod] = m

	handler := func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancelCause(metadata.NewIncomingContext(r.Context(), headersOf(r)))
		defer cancel(nil)
		if t.lane == uploading { // A client resumes elsewhere, so a shutdown need not wait for it.
			defer context.AfterFunc(s.draining, func() { cancel(tusd.ErrServerShutdown) })()
		}
		var answered bool
		err := s.call(ctx, fullMethod, nil, func(ctx context.Context) (err error) {
			if caller(ctx).Shadow {
				return errNotInShadow
			}
			if mid := caller(ctx).MID; mid != 0 && r.Method == http.MethodPost { // Beginning an upload is a write.
				if err := s.writes.take(party{mid: mid}, 1, time.Now()); err != nil {
					return err
				}
			}
			answered, err = t.serve(w, r.WithContext(ctx))
			return err
		})
		if err != nil && !answered {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout)) // Only a connection that has been taken over has none.
			writeStatus(w, err)
		}
	}
	for _, pattern := range t.patterns {
		s.mux.HandleFunc(pattern, handler)
		s.transfers.HandleFunc(pattern, handler)
	}
}

// headersOf returns the headers that grpc-gateway would pass on.
func headersOf(r *http.Request) metadata.MD {
	sent := metadata.MD{}
	for _, name := range []string{"authorization", apiv1.MIDHeader, "traceparent"} {
		sent.Set(name, r.Header.Values(name)...)
	}
	return sent
}

// Transfers returns the handler of the routes under media.UploadsPath and media.FilesPath, for pages that stand in for a token.
func (s *Server) Transfers() http.Handler { return s.transfers }

// Unmeter exempts the paths under a prefix from the limits on a request's body. Their handler must read bodies only through Transfers.
func (s *Server) Unmeter(prefix string) { s.unmetered = append(s.unmetered, prefix) }

func (s *Server) isUnmetered(r *http.Request) bool {
	path := r.URL.EscapedPath() // as the routes see it
	return slices.ContainsFunc(s.unmetered, func(prefix string) bool { return path == prefix || strings.HasPrefix(path, prefix+"/") })
}

package api

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// pacedBody is a stream of requests on the HTTP port. There gRPC has no flow control:
// it would read a whole backup into memory, however slowly that is restored.
type pacedBody struct {
	io.ReadCloser
	wanted chan struct{} // holds a token while the handler waits for a request
	closed chan struct{}
	once   sync.Once
}

type pacedBodyKey struct{}

func paced(r *http.Request) *http.Request {
	body := &pacedBody{ReadCloser: r.Body, wanted: make(chan struct{}, 1), closed: make(chan struct{})}
	r = r.WithContext(context.WithValue(r.Context(), pacedBodyKey{}, body))
	r.Body = body
	return r
}

// wantMore lets a call's body be read, if it is paced, until enough is called.
func wantMore(ctx context.Context) (enough func()) {
	body, ok := ctx.Value(pacedBodyKey{}).(*pacedBody)
	if !ok {
		return func() {}
	}
	body.wanted <- struct{}{}
	return func() { <-body.wanted }
}

func (b *pacedBody) Read(p []byte) (int, error) {
	select {
	case token := <-b.wanted:
		b.wanted <- token
	case <-b.closed:
	}
	return b.ReadCloser.Read(p)
}

func (b *pacedBody) Close() error {
	b.once.Do(func() { close(b.closed) })
	return b.ReadCloser.Close()
}

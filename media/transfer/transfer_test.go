package transfer_test

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media/transfer"
)

// stallingServer sends its file a byte a minute, and falls silent for good after three bytes of each reply.
type stallingServer struct{ ranges []string }

func (s *stallingServer) RoundTrip(req *http.Request) (*http.Response, error) {
	rest := slices.Collect(slices.Chunk([]byte("a video"), 3))[len(s.ranges)]
	s.ranges = append(s.ranges, req.Header.Get("Range"))
	body, sending := io.Pipe()
	go func() {
		for _, b := range rest {
			time.Sleep(time.Minute)
			_, _ = sending.Write([]byte{b})
		}
		if len(rest) == 3 {
			<-req.Context().Done()
		}
		sending.CloseWithError(context.Cause(req.Context()))
	}()
	return &http.Response{StatusCode: http.StatusPartialContent, Body: body}, nil
}

func TestOnlyASilentTransferIsBegunAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := new(stallingServer)
		client := transfer.Client{HTTP: &http.Client{Transport: server}, Server: &url.URL{Scheme: "http", Host: "127.0.0.1"}}
		var file strings.Builder
		testenv.OK(t, client.Fetch(t.Context(), "/file", &file))
		testenv.Equal(t, "the file", file.String(), "a video")
		testenv.Equal(t, "the requests", strings.Join(server.ranges, " "), "bytes=0- bytes=3- bytes=6-")
	})
}

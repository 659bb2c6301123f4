package servertest

import (
	"io"
	"net/http"
	"strings"

	"github.com/gaojian/gaojian/internal/testenv"
)

// Reply is the answer to an HTTP request.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// REST makes a request such as "GET /v1/archives/1". The token and the body may
// be empty, and a header reads "Name: value".
func (c *Client) REST(token, request, body string, headers ...string) Reply {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.address.URL()+path, strings.NewReader(body))
	testenv.OK(c.t, err)
	req.Close = true
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	testenv.OK(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testenv.OK(c.t, err)
	return Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(text)}
}

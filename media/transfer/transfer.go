// Package transfer is the client's side of a server's media: it sends files by the tus protocol, and fetches them.
// Both go on from where they were after a broken connection or a server's restart.
package transfer

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/media"
)

const (
	// chunkSize is the most that one request sends. Proxies limit a request's size and time.
	chunkSize = 128 << 20
	// defaultPatience is how long a transfer is tried while it gets nowhere.
	defaultPatience = 2 * time.Minute
	// stallTimeout is how long a request may go with no byte moving, as when the network drops packets in silence.
	stallTimeout   = 90 * time.Second
	longestRefusal = 4 << 10
)

var errStalled = errors.New("the server has stopped answering")

// Client transfers files to and from one server.
type Client struct {
	HTTP   *http.Client
	Server *url.URL    // its HTTP address
	Header http.Header // for every request, such as Authorization
	// Patience, unless zero, is how long a transfer is tried while it gets nowhere.
	Patience time.Duration
}

// RefusedError is a server's answer that is not a success.
type RefusedError struct {
	Status  int
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

// IsGone reports whether an error says that the upload has expired, or never was this caller's.
func IsGone(err error) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.Status == http.StatusNotFound
}

// ErrNoUploads means that whatever is at the address does not speak tus.
var ErrNoUploads = errors.New("it takes no uploads")

// Check asks once whether the server takes this caller's uploads. Transfers are tried
// for minutes, so this is how a wrong address or token is found at once.
func (c *Client) Check(ctx context.Context) error {
	reply, err := c.tus(ctx, http.MethodOptions, media.UploadsPath, http.Header{}, nil)
	refused, answered := errors.AsType[*RefusedError](err)
	switch {
	case err == nil && reply.Get("Tus-Version") != "":
		return nil
	case err == nil:
		return ErrNoUploads
	case answered && mayPass(err):
		return nil
	case answered && refused.Status < http.StatusNotFound:
		return err
	}
	return fmt.Errorf("%w (%w)", ErrNoUploads, err)
}

// Upload is Create and then Send.
func (c *Client) Upload(ctx context.Context, endpoint string, file *io.SectionReader) (media.ID, error) {
	id, err := c.Create(ctx, endpoint, file.Size())
	if err != nil {
		return 0, err
	}
	return id, c.Send(ctx, id, file, nil)
}

// Create begins an upload at media.UploadsPath, or at a task's output URL.
func (c *Client) Create(ctx context.Context, endpoint string, size int64) (id media.ID, err error) {
	err = c.persist(ctx, func(ctx context.Context, _ func()) error {
		reply, err := c.tus(ctx, http.MethodPost, endpoint, http.Header{"Upload-Length": {strconv.FormatInt(size, 10)}}, nil)
		if err != nil {
			return err
		}
		var named bool
		if id, named = media.ParseName(path.Base(reply.Get("Location"))); !named {
			return &RefusedError{Message: "the server did not name the upload"}
		}
		return nil
	})
	return id, err
}

// Send sends what the server lacks of an upload. progress, if not nil, hears of each offset that is reached.
func (c *Client) Send(ctx context.Context, id media.ID, file *io.SectionReader, progress func(offset int64)) error {
	if progress == nil {
		progress = func(int64) {}
	}
	address, reached := media.UploadsPath+"/"+id.String(), int64(-1)
	for reached < file.Size() {
		// Each round ends once it has got further, so the patience begins anew.
		err := c.persist(ctx, func(ctx context.Context, moved func()) error {
			offset, err := c.offset(ctx, id, file.Size())
			if err != nil {
				return err
			}
			progress(offset)
			if offset > reached && reached >= 0 || offset == file.Size() {
				reached = offset
				return nil
			}
			reached = offset
			size := min(chunkSize, file.Size()-offset)
			chunk := &countedReader{from: io.NewSectionReader(file, offset, size), size: size, report: func(read int64) {
				moved()
				progress(offset + read)
			}}
			header := http.Header{"Upload-Offset": {strconv.FormatInt(offset, 10)}, "Content-Type": {"application/offset+octet-stream"}}
			if _, err = c.tus(ctx, http.MethodPatch, address, header, chunk); err == nil {
				reached += size
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// offset returns how much of an upload the server has.
func (c *Client) offset(ctx context.Context, id media.ID, size int64) (int64, error) {
	reply, err := c.tus(ctx, http.MethodHead, media.UploadsPath+"/"+id.String(), http.Header{}, nil)
	if err != nil {
		return 0, err
	}
	offset, err := strconv.ParseInt(reply.Get("Upload-Offset"), 10, 64)
	if err != nil || reply.Get("Upload-Length") != strconv.FormatInt(size, 10) {
		return 0, &RefusedError{Message: fmt.Sprintf("the upload %v is not of this file's size", id)}
	}
	return offset, nil
}

// countedReader is a body that reports how much of it has been read.
type countedReader struct {
	from       io.Reader
	size, read int64
	report     func(read int64)
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.read += int64(n)
	r.report(r.read)
	return n, err
}

// Fetch writes the file at a path on the server.
func (c *Client) Fetch(ctx context.Context, address string, into io.Writer) error {
	for written, done := int64(0), false; !done; {
		err := c.persist(ctx, func(ctx context.Context, moved func()) error {
			req, err := c.newRequest(ctx, http.MethodGet, address, http.Header{"Range": {fmt.Sprintf("bytes=%d-", written)}})
			if err != nil {
				return err
			}
			reply, err := c.do(req)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if written > 0 && reply.StatusCode != http.StatusPartialContent {
				return &RefusedError{Status: reply.StatusCode, Message: "the download broke off, and the server cannot resume it"}
			}
			n, err := io.Copy(into, &countedReader{from: reply.Body, report: func(int64) { moved() }})
			if written, done = written+n, err == nil; n > 0 {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) tus(ctx context.Context, method, address string, header http.Header, body *countedReader) (http.Header, error) {
	header.Set("Tus-Resumable", "1.0.0")
	req, err := c.newRequest(ctx, method, address, header)
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Body, req.ContentLength = io.NopCloser(body), body.size
	}
	reply, err := c.do(req)
	if err != nil {
		return nil, err
	}
	return reply.Header, reply.Body.Close()
}

// newRequest takes only a path, so that the token goes to no other server.
func (c *Client) newRequest(ctx context.Context, method, address string, header http.Header) (*http.Request, error) {
	if !strings.HasPrefix(address, "/") {
		return nil, &RefusedError{Message: fmt.Sprintf("%q is not a path on the server", address)}
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.Server.String(), "/")+address, http.NoBody)
	if err == nil {
		maps.Copy(header, c.Header)
		req.Header = header
	}
	return req, err
}

func (c *Client) do(req *http.Request) (*http.Response, error) {
	reply, err := c.HTTP.Do(req) //nolint:gosec,nolintlint // The user names the server.
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, longestRefusal)) // The status will do without it.
	// The API refuses a caller in JSON, and tus refuses a request in plain text.
	var status struct{ Message string }
	if json.Unmarshal(text, &status) != nil {
		status.Message = strings.TrimSpace(string(text))
	}
	return nil, &RefusedError{Status: reply.StatusCode, Message: cmp.Or(status.Message, "the server answered "+reply.Status)}
}

// persist tries again after the failures that may pass. A try that does not call moved for stallTimeout is one of them.
func (c *Client) persist(ctx context.Context, try func(ctx context.Context, moved func()) error) error {
	var failingSince time.Time
	return retry.Policy{First: 100 * time.Millisecond, Longest: 3 * time.Second}.Do(ctx, func() error {
		watched, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
		defer stall.Stop()
		err := try(watched, func() { stall.Reset(stallTimeout) })
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if ctx.Err() != nil || !mayPass(err) || time.Since(failingSince) > cmp.Or(c.Patience, defaultPatience) {
			return err
		}
		return retry.Again(err)
	})
}

func mayPass(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Status == http.StatusConflict || refused.Status == http.StatusTooManyRequests ||
			refused.Status >= http.StatusInternalServerError && refused.Status != http.StatusInsufficientStorage
	}
	_, local := errors.AsType[*fs.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !local && !untrusted
}

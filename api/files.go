package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/query"
)

// recheckEvery is how long a reply may go on after its archive has been taken down.
const recheckEvery = time.Second

// Files returns the route that serves archives' files: a public one's to anybody, and any other's to those who may read the archive.
func Files(place *media.Place, viewers *query.Viewers, stored *query.Archives) Transfer {
	f := &files{place: place, viewers: viewers, stored: stored}
	serve := func(w http.ResponseWriter, r *http.Request) (bool, error) { return false, f.serve(w, r) }
	return Transfer{name: "GetFile", lane: playing, access: anyone, patterns: []string{"GET " + media.FilesPath + "/{id}/{file}"}, serve: serve}
}

type files struct {
	place   *media.Place
	viewers *query.Viewers
	stored  *query.Archives
}

// serve returns an error only if it has written nothing.
func (f *files) serve(w http.ResponseWriter, r *http.Request) error {
	ctx, name := r.Context(), r.PathValue("file")
	aid, err := idgen.Parse(r.PathValue("id"))
	id, kind, named := media.ParseFile(name)
	if err != nil || !named {
		return query.ErrNoFile
	}
	// The URL has the type in it, so a caller cannot choose another than the archive has stored.
	check := func() error { return f.check(ctx, aid, media.URL(aid, id, kind)) }
	if err := check(); err != nil {
		return err
	}
	file, err := f.place.Open(ctx, id)
	if errors.Is(err, media.ErrMissing) {
		return cmp.Or(f.place.Check(ctx), err)
	} else if err != nil {
		return err
	}
	defer file.Close()

	header := w.Header()
	header.Set("Content-Type", string(kind))
	header.Set("Content-Security-Policy", "default-src 'none'; media-src 'self'; sandbox")
	header.Set("Cache-Control", "private, no-cache") // Every use asks again, so a takedown stops it.
	header.Set("ETag", strconv.Quote(name))
	if kind == media.Unknown {
		header.Set("Content-Disposition", "attachment")
	}
	if strings.Contains(r.Header.Get("Range"), ",") { // No player asks for several, and each would be a request to S3.
		r.Header.Del("Range")
	}
	reply := &checkedReply{ResponseWriter: w, check: check, checked: time.Now()}
	reply.extendDeadline()
	http.ServeContent(reply, r, "", time.Time{}, file)
	return nil
}

// check fails unless the caller may read the file at one of an archive's URLs now.
func (f *files) check(ctx context.Context, aid idgen.AID, url string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	notPublic := f.viewers.CheckFile(ctx, aid, url)
	if notPublic == nil {
		return nil
	}
	who, err := caller(ctx).ActingAs(header(ctx, apiv1.MIDHeader))
	if err != nil || !who.Staff() && who.MID == 0 && who.Role != auth.Worker {
		return notPublic
	}
	return f.stored.CheckFile(ctx, query.FileReader{Owner: who.MID, Worker: who.Role == auth.Worker}, aid, url)
}

// checkedReply ends a reply whose file may no longer be read. One request can be for hours of video.
type checkedReply struct {
	http.ResponseWriter
	check   func() error
	checked time.Time
}

// sendStep is how many bytes are sent between two looks at the time.
const sendStep = 256 << 10

// ReadFrom is how http.ServeContent sends a body. Going by steps keeps the system's quick way of sending a file.
func (c *checkedReply) ReadFrom(from io.Reader) (sent int64, err error) {
	left := int64(math.MaxInt64)
	if limited, ok := from.(*io.LimitedReader); ok {
		from, left = limited.R, limited.N
	}
	for sent < left {
		if time.Since(c.checked) > recheckEvery {
			if err := c.check(); err != nil {
				return sent, err
			}
			c.checked = time.Now()
			c.extendDeadline()
		}
		n, err := io.CopyN(c.ResponseWriter, from, min(sendStep, left-sent))
		sent += n
		if err != nil {
			return sent, ignore(err, io.EOF)
		}
	}
	return sent, nil
}

func (c *checkedReply) extendDeadline() {
	_ = http.NewResponseController(c.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout)) // Only a connection that has been taken over has none.
}

func (a *archives) ResolveParts(ctx context.Context, req *apiv1.ResolvePartsRequest) (*apiv1.ResolvePartsResponse, error) {
	aid, err := idgen.Parse(req.GetId())
	if err != nil {
		return nil, err
	}
	parts, err := a.stored.PublicParts(ctx, aid)
	if err != nil {
		return nil, err
	}
	if req.GetCid() != 0 {
		parts = slices.DeleteFunc(parts, func(part *apiv1.Part) bool { return part.GetCid() != req.GetCid() })
		if len(parts) == 0 {
			return nil, fault.New(fault.NotFound, "PART_NOT_FOUND", "the archive's live revision has no such part")
		}
	}
	return &apiv1.ResolvePartsResponse{Parts: parts}, nil
}

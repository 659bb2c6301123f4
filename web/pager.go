package web

import (
	"math"
	"net/url"
	"strconv"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// The rows on a page: of videos, and of one video's events.
const (
	shortPage = 30
	longPage  = 100
)

// pager is where a page stands in its list. An address names a page by its number alone, so any address leads both ways.
type pager struct {
	Number, Pages int64
	First, Last   int64 // the numbers of its rows, from 1
	Total         int64

	address url.URL
}

// Link returns the address of another page of the same list.
func (p pager) Link(number int64) string {
	query := p.address.Query()
	query.Del("page")
	if number > 1 {
		query.Set("page", strconv.FormatInt(number, 10))
	}
	p.address.RawQuery = query.Encode()
	return p.address.String()
}

// Previous returns the address of the page before this one.
func (p pager) Previous() string { return p.Link(p.Number - 1) }

// Next returns the address of the page after this one.
func (p pager) Next() string { return p.Link(p.Number + 1) }

// page is some rows of a list.
type page[Row any] struct {
	Pager pager
	Rows  []Row
}

// pageAsk is what every list call takes. Only one without a token needs the total.
type pageAsk struct {
	size, skip int32
	token      string
}

// pageReply is what every list call gives.
type pageReply[Row any] struct {
	rows  []Row
	next  string
	total int64
}

// readPage returns the page that the address names, or the last if there are fewer.
// The API ends a reply early if its rows are large, so one page may take several calls.
func readPage[Row any](v *visit, size int64, call func(pageAsk) (pageReply[Row], error)) (p page[Row], err error) {
	number, _ := strconv.ParseInt(v.address.Query().Get("page"), 10, 64) // A missing or bad number means the first.
	number = min(max(number, 1), math.MaxInt32/size)
	var reply pageReply[Row]
	for {
		if reply, err = call(pageAsk{size: int32(size), skip: int32((number - 1) * size)}); err != nil {
			return p, err
		}
		p.Pager = pager{Number: number, Pages: max((reply.total+size-1)/size, 1), Total: reply.total, address: *v.address}
		if number <= p.Pager.Pages {
			break
		}
		number = p.Pager.Pages
	}
	p.Rows = reply.rows
	for int64(len(p.Rows)) < size && reply.next != "" {
		if reply, err = call(pageAsk{size: int32(size) - int32(len(p.Rows)), token: reply.next}); err != nil {
			return p, err
		}
		p.Rows = append(p.Rows, reply.rows...)
	}
	p.Pager.First = (number-1)*size + 1
	p.Pager.Last = p.Pager.First + int64(len(p.Rows)) - 1
	p.Pager.Total = max(p.Pager.Total, p.Pager.Last) // Rows may have come since they were counted.
	return p, nil
}

// abridge drops an archive's parts, which can take megabytes, but for what a row shows: their number and their total length.
func abridge(a *apiv1.Archive) {
	total := &apiv1.Part{DurationSeconds: length(a)}
	clear(a.Parts)
	if len(a.Parts) > 0 {
		a.Parts[0] = total
	}
}

package web

import (
	"net/http"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// holdupsPage is every archive that a step has failed, or every one that is stuck.
type holdupsPage struct {
	page[*apiv1.Holdup]
	Failed bool
}

func (s *site) failed(v *visit) error {
	return v.showHoldups(true, func(ask pageAsk) (*apiv1.ListHoldupsResponse, error) {
		return s.production.ListFailed(v.ctx, &apiv1.ListFailedRequest{PageSize: ask.size, PageToken: ask.token, Skip: ask.skip, WithTotal: ask.token == ""})
	})
}

func (s *site) stuck(v *visit) error {
	return v.showHoldups(false, func(ask pageAsk) (*apiv1.ListHoldupsResponse, error) {
		return s.production.ListStuck(v.ctx, &apiv1.ListStuckRequest{PageSize: ask.size, PageToken: ask.token, Skip: ask.skip, WithTotal: ask.token == ""})
	})
}

func (v *visit) showHoldups(failed bool, call func(pageAsk) (*apiv1.ListHoldupsResponse, error)) error {
	p, err := readPage(v, shortPage, func(ask pageAsk) (pageReply[*apiv1.Holdup], error) {
		found, err := call(ask)
		for _, holdup := range found.GetHoldups() {
			abridge(holdup.GetArchive())
		}
		return pageReply[*apiv1.Holdup]{found.GetHoldups(), found.GetNextPageToken(), found.GetTotalSize()}, err
	})
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "holdups", holdupsPage{page: p, Failed: failed})
}

// holdup is a row of a list of held-up archives.
type holdup struct {
	*visit
	Row *apiv1.Holdup
}

// Holdup returns the data of the template that draws one.
func (v *visit) Holdup(row *apiv1.Holdup) holdup { return holdup{visit: v, Row: row} }

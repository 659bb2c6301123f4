package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest/download"
)

// maxSelected keeps an action within about 15 seconds at a creator's usual rate of writes.
const maxSelected = 5000

var (
	errNoneSelected = refuse(http.StatusBadRequest, "Select at least one video first.")
	errTooMany      = refuse(http.StatusBadRequest, "At most 5,000 videos can be changed at once. Narrow the search or the filters.")
	errOtherMatches = refuse(http.StatusConflict, "Nothing was done now, because the videos that match have changed meanwhile, perhaps by this same form if it was sent twice. Check the list, and select them again.")
)

// selection is a bulk action as it was typed.
type selection struct {
	IDs            []string
	Tags, Category string
}

// Has reports whether a row was ticked.
func (s selection) Has(id string) bool { return slices.Contains(s.IDs, id) }

// versions has, by its id, the version at which the person saw each selected video. Zero means that they did not see it as it is.
type versions map[string]int64

// selected returns the videos that a bulk form names.
func (s *site) selected(v *visit) (selected versions, err error) {
	if v.r.PostForm.Has("all") {
		selected, err = s.allMatching(v)
	} else {
		selected = v.ticked()
	}
	switch {
	case err != nil:
		return nil, err
	case len(selected) == 0:
		return nil, errNoneSelected
	case len(selected) > maxSelected:
		return nil, errTooMany
	}
	return selected, nil
}

func (v *visit) ticked() versions {
	ticked := versions{}
	for _, row := range v.r.PostForm["id"] {
		id, version, _ := strings.Cut(row, "@")
		ticked[id], _ = strconv.ParseInt(version, 10, 64)
	}
	return ticked
}

// allMatching returns the whole list, provided that it is as long as the page said.
// The page did not show most of it, so a video counts as seen unless it has changed since the page was made.
func (s *site) allMatching(v *visit) (versions, error) {
	var total, shownAt int64
	_, badValue := fmt.Sscanf(v.r.PostForm.Get("all"), "%d@%d", &total, &shownAt)
	v.useZone(v.value("zone")) // In another zone than the page's, the same dates match other videos.
	req, badFilter := v.listRequest()
	if cmp.Or(badValue, badFilter) != nil {
		return nil, errBadAddress
	}
	matching := versions{}
	req.PageSize, req.ConsistencyToken = download.PageSize, v.written
	err := rpc.EachPage(v.ctx, s.lists.ListArchives, req, &req.PageToken, func(found *apiv1.ListArchivesResponse) error {
		if found.GetTotalSize() > maxSelected {
			return errTooMany
		}
		for _, a := range found.GetArchives() {
			matching[a.GetBvid()] = 0
			if a.GetUpdatedAt().AsTime().UnixMicro() <= shownAt {
				matching[a.GetBvid()] = a.GetVersion()
			}
		}
		return nil
	})
	if err == nil && int64(len(matching)) != total {
		return nil, errOtherMatches
	}
	return matching, err
}

package web

import (
	"net/url"
	"slices"
)

// maxTrail is how many pages back an address can lead.
const maxTrail = 10

// trail is the page tokens that led to a page. An address keeps it, since the API pages only forwards.
type trail []string

func (v *visit) trail() trail { return v.r.URL.Query()["after"] }

// token is empty for the first page.
func (t trail) token() string {
	if len(t) == 0 {
		return ""
	}
	return t[len(t)-1]
}

func (t trail) back() trail { return t[:len(t)-1] }

func (t trail) onward(token string) trail {
	return append(slices.Clip(t[max(0, len(t)+1-maxTrail):]), token)
}

func (t trail) query() string { return url.Values{"after": t}.Encode() }

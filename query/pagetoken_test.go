package query

import (
	"testing"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/list"
)

func FuzzPageToken(f *testing.F) {
	q := list.Query{Filter: list.Filter{MID: 7, Terms: []string{"猫"}}, Key: list.CreatedAt}
	f.Add(pageToken(q, list.Anchor{Value: -1, AID: 9}), int64(5), int64(6))
	f.Add("", int64(0), int64(0))
	f.Add("AAAAAAAAAAAAAAAAAAAAAA\n", int64(-1<<63), int64(1<<51-1))
	f.Fuzz(func(t *testing.T, text string, value, aid int64) {
		if anchor := parsePageToken(q, text); anchor != nil && pageToken(q, *anchor) != text {
			t.Errorf("%q was taken for %v", text, anchor)
		}
		anchor := list.Anchor{Value: value, AID: idgen.AID(aid)}
		token := pageToken(q, anchor)
		if got := parsePageToken(q, token); got == nil || *got != anchor {
			t.Errorf("%v came back as %v", anchor, got)
		}
		other := q
		other.Descending = true
		if parsePageToken(other, token) != nil || parsePageToken(q, token[:len(token)-1]) != nil {
			t.Errorf("%q was accepted for another order, or cut short", token)
		}
	})
}

package rowfile

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func TestUnreadColumns(t *testing.T) {
	const (
		object   = `{"mid":1,"title":"t"}`
		bilibili = "mid,title,typeid,video_review,hide_click,author,is_pay\n1,t,21,5,False,me,"
	)
	type names = map[Field]string
	with := func(members string) string { return `{"mid":1,"title":"t",` + members + "}" }
	exported := &apiv1.ImportRow{
		Aid: 1, Mid: 1, Title: "t", State: apiv1.State_STATE_DELETED, Visibility: apiv1.Visibility_VISIBILITY_PUBLIC, DeletedByStaff: new(true),
		OtherStates: []apiv1.State{apiv1.State_STATE_LOCKED}, LockReason: "why", LiveContent: &apiv1.Content{Title: "live"}, Counts: &apiv1.Counts{},
	}
	for name, c := range map[string]struct {
		file string
		opts Options
		want string
	}{
		"unknown":                     {"mid,title,is_shielded\n1,t,1\n", Options{}, "is_shielded"},
		"with no name":                {"mid,title,\n1,t,blocked\n", Options{}, "(no name)"},
		"with no name and no cells":   {"mid,title,\n1,t,\n", Options{}, ""},
		"late":                        {strings.Repeat(object+"\n", chunkBytes/10) + with(`"blocked":true`), Options{}, "blocked"},
		"nested":                      {with(`"rights":{"blocked":true}`), Options{}, "rights.blocked"},
		"nested deeply":               {with(`"a":{"b":{"c":{"d":{"e":{"blocked":true}}}}}`), Options{}, "a.b.c.d.e"},
		"under a known name":          {with(`"aid":1,"url":{"blocked":true}`), Options{}, "url"},
		"in a part":                   {with(`"parts":[{"cid":1,"blocked":true}]`), Options{}, "parts[].blocked"},
		"around the rows":             {`{"code":0,"status":"ok","data":{"list":[` + object + `],"total":1,"blocked":[1]}}`, Options{}, "data.blocked"},
		"a state that is left out":    {"mid,title,status\n1,t,locked\n", Options{Set: names{"state": ""}}, "status"},
		"a schedule left out":         {"mid,title,publish_at\n1,t,2999-01-01\n", Options{Set: names{"publish_at": ""}}, "publish_at"},
		"displaced by a map":          {"mid,title,a,is_deleted\n1,t,open,1\n", Options{Map: names{"state": "a"}}, "is_deleted"},
		"a reason with no state":      {"mid,title,lock_reason\n1,t,piracy\n", Options{}, "lock_reason"},
		"a lock beside an open state": {"mid,title,state,lock_reason,reject_reason\n1,t,open,piracy,\n", Options{}, "lock_reason"},
		"a removal beside one":        {"mid,title,state,deleted_by_staff\n1,t,open,true\n", Options{}, "deleted_by_staff"},
		"no removal beside one":       {"mid,title,state,deleted_by_staff\n1,t,open,false\n", Options{}, ""},
		"a list under a count's name": {`{"videos":[` + object + `],"trash":[1]}`, Options{}, "trash"},
		"replaced on purpose":         {"mid,title,desc,description,privacy\n1,t,a,b,3\n", Options{Set: names{"mid": "2", "visibility": "public"}}, ""},
		"a CSV export":                {export(t, CSV, exported), Options{}, ""},
		"a JSONL export":              {export(t, JSONL, exported), Options{}, ""},
		"the API's list":              {`{"archives":[` + with(`"state":"STATE_OPEN","revision":1,"live_revision":1,"failure":null`) + `],"total_size":1}`, Options{}, ""},
		"a recognised list":           {bilibili + "0\n", Options{}, ""},
		"one with a paid video":       {bilibili + "1\n", Options{}, "is_pay"},
		"a known name elsewhere":      {"mid,title,author\n1,t,me\n", Options{}, "author"},
	} {
		r, err := newReader(strings.NewReader(c.file), "", c.opts)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if rows, err := drain(r); err != nil || rows[len(rows)-1].Err != nil {
			t.Errorf("%s: got %v, %v", name, rows[len(rows)-1], err)
		}
		if got := strings.Join(r.Unread(), " "); got != c.want {
			t.Errorf("%s: unread are %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatARowClears(t *testing.T) {
	const columns = "mid,title,description,tags,cover_url,category_id,parts,publish_at,views,likes\n"
	for file, want := range map[string][]string{
		columns + "1,t,,,,,,,,":           {"description", "tags", "cover_url"},
		columns + "1,t,d,NULL,-,0,[],,0,": {"category_id", "counts.view", "parts"},
		`{"mid":1,"title":"t","description":null,"source":"","tags":[],"parts":[{"title":"p"}]}`: {"tags", "source"},
		`{"mid":1,"title":"t","parts":[{"filename":"f","title":"","duration_seconds":0}]}`:       {"parts"},
	} {
		rows, err := readAll(file, Options{Set: map[Field]string{"channel": ""}})
		if err != nil || !slices.Equal(rows[0].Archive.GetClearFields(), want) {
			t.Errorf("%s: got %v, %v; want it to clear %q", file, rows, err, want)
		}
	}
}

// Go's omitempty and protobuf's JSON both leave out a member that is false.
func TestARowThatLeavesOutIsPublicIsRefused(t *testing.T) {
	for member, refused := range map[string]bool{"is_public": true, "is_private": false} {
		rows, err := readAll(`{"mid":1,"title":"without"}`+"\n"+`{"mid":1,"title":"with","`+member+`":true}`, Options{})
		if err != nil || (rows[0].Err != nil) != refused || rows[1].Err != nil {
			t.Errorf("%s: got %v, %v", member, rows, err)
		}
	}
}

func TestASetStateLeavesNoRevisionApproved(t *testing.T) {
	const file = `{"mid":1,"title":"edit","state":"in_review","live_content":{"title":"live"}}`
	wantArchives(t, file, Options{Set: map[Field]string{"state": "rejected"}}, &apiv1.ImportRow{Mid: 1, Title: "edit", State: apiv1.State_STATE_REJECTED})
}

func TestNoMessageAdvisesPublishing(t *testing.T) {
	advice := regexp.MustCompile(`--set|--map|\b(open|public)\b`)
	for _, members := range []string{
		`"privacy":{"id":3}`, `"status":{"a":1}`, `"publish_at":{"a":1}`, `"privacy":"unlisted"`, `"state":"limbo"`, `"state":""`,
		`"state":"approved","status":"locked"`, `"private":true,"rows":[{"mid":1,"title":"t","tags":[],"aid":1}]`,
	} {
		rows, err := readAll(`{"mid":1,"title":"t",`+members+"}", Options{})
		if err == nil {
			err = rows[0].Err
		}
		if err == nil || advice.MatchString(err.Error()) {
			t.Errorf("%s: got the error %v", members, err)
		}
	}
}

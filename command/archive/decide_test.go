package archive_test

import (
	"slices"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

type story = []archive.Command

const (
	open      = apiv1.State_STATE_OPEN
	inReview  = apiv1.State_STATE_IN_REVIEW
	scheduled = apiv1.State_STATE_SCHEDULED
	rejected  = apiv1.State_STATE_REJECTED
	locked    = apiv1.State_STATE_LOCKED
	deleted   = apiv1.State_STATE_DELETED
	private   = apiv1.Visibility_VISIBILITY_PRIVATE
)

func TestCommandsThatSucceed(t *testing.T) {
	opened := story{submit("one"), approve(1)}
	after := func(more ...archive.Command) story { return slices.Concat(opened, more) }
	waiting := story{submit("one"), schedule(5), approve(1)}
	unseen := story{submit("one"), show(private), approve(1)}
	openAt := func(at eventlog.Time) archive.Edit {
		return archive.Edit{Input: archive.Input{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC, PublishAt: at}, Mask: []archive.Field{archive.FieldVisibility, archive.FieldPublishAt}}
	}
	hideAndRetitle := archive.Edit{Input: archive.Input{Content: &storedpb.Content{Title: "two"}, Visibility: private}, Mask: []archive.Field{archive.FieldTitle, archive.FieldVisibility}}

	for name, tt := range map[string]struct {
		given        story
		when         archive.Command
		then         []string
		state        apiv1.State
		own, viewers string // the title that each sees
	}{
		"a submit awaits review":              {nil, submit("one"), []string{"submitted"}, inReview, "one", ""},
		"approval opens it":                   {story{submit("one")}, approve(1), []string{"approved"}, open, "one", "one"},
		"the same verdict again is nothing":   {opened, approve(1), nil, open, "one", "one"},
		"viewers keep the live revision":      {opened, retitle("two"), []string{"edited"}, inReview, "two", "one"},
		"also after a rejection":              {after(retitle("two")), reject(2), []string{"rejected"}, rejected, "two", "one"},
		"an approved edit replaces it":        {after(retitle("two")), approve(2), []string{"approved"}, open, "two", "two"},
		"an edit to the same text is nothing": {opened, retitle("one"), nil, open, "one", "one"},
		"an edit answers a rejection":         {story{submit("one"), reject(1)}, retitle("two"), []string{"edited"}, inReview, "two", ""},
		"a discard goes back":                 {after(retitle("two"), reject(2)), archive.Discard{}, []string{"edit_discarded"}, open, "one", "one"},
		"a discarded number is not reused":    {after(retitle("two"), archive.Discard{}, retitle("three")), approve(3), []string{"approved"}, open, "three", "three"},
		"hiding acts at once beside an edit":  {opened, hideAndRetitle, []string{"edited", "visibility_changed"}, inReview, "two", ""},
		"a lock closes it":                    {opened, archive.Lock{}, []string{"locked"}, locked, "one", ""},
		"approval lifts no lock":              {after(archive.Lock{}, retitle("two")), approve(2), []string{"approved"}, locked, "two", ""},
		"a restore lifts no lock":             {after(archive.Lock{}, archive.Delete{}), archive.Restore{}, []string{"restored"}, locked, "one", ""},
		"an unlock does not show a private":   {after(show(private), archive.Lock{}), archive.Unlock{}, []string{"unlocked"}, open, "one", ""},
		"a delete closes it":                  {opened, archive.Delete{}, []string{"deleted"}, deleted, "one", ""},
		"a restore opens it again":            {after(archive.Delete{}), archive.Restore{}, []string{"restored"}, open, "one", "one"},
		"a schedule holds an approval back":   {waiting[:2], approve(1), []string{"approved"}, scheduled, "one", ""},
		"an early wake is nothing":            {waiting, archive.Wake{}, nil, scheduled, "one", ""},
		"a wake on time opens it":             {slices.Concat(waiting, story{archive.Wake{}}), archive.Wake{}, []string{"released"}, open, "one", "one"},
		"no wake opens the unapproved":        {story{submit("one"), schedule(1)}, archive.Wake{}, nil, inReview, "one", ""},
		"cancelling a schedule opens it":      {waiting, schedule(0), []string{"rescheduled", "released"}, open, "one", "one"},
		"a resubmit is a new revision":        {story{submit("one"), reject(1), archive.Resubmit{}}, approve(2), []string{"approved"}, open, "one", "one"},
		"what nobody saw can wait":            {unseen, openAt(7), []string{"rescheduled", "visibility_changed"}, scheduled, "one", ""},
		"and opens on time":                   {slices.Concat(unseen, story{openAt(5)}), archive.Wake{}, []string{"released"}, open, "one", "one"},
		"also behind an edit":                 {slices.Concat(unseen, story{retitle("two")}), openAt(7), []string{"rescheduled", "visibility_changed"}, inReview, "two", ""},
		"what was seen opens at once":         {after(show(private), retitle("two")), openAt(7), []string{"visibility_changed", "rescheduled"}, inReview, "two", "one"},
		"an import is open":                   {nil, imported("one", 0), []string{"imported"}, open, "one", "one"},
		"the same row again is nothing":       {story{imported("one", 0)}, imported("one", open), nil, open, "one", "one"},
		"a changed row is followed":           {story{imported("one", 0)}, imported("two", 0), []string{"imported"}, open, "two", "two"},
		"a row can close it":                  {story{imported("one", 0)}, imported("one", inReview), []string{"imported"}, inReview, "one", ""},
		"a locked row unlocks into review":    {story{imported("one", locked)}, archive.Unlock{}, []string{"unlocked"}, inReview, "one", ""},
		"a deleted row restores into review":  {story{imported("one", deleted)}, archive.Restore{}, []string{"restored"}, inReview, "one", ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := given(t, tt.given...)
			types, err := l.when(tt.when)
			if err != nil {
				t.Fatal(err)
			}
			same(t, "events", types, tt.then)
			same(t, "state", l.Status(), tt.state)
			same(t, "the creator's title", l.Content.GetTitle(), tt.own)
			same(t, "the viewers' title", l.PublicView().GetTitle(), tt.viewers)
		})
	}
}

func TestCommandsThatAreRefused(t *testing.T) {
	stale := retitle("three")
	stale.ExpectedRevision = new(int32(1))
	foreign := imported("one", 0)
	foreign.MID++

	for name, tt := range map[string]struct {
		given story
		when  archive.Command
		then  fault.Reason
	}{
		"an edit of nothing":                  {nil, retitle("one"), "ARCHIVE_NOT_FOUND"},
		"a submit onto an import":             {story{imported("one", 0)}, submit("two"), "AID_TAKEN"},
		"a stale edit":                        {story{submit("one"), retitle("two")}, stale, "STALE_REVISION"},
		"a verdict on a superseded revision":  {story{submit("one"), retitle("two")}, approve(1), "STALE_REVISION"},
		"a verdict on a discarded revision":   {story{submit("one"), approve(1), retitle("two"), archive.Discard{}}, approve(2), "STALE_REVISION"},
		"a resubmit of what was not rejected": {story{submit("one")}, archive.Resubmit{}, "NOT_REJECTED"},
		"the opposite verdict":                {story{submit("one"), reject(1)}, approve(1), "ALREADY_REVIEWED"},
		"an edit in the trash":                {story{submit("one"), archive.Delete{}}, retitle("two"), "ARCHIVE_DELETED"},
		"a discard with nothing to return to": {story{submit("one")}, archive.Discard{}, "NO_LIVE_REVISION"},
		"a schedule for what is open":         {story{submit("one"), approve(1)}, schedule(99), "NOTHING_TO_SCHEDULE"},
		"an import over a submit":             {story{submit("one")}, imported("two", 0), "CHANGED_HERE"},
		"an import over a lock":               {story{imported("one", 0), archive.Lock{}}, imported("one", 0), "CHANGED_HERE"},
		"an import under another mid":         {story{imported("one", 0)}, foreign, "AID_TAKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := given(t, tt.given...).when(tt.when)
			same(t, "reason", reasonOf(err), tt.then)
		})
	}
}

func TestOnlyAnOpenRowIsPublic(t *testing.T) {
	for number := range apiv1.State_name {
		state := apiv1.State(number)
		public := given(t, imported("one", state)).PublicView() != nil
		same(t, state.String()+" is public", public, state == open || state == apiv1.State_STATE_UNSPECIFIED)
	}
}

func TestPublishedAtIsTheFirstOpening(t *testing.T) {
	l := given(t, submit("one"), show(private), approve(1))
	same(t, "published_at while private", l.PublishedAt(), 0)
	l = given(t, submit("one"), show(private), approve(1), show(apiv1.Visibility_VISIBILITY_PUBLIC), archive.Delete{}, archive.Restore{})
	same(t, "published_at", l.PublishedAt(), 4)
}

func TestPartsKeepTheirCIDs(t *testing.T) {
	type part struct {
		CID             int64
		Filename, Title string
	}
	first := archive.Submit{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: "one"}, Parts: []archive.PartInput{{Filename: "a", Title: new("A")}, {Filename: "b", Title: new("B")}}}}
	for name, tt := range map[string]struct {
		parts []archive.PartInput
		want  []part
	}{
		"reordered":         {[]archive.PartInput{{CID: 102}, {CID: 101}}, []part{{102, "b", "B"}, {101, "a", "A"}}},
		"replaced":          {[]archive.PartInput{{CID: 101, Filename: "new"}, {CID: 102}}, []part{{101, "new", "A"}, {102, "b", "B"}}},
		"added and dropped": {[]archive.PartInput{{Filename: "c"}, {CID: 102, Title: new("")}}, []part{{103, "c", ""}, {102, "b", ""}}},
		"known by filename": {[]archive.PartInput{{Filename: "b"}, {Filename: "b"}}, []part{{102, "b", "B"}, {103, "b", ""}}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []part
			for _, p := range given(t, first, edit(archive.FieldParts, archive.Input{Parts: tt.parts})).Content.GetParts() {
				got = append(got, part{p.GetCid(), p.GetFilename(), p.GetTitle()})
			}
			same(t, "parts", got, tt.want)
		})
	}
	_, err := given(t, first).when(edit(archive.FieldParts, archive.Input{Parts: []archive.PartInput{{CID: 999}}}))
	same(t, "bad fields", badFields(err), []string{"parts[0].cid"})
}

package archive_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/fault"
)

func scheduledRow(title string) archive.Import {
	row := imported(title, apiv1.State_STATE_OPEN)
	row.CreatedAt, row.PublishAt = 1, 50
	return row
}

func TestItsOwnScheduleDoesNotCutAnArchiveOffFromImports(t *testing.T) {
	l := given(t, scheduledRow("one"))
	l.now = 60
	for _, step := range []struct {
		cmd  archive.Command
		want []string
	}{
		{archive.Wake{}, []string{"released"}},
		{scheduledRow("one"), nil},
		{scheduledRow("two"), []string{"imported"}},
	} {
		types, err := l.when(step.cmd)
		same(t, "refusal", reasonOf(err), "")
		same(t, "events", types, step.want)
	}
	same(t, "published at", l.PublishedAt(), 61)

	l = given(t, scheduledRow("one"), schedule(0))
	_, err := l.when(scheduledRow("two"))
	same(t, "refusal once the creator has released it", reasonOf(err), "CHANGED_HERE")
}

func TestARowWhoseScheduleHasPassedCameOutThen(t *testing.T) {
	l := given(t)
	l.now = 60
	_, err := l.when(scheduledRow("one"))
	same(t, "refusal", reasonOf(err), "")
	same(t, "published at", l.PublishedAt(), 50)
}

// fullRow gives every field.
func fullRow(state apiv1.State) archive.Import {
	return archive.Import{MID: 7, Channel: "app", State: state, CreatedAt: 3, PublishedAt: 1, Input: archive.Input{
		Content: &storedpb.Content{Title: "one", Description: "about", Tags: []string{"a"}, CategoryId: 21, CoverUrl: "https://example.com/a.jpg", Copyright: int32(apiv1.Copyright_COPYRIGHT_REPOST), Source: "there"},
		Parts: []archive.PartInput{
			{CID: 1, Filename: "a.mp4", Title: new("A"), Duration: new(int32(10))},
			{CID: 2, Filename: "b.mp4", Title: new("B"), Duration: new(int32(20))},
		},
	}}
}

func titleOnly(title string) archive.Import {
	return archive.Import{MID: 7, Input: archive.Input{Content: &storedpb.Content{Title: title}}}
}

// exportedRow is a locked or deleted archive whose content is approved.
func exportedRow(state apiv1.State) archive.Import {
	row := fullRow(state)
	row.Live, row.OtherStates = new(row.Input), []apiv1.State{open}
	return row
}

func TestWhatARowLeavesOutStays(t *testing.T) {
	hiddenByOwner, later, rejected := fullRow(open), fullRow(open), fullRow(apiv1.State_STATE_REJECTED)
	hiddenByOwner.Visibility, later.PublishAt, rejected.Reasons.Reject = private, 50, "blurred"
	for _, row := range []archive.Import{fullRow(locked), fullRow(deleted), fullRow(inReview), exportedRow(locked), hiddenByOwner, later, rejected} {
		l := given(t, row)
		want := l.Row(archive.Counts{})
		types, err := l.when(titleOnly("one"))
		same(t, "refusal", reasonOf(err), "")
		same(t, "events for the same title", types, nil)

		_, err = l.when(titleOnly("two"))
		same(t, "refusal", reasonOf(err), "")
		got := l.Row(archive.Counts{})
		want.Title = "two"
		if row.Live != nil {
			want.OtherStates = []apiv1.State{inReview}
		}
		if !proto.Equal(got, want) || l.PublicView() != nil {
			t.Errorf("got %v, which viewers see as %v; want %v, hidden", got, l.PublicView(), want)
		}
	}
}

func TestARowClearsOnlyWhatItNames(t *testing.T) {
	row := titleOnly("one")
	row.Clear, row.PublishedAt = []archive.Field{archive.FieldDescription, archive.FieldTags, archive.FieldChannel}, 9
	l := given(t, fullRow(open), row)
	same(t, "what is cleared", fmt.Sprint(l.Content.GetDescription(), l.Content.GetTags(), l.Channel()), "[]")
	same(t, "source", l.Content.GetSource(), "there")
	same(t, "created at", l.CreatedAt(), 3)
}

func TestPartsKeepWhatARowLeavesOut(t *testing.T) {
	type parts = []archive.PartInput
	for want, input := range map[string]parts{
		"1 a.mp4 A 10;2 b.mp4 B 20;": {{Duration: new(int32(30))}},
		"2 b.mp4 B 20;":              {{CID: 2}},
		"1 a.mp4 X 10;2 b.mp4 Y 20;": {{Title: new("X")}, {Title: new("Y")}},
		"1  B 0;":                    {{Title: new("B")}},
		"1 c.mp4  0;2 b.mp4 B 20;":   {{Filename: "c.mp4"}, {Filename: "b.mp4"}},
	} {
		row := titleOnly("one")
		row.Parts = input
		var got strings.Builder
		for _, p := range given(t, fullRow(open), row).Content.GetParts() {
			fmt.Fprintf(&got, "%d %s %s %d;", p.GetCid(), p.GetFilename(), p.GetTitle(), p.GetDurationSeconds())
		}
		same(t, "parts", got.String(), want)
	}
}

func TestARowReopensOnlyWhenAsked(t *testing.T) {
	removed := fullRow(deleted)
	removed.DeletedByStaff = new(true)
	for name, tt := range map[string]struct {
		given story
		then  fault.Reason
	}{
		"locked":                        {story{fullRow(locked)}, "ARCHIVE_LOCKED"},
		"locked and then deleted":       {story{fullRow(locked), fullRow(deleted)}, "ARCHIVE_LOCKED"},
		"deleted by staff":              {story{removed}, "DELETED_BY_STAFF"},
		"taken over by staff":           {story{fullRow(deleted), removed, fullRow(deleted)}, "DELETED_BY_STAFF"},
		"approved, deleted by somebody": {story{exportedRow(deleted)}, "DELETED_BY_STAFF"},
	} {
		for _, state := range []apiv1.State{open, inReview} {
			l, row := given(t, tt.given...), fullRow(state)
			_, err := l.when(row)
			same(t, name, reasonOf(err), tt.then)
			row.Reopen = true
			_, err = l.when(row)
			same(t, name+", when asked", reasonOf(err), "")
			same(t, name+", the state when asked", l.Status(), state)
		}
	}
	same(t, "a locked row over staff's removal", given(t, removed, fullRow(locked)).Status(), deleted)
	same(t, "a verdict under a lock", given(t, fullRow(apiv1.State_STATE_REJECTED), fullRow(locked), archive.Unlock{}).Status(), apiv1.State_STATE_REJECTED)
}

func TestNewContentUnderALockIsNotApproved(t *testing.T) {
	l := given(t, exportedRow(locked), titleOnly("two"), archive.Unlock{})
	same(t, "state", l.Status(), inReview)
	same(t, "what viewers see", l.PublicView().GetTitle(), "one")
}

func TestAnOpenRowKeepsAStoredSchedule(t *testing.T) {
	same(t, "state", given(t, scheduledRow("one"), imported("one", open)).Status(), apiv1.State_STATE_SCHEDULED)
	same(t, "state after its own export", given(t, scheduledRow("one"), imported("one", apiv1.State_STATE_SCHEDULED)).Status(), apiv1.State_STATE_SCHEDULED)
}

func TestAnAlteredExportApprovesNothing(t *testing.T) {
	restated, cut := exportedRow(apiv1.State_STATE_REJECTED), exportedRow(deleted)
	cut.OtherStates = nil
	same(t, "approved with another state", given(t, restated).Live().Exists(), false)
	same(t, "approved without the other states", given(t, cut).Live().Exists(), false)
}

func TestARowThatIsPublishedInTheFutureWaitsUntilThen(t *testing.T) {
	row := imported("a premiere", apiv1.State_STATE_UNSPECIFIED)
	row.PublishedAt = 1000
	l := given(t, row)
	same(t, "the state", l.Status(), apiv1.State_STATE_SCHEDULED)
	types, _ := l.when(row)
	same(t, "the events of a second run", types, nil)

	l.now = row.PublishedAt
	types, _ = l.when(archive.Wake{})
	same(t, "the timer's events", types, []string{"released"})
}

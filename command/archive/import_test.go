package archive_test

import (
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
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
	same(t, "published at", l.PublishedAt, 61)

	l = given(t, scheduledRow("one"), schedule(0))
	_, err := l.when(scheduledRow("two"))
	same(t, "refusal once the creator has released it", reasonOf(err), "CHANGED_HERE")
}

func TestARowWhoseScheduleHasPassedCameOutThen(t *testing.T) {
	l := given(t)
	l.now = 60
	_, err := l.when(scheduledRow("one"))
	same(t, "refusal", reasonOf(err), "")
	same(t, "published at", l.PublishedAt, 50)
}

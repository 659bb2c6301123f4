package archive_test

import (
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

func TestWhatStaffRemovedOnlyStaffRestore(t *testing.T) {
	const creator, staff = true, false
	for name, c := range map[string]struct {
		deleters []bool
		refusal  string
	}{
		"the creator":             {[]bool{creator}, ""},
		"staff":                   {[]bool{staff}, "DELETED_BY_STAFF"},
		"the creator, then staff": {[]bool{creator, staff}, "DELETED_BY_STAFF"},
		"staff, then the creator": {[]bool{staff, creator}, "DELETED_BY_STAFF"},
	} {
		t.Run(name, func(t *testing.T) {
			l := given(t, submit("a"), approve(1))
			for _, l.byCreator = range c.deleters {
				_, err := l.when(archive.Delete{})
				same(t, "the delete's error", err, nil)
			}
			l.byCreator = creator
			_, err := l.when(archive.Restore{})
			same(t, "the creator's restore", string(reasonOf(err)), c.refusal)
			l.byCreator = staff
			_, err = l.when(archive.Restore{})
			same(t, "staff's restore", err, nil)
			same(t, "shown", l.Shown() != 0, true)
		})
	}
}

func TestNobodyPurgesALockedArchive(t *testing.T) {
	l := given(t, submit("a"), archive.Lock{Reason: "a court order"})
	l.trashLife = time.Hour
	_, err := l.when(archive.Delete{})
	same(t, "the delete's error", err, nil)
	_, err = l.when(archive.Purge{})
	same(t, "the purge", string(reasonOf(err)), "ARCHIVE_LOCKED")

	l.now += eventlog.Time(2 * time.Hour.Microseconds())
	types, _ := l.when(archive.Wake{})
	same(t, "the timer's events", types, nil)
	_, _ = l.when(archive.Unlock{})
	types, _ = l.when(archive.Wake{})
	same(t, "the timer's events after the unlock", types, []string{"purged"})
}

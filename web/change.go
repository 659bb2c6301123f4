package web

import (
	"net/http"
	"strconv"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// raceTries is how often a change is tried while others keep slipping in between reading the archive and changing it.
const raceTries = 5

var (
	errStale      = refuse(http.StatusConflict, "Nothing was done, because this video was changed meanwhile. Look at it again first.")
	errDoneBefore = refuse(http.StatusConflict, "You did that earlier, and the video has changed since. Nothing was done now.")
)

// shownVersion returns the archive's version as the form's page showed it, or zero, which no archive has.
func (v *visit) shownVersion() int64 {
	version, _ := strconv.ParseInt(v.value("version"), 10, 64)
	return version
}

// onLatest reads the archive that the path names, and calls try with it. A change in try
// must expect that archive's version. If another change comes first, both steps are repeated.
func (s *site) onLatest(v *visit, try func(now *apiv1.Archive) error) error {
	for range raceTries {
		now, err := s.archive(v, 0)
		if err != nil {
			return err
		}
		if err := try(now); client.Reason(err) != "STALE_VERSION" {
			return err
		}
	}
	return errStale
}

// answersEarlierRequest reports whether a reply came from the receipt of a form that was sent before the archive's last change.
func answersEarlierRequest(reply *apiv1.ArchiveChange, now *apiv1.Archive) bool {
	return reply.GetArchive().GetVersion() < now.GetVersion()
}

// button is a change that a page offers for its archive.
type button struct {
	// send makes the change, provided that the archive is at a version.
	send func(version *int64) (*apiv1.ArchiveChange, error)
	// stillMeant, unless nil, reports whether the change is still what the person meant, although the archive is no longer as they saw it.
	stillMeant func(now *apiv1.Archive) (bool, error)
}

// press makes a button's change to the archive as its page showed it, or fails with errStale. Pressing twice makes it once.
func (s *site) press(v *visit, b button) (saved *apiv1.ArchiveChange, err error) {
	err = s.onLatest(v, func(now *apiv1.Archive) error {
		version := v.shownVersion()
		if version != now.GetVersion() && b.stillMeant != nil {
			if meant, err := b.stillMeant(now); err != nil {
				return err
			} else if meant {
				version = now.GetVersion()
			}
		}
		// It is sent even when it is stale, since a second click is answered from the first one's receipt.
		saved, err = b.send(&version)
		switch reason := client.Reason(err); {
		case reason == "STALE_VERSION" && version != now.GetVersion(), reason == "REQUEST_ID_REUSED":
			return errStale
		case err == nil && answersEarlierRequest(saved, now):
			return errDoneBefore
		default:
			return err
		}
	})
	if err == nil {
		v.remember(saved.GetConsistencyToken())
	}
	return saved, err
}

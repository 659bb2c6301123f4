package web

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// localTime is how a datetime-local input spells its value.
const localTime = "2006-01-02T15:04"

// choice is when viewers get a video.
type choice string

const (
	publishNow   choice = "now" // or on approval, if that is later
	publishLater choice = "scheduled"
	keepPrivate  choice = "private"
)

// publishing is an archive's visibility and its schedule, as one choice. So no slip in a time can open a video: that takes publishNow.
type publishing struct {
	Choice choice
	At     string // in localTime, for publishLater
}

func publishingOf(a *apiv1.Archive, zone *time.Location) publishing {
	switch {
	case a.GetVisibility() == apiv1.Visibility_VISIBILITY_PRIVATE:
		return publishing{Choice: keepPrivate}
	case a.GetPublishAt() != nil:
		return publishing{Choice: publishLater, At: a.GetPublishAt().AsTime().In(zone).Format(localTime)}
	default:
		return publishing{Choice: publishNow}
	}
}

func (p publishing) hidesLongerThan(other publishing) bool {
	// Times sort as text, and publishNow has none.
	return other.Choice != keepPrivate && (p.Choice == keepPrivate || p.At > other.At)
}

// meant returns what a person meant, given what their page showed. Without the
// page's script, the choice and the time do not follow each other as they are typed.
func (p publishing) meant(shown publishing) publishing {
	switch {
	case p.Choice != publishLater && p.At == shown.At: // The old time was left in its box.
		return publishing{Choice: p.Choice}
	case p.Choice == publishNow && p.At != "":
		return publishing{Choice: publishLater, At: p.At}
	default:
		return p
	}
}

// parsePublishing is parse for the visibility and the schedule.
func (v *visit) parsePublishing(f form, stored *apiv1.Archive) (apiv1.Visibility, *timestamppb.Timestamp) {
	const public, private = apiv1.Visibility_VISIBILITY_PUBLIC, apiv1.Visibility_VISIBILITY_PRIVATE
	p := f.Publishing
	at, err := time.ParseInLocation(localTime, p.At, v.Zone)
	approvedButHidden := stored.GetVisibility() == private && stored.GetLiveRevision() != 0
	var problem string
	switch {
	case p == publishing{Choice: publishNow}:
		return public, nil
	case p == publishing{Choice: keepPrivate}:
		return private, nil
	case p.Choice == keepPrivate:
		problem = v.t("A private video stays hidden, whatever the time. Choose a schedule, or clear the time.")
	case p.Choice != publishLater:
		problem = v.t("Choose who can see the video.")
	case p.At == "":
		problem = v.t("Enter a time. To do without one, choose Public to publish, or Private to stay hidden.")
	case err != nil || at.Format(localTime) != p.At: // A time that the clocks skip comes back as another.
		problem = v.t("There is no such time in %s.", v.Zone)
	case !at.After(time.Now()):
		problem = v.t("That time has passed. Enter one to come, or clear it and choose Public to publish without waiting.")
	case approvedButHidden && stored.GetPublishedAt() != nil:
		problem = v.t("This video has been published before, so it cannot wait for a time. Keep it private until you want it seen.")
	case approvedButHidden && stored.GetRevision() != stored.GetLiveRevision():
		problem = v.t("A schedule would drop the approved revision for the pending edit. Discard that edit first, or wait for its approval.")
	default:
		return public, timestamppb.New(at)
	}
	f.Errors["publish_at"] = problem
	return private, &timestamppb.Timestamp{Seconds: outOfRange}
}

// spellPublishing puts a choice into words.
func (l *locale) spellPublishing(p publishing) string {
	switch p.Choice {
	case keepPrivate:
		return l.t("Private")
	case publishLater:
		return l.t("%s: %s", l.t("On a schedule"), strings.Replace(p.At, "T", " ", 1))
	default:
		return l.t("Public")
	}
}

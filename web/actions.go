package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
)

var errNoReason = refuse(http.StatusBadRequest, "Give a reason, which the creator will see.")

// act carries out a button of an archive's pages.
func (s *site) act(v *visit) error {
	b, done := s.buttonFor(v)
	if b.send == nil {
		return errNoPage
	}
	overview := "/studio/archives/" + url.PathEscape(v.r.PathValue("id"))
	_, err := s.press(v, b)
	switch {
	case err == nil && v.r.PathValue("action") == "purge":
		return v.finish("/studio?tab=trash", done)
	case err == nil && v.value("intent") == intentDelete:
		return v.finish("/studio?tab=draft", done)
	case err == nil:
		return v.finish(cmp.Or(v.value("back"), overview), done)
	case refusalOf(err) == errWrongRole:
		return err
	}
	v.showAs(overview)
	v.Notice = notice{Text: v.explain(err), Failed: true, Unsaved: v.reason()}
	return s.showOverview(v, refusalOf(err).status)
}

// reason returns what was typed in a form's box of that name.
func (v *visit) reason() string {
	return strings.TrimSpace(asLines.Replace(v.r.PostForm.Get("reason")))
}

// buttonFor returns the button that the path names, and what to say once its change is made.
func (s *site) buttonFor(v *visit) (b button, done string) {
	id, request, step := v.r.PathValue("id"), v.value("request_id"), v.value("step")
	cid, _ := strconv.ParseInt(v.value("cid"), 10, 64) // Zero is every part.
	switch v.r.PathValue("action") {
	case "delete":
		done = v.t("The video was moved to the trash.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.DeleteArchive(v.ctx, &apiv1.DeleteArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	case "restore":
		done = v.t("The video was restored.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.RestoreArchive(v.ctx, &apiv1.RestoreArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	case "purge":
		done = v.t("The video was deleted for good.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.PurgeArchive(v.ctx, &apiv1.PurgeArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	case "discard":
		done = v.t("The edit was discarded.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.DiscardEdit(v.ctx, &apiv1.DiscardEditRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	case "resubmit":
		done = v.t("The video goes to review again.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.ResubmitArchive(v.ctx, &apiv1.ResubmitArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	case "revert":
		done = v.t("The earlier revision was saved as a new edit, which goes to review.")
		if v.value("intent") == intentDraft {
			done = v.t("Draft saved.")
		}
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) { return s.revert(v, version) }
	case "retry":
		done = v.t("The work will be tried again.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.production.RetryStep(v.ctx, &apiv1.RetryStepRequest{Id: id, RequestId: request, ExpectedVersion: version, Step: step, Cid: cid})
		}
	case "skip":
		done = v.t("The step %s was skipped.", step)
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.production.SkipStep(v.ctx, &apiv1.SkipStepRequest{Id: id, RequestId: request, ExpectedVersion: version, Step: step, Cid: cid, Reason: v.reason()})
		}
	case "lock":
		done = v.t("The video was locked.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			if !v.User.Staff() {
				return nil, errWrongRole
			} else if v.reason() == "" {
				return nil, errNoReason
			}
			return s.archives.LockArchive(v.ctx, &apiv1.LockArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version, Reason: v.reason()})
		}
		// Only a colleague's lock stands in the way. Otherwise a creator could escape a lock by editing.
		b.stillMeant = func(*apiv1.Archive) (bool, error) {
			timeline, err := s.production.GetTimeline(v.ctx, &apiv1.GetTimelineRequest{Id: id, PageSize: 1})
			return !timeline.GetLocked(), err
		}
	case "unlock":
		done = v.t("The video was unlocked.")
		b.send = func(version *int64) (*apiv1.ArchiveChange, error) {
			return s.archives.UnlockArchive(v.ctx, &apiv1.UnlockArchiveRequest{Id: id, RequestId: request, ExpectedVersion: version})
		}
	}
	return b, done
}

// stepButtons is what staff can do about a step's unfinished work, on one part or on all.
type stepButtons struct {
	*visit
	Archive *apiv1.Archive
	Step    string
	CID     int64
	Retry   bool
}

// EveryPart reports whether the buttons reach several parts, whatever the status of each.
func (b stepButtons) EveryPart() bool {
	return b.CID == 0 && len(b.Archive.GetParts()) > 1 && b.Under("/operations")
}

// StepButtons returns the buttons for work in a status, or nil if there are none.
func (v *visit) StepButtons(a *apiv1.Archive, step string, cid int64, status apiv1.StepStatus) *stepButtons {
	halted := a.GetDeletedAt() != nil || a.GetState() == apiv1.State_STATE_REJECTED
	if !v.User.Staff() || halted || step == flow.Review || status < apiv1.StepStatus_STEP_STATUS_WAITING || status > apiv1.StepStatus_STEP_STATUS_FAILED {
		return nil
	}
	// Work that waits lacks a worker, and has no attempt to repeat.
	return &stepButtons{visit: v, Archive: a, Step: step, CID: cid, Retry: status != apiv1.StepStatus_STEP_STATUS_WAITING}
}

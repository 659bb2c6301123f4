package web

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// What a draft's buttons ask for. The form of a video that has been submitted has no intent.
const (
	intentDraft  = "draft"
	intentSubmit = "submit"
	intentDelete = "delete"
)

var (
	errDraftConflict      = refuse(http.StatusConflict, "This draft was also changed elsewhere. Press Save draft to compare the two.")
	errUnseenChanges      = refuse(http.StatusConflict, "The draft is saved but not submitted, because it was also changed elsewhere. Check it, and submit again.")
	errIncomplete         = refuse(http.StatusBadRequest, "The draft is saved but not submitted. Check the fields marked below.")
	errNoLongerDraft      = refuse(http.StatusConflict, "This is no longer a draft. Reload the page: what you typed stays in the form.")
	errSubmittedMeanwhile = refuse(http.StatusConflict, "Nothing was saved yet: this draft has been submitted meanwhile. Saving now sends your changes to review.")
)

func isDraft(a *apiv1.Archive) bool { return a.GetState() == apiv1.State_STATE_DRAFT }

// finishDraft ends the saving of a draft's form, and submits the draft if that was asked for.
func (s *site) finishDraft(v *visit, page editPage, typed form, saved *apiv1.Archive) error {
	switch {
	case !isDraft(saved):
		return v.finish(pathOf(saved), v.t("This draft has been submitted already."))
	case v.value("intent") != intentSubmit:
		return v.finish(pathOf(saved)+"/edit", v.t("Draft saved."))
	}
	// If the submit fails, the form goes on from the draft that has just been saved.
	request, unseen := page.RequestID+"/submit", !page.Form.looksLike(typed)
	page.Form, page.Archive, page.Version, page.RequestID, page.Touched = formOf(saved, v.Zone), saved, saved.GetVersion(), rand.Text(), ""
	page.Saved = true
	if unseen {
		return v.showAgain(page, errUnseenChanges)
	}
	// The time of a schedule may have passed while the draft lay.
	if v.parsePublishing(page.Form, saved); len(page.Form.Errors) > 0 {
		return v.showAgain(page, errIncomplete)
	}
	submitted, err := s.archives.SubmitDraft(v.ctx, &apiv1.SubmitDraftRequest{Id: saved.GetBvid(), RequestId: request, ExpectedVersion: &page.Version})
	if err != nil {
		return v.showAgain(page, err)
	}
	v.remember(submitted.GetConsistencyToken())
	return v.finish("/studio", v.t("Your video was submitted."))
}

// autosaved answers the script that saves a draft as it is typed.
//
// The script repeats a request unchanged until it is answered, and a receipt answers the repeat. So a lost
// reply makes no second draft, and no save of the form's own passes for a change that was made elsewhere.
type autosaved struct {
	ID      string `json:"id,omitempty"`
	Version int64  `json:"version,omitempty,string"`
	// Merged, if set, means that nothing was saved, because the draft has moved on to Version.
	// It is the form's values merged with that version, which the script shows and then saves.
	Merged map[string][]string `json:"merged,omitempty"`
	// Problem, if set, is why nothing was saved.
	Problem string `json:"problem,omitempty"`
}

func (s *site) autosaveNew(v *visit) error {
	f, err := v.typed()
	if err != nil {
		return err
	}
	f.Publishing = f.Publishing.meant(publishing{})
	saved, err := s.create(v, f.withoutBlankPart(), true)
	return v.answerAutosave(autosaved{ID: saved.GetBvid(), Version: saved.GetVersion()}, f, err)
}

func (s *site) autosave(v *visit) error {
	page, err := v.sentEdit()
	if err != nil {
		return err
	}
	e, err := s.beginEdit(v, page)
	if err != nil {
		return err
	} else if !isDraft(e.shown) {
		return errNoLongerDraft
	}
	// The save expects the version that the form began from, so it can change nothing but that draft.
	page.Form, page.Archive = e.typed, e.shown
	page.RequestID = fmt.Sprintf("%x", sha256.Sum256([]byte(v.r.PostForm.Encode())))
	saved, err := s.save(v, page)
	if client.Reason(err) != "STALE_VERSION" && (err != nil || saved != e.shown) {
		return v.answerAutosave(autosaved{ID: saved.GetBvid(), Version: saved.GetVersion()}, page.Form, err)
	}

	now, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	reply := autosaved{ID: now.GetBvid(), Version: now.GetVersion()}
	switch merged := v.mergeWith(e, now); {
	case now.GetDeletedAt() != nil:
		return refuse(http.StatusConflict, reasons["ARCHIVE_DELETED"])
	case !isDraft(now):
		return errNoLongerDraft
	case now.GetVersion() == e.shown.GetVersion(): // There was nothing to save.
	case len(merged.Errors) > 0 || e.typed.Publishing.hidesLongerThan(merged.Publishing): // A form never turns more public by itself.
		return errDraftConflict
	default:
		reply.Merged = merged.values()
	}
	return v.answerAutosave(reply, page.Form, nil)
}

func (v *visit) answerAutosave(reply autosaved, f form, err error) error {
	if v.markViolations(f, err) {
		box := slices.Min(slices.Collect(maps.Keys(f.Errors)))
		name, _, _ := strings.Cut(box, "[")
		reply = autosaved{Problem: v.t("%s: %s", v.label(name), f.Errors[box])}
	} else if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	limitWriting(v.w)
	_ = json.NewEncoder(v.w).Encode(reply) // A failure means that the visitor has left.
	return nil
}

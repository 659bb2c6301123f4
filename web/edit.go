package web

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

type editPage struct {
	Form      form
	Archive   *apiv1.Archive // nil for a submit
	RequestID string
	Version   int64    // that the form began from
	Meanwhile []change // what was saved elsewhere since the form was first shown
	// Touched is "true" if a choice of publishing was made, if only that which the form had. It is "false" if the
	// page's script put a newer choice in an older form, and empty otherwise. A refused form must keep all three apart.
	Touched string
	Saved   bool // The form is a draft as it is stored, although it was refused.

	cancelsSchedule bool // Private was chosen on a form that showed a schedule.
}

// Drafting reports whether the form is saved as a draft.
func (p editPage) Drafting() bool { return p.Archive == nil || isDraft(p.Archive) }

// Rows returns the inputs of each part. A draft with none has an empty row.
func (p editPage) Rows() (rows []partInputs) {
	measured := measuredLengths(p.Archive)
	for i, part := range p.Form.Parts {
		rows = append(rows, p.Form.PartInputs(i))
		rows[i].Measured = measured[part.Filename] != ""
	}
	if len(rows) == 0 && p.Drafting() {
		rows = append(rows, p.Form.PartInputs(0))
	}
	return rows
}

// Measured returns measuredLengths in JSON, for the rows that the page's script makes.
func (p editPage) Measured() (string, error) {
	text, err := json.Marshal(measuredLengths(p.Archive))
	return string(text), err
}

var (
	errBadFields  = refuse(http.StatusBadRequest, "Nothing was saved yet. Check the fields marked below.")
	errConflict   = refuse(http.StatusConflict, "Nothing was saved yet: the marked fields were also changed elsewhere. Check them, and save again.")
	errSentBefore = refuse(http.StatusConflict, "This form has been saved once already, and nothing was saved now. Check it, and save again only if you mean to.")
)

func (s *site) submitForm(v *visit) error {
	if v.User.Role != auth.Creator {
		return errWrongRole
	}
	return v.render(http.StatusOK, "edit", editPage{Form: v.blankForm(), RequestID: rand.Text()})
}

func (v *visit) blankForm() form {
	return formOf(&apiv1.Archive{Copyright: apiv1.Copyright_COPYRIGHT_ORIGINAL}, v.Zone)
}

// submit takes the form of a new video that has no draft yet.
func (s *site) submit(v *visit) error {
	f, err := v.typed()
	if err != nil {
		return err
	}
	f.Publishing = f.Publishing.meant(publishing{})
	asDraft := v.value("intent") == intentDraft
	if asDraft {
		if f = f.withoutBlankPart(); f.same(v.blankForm()) {
			return v.finish("/studio/new", v.t("There was nothing to save."))
		}
	}
	page := editPage{Form: f, RequestID: v.value("request_id"), Touched: "true"}
	saved, err := s.create(v, f, asDraft)
	if errors.Is(err, errSentBefore) {
		page.RequestID = rand.Text()
	}
	switch {
	case err != nil:
		return v.showAgain(page, err)
	case asDraft:
		return v.finish(pathOf(saved)+"/edit", v.t("Draft saved."))
	default:
		return v.finish("/studio", v.t("Your video was submitted."))
	}
}

// create makes an archive of a form. The form's request id sees to it that there is only one, draft or not.
func (s *site) create(v *visit, f form, asDraft bool) (*apiv1.Archive, error) {
	c, _ := v.parse(f, nil)
	saved, err := s.archives.SubmitArchive(v.ctx, content.Copy(&apiv1.SubmitArchiveRequest{
		RequestId: v.value("request_id"), Parts: c.GetParts(), Visibility: c.GetVisibility(), PublishAt: c.GetPublishAt(), Draft: asDraft,
	}, c))
	if client.Reason(err) == "REQUEST_ID_REUSED" {
		return nil, errSentBefore
	} else if err != nil {
		return nil, err
	}
	v.remember(saved.GetConsistencyToken())
	return saved.GetArchive(), nil
}

func (s *site) editForm(v *visit) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	} else if v.User.Role != auth.Creator {
		return errWrongRole
	}
	return v.render(http.StatusOK, "edit", editPage{Form: formOf(a, v.Zone), Archive: a, RequestID: rand.Text(), Version: a.GetVersion()})
}

// edit merges what was typed with whatever has been saved since the form was shown, and saves the result.
func (s *site) edit(v *visit) error {
	page, err := v.sentEdit()
	if err != nil {
		return err
	}
	e, err := s.beginEdit(v, page)
	if err != nil {
		return v.showAgain(page, err)
	}
	page.cancelsSchedule = e.typed.Publishing.Choice == keepPrivate && publishingOf(e.shown, v.Zone).Choice == publishLater
	wasDraft := v.value("intent") != ""

	var saved *apiv1.Archive
	err = s.onLatest(v, func(now *apiv1.Archive) (err error) {
		page.Form, page.Archive, page.Version, page.Meanwhile = v.mergeWith(e, now), now, now.GetVersion(), v.compareAll(e.shown, now)
		switch {
		case len(page.Form.Errors) > 0:
			return errConflict
		case wasDraft && now.GetDeletedAt() != nil:
			return refuse(http.StatusConflict, reasons["ARCHIVE_DELETED"])
		case wasDraft && !isDraft(now) && !page.Form.looksLike(formOf(now, v.Zone)):
			page.RequestID = rand.Text()
			return errSubmittedMeanwhile
		}
		saved, err = s.save(v, page)
		return err
	})
	if errors.Is(err, errSentBefore) {
		page.RequestID = rand.Text()
		// What the form had when it was first saved is unknown, so its choice may be one that has been undone since.
		if chosen, stored := page.Form.Publishing, publishingOf(page.Archive, v.Zone); stored.hidesLongerThan(chosen) {
			page.Form.Publishing = stored
			page.Form.Errors["publish_at"] = v.t("This is as it is saved now. The form had: %s", v.spellPublishing(chosen))
		}
	}
	if err != nil {
		return v.showAgain(page, err)
	}
	if wasDraft || isDraft(saved) {
		return s.finishDraft(v, page, e.typed, saved)
	}
	to, outcome := v.outcomeOfEdit(page, saved, !e.typed.same(e.base))
	return v.finish(to, outcome...)
}

// save stores a form over the version that it has been merged with, and returns the archive afterwards.
func (s *site) save(v *visit, page editPage) (*apiv1.Archive, error) {
	changes, mask := v.parse(page.Form, page.Archive)
	// A video that was made private elsewhere looks like the form's choice, but may still have its schedule.
	if page.cancelsSchedule && page.Archive.GetPublishAt() != nil && !slices.Contains(mask, "publish_at") {
		mask = append(mask, "publish_at")
	}
	if len(mask) == 0 {
		return page.Archive, nil
	}
	saved, err := s.archives.EditArchive(v.ctx, &apiv1.EditArchiveRequest{
		Id: page.Archive.GetBvid(), RequestId: page.RequestID, ExpectedVersion: &page.Version, Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask},
	})
	if client.Reason(err) == "REQUEST_ID_REUSED" || err == nil && answersEarlierRequest(saved, page.Archive) {
		return nil, errSentBefore
	} else if err != nil {
		return nil, err
	}
	v.remember(saved.GetConsistencyToken())
	return saved.GetArchive(), nil
}

// outcomeOfEdit says what a save did, by comparing the archive before and after it, and where to go next.
func (v *visit) outcomeOfEdit(page editPage, after *apiv1.Archive, touched bool) (to string, sentences []string) {
	before, revised := page.Archive, after.GetRevision() != page.Archive.GetRevision()
	to = "/studio"
	switch {
	case revised && (before.GetState() == apiv1.State_STATE_SCHEDULED || after.GetLiveRevision() < before.GetLiveRevision()):
		sentences = append(sentences, v.t("Your changes were saved. The video had been approved, and now goes back to review."))
	case revised:
		sentences = append(sentences, v.t("Your changes were saved, and go to review."))
	case after.GetVersion() != before.GetVersion():
		sentences = append(sentences, v.t("Your changes were saved."))
	case touched && len(page.Meanwhile) > 0:
		to, sentences = pathOf(after), append(sentences, v.t("The video already has these changes."))
	default:
		to, sentences = pathOf(after), append(sentences, v.t("There was nothing to save."))
	}
	if len(page.Meanwhile) > 0 && after.GetVersion() != before.GetVersion() {
		sentences = append(sentences, v.t("What was saved elsewhere meanwhile is kept."))
	}
	if after.GetState() == apiv1.State_STATE_REJECTED {
		to, sentences = pathOf(after), append(sentences, v.t("The video is still rejected. Change its details or parts, or resubmit it as it is."))
	}
	return to, sentences
}

// showAgain keeps what was typed, whatever went wrong. It keeps the request id
// too, since a save that seemed to fail may have been made.
func (v *visit) showAgain(page editPage, err error) error {
	if client.Reason(err) == "NOTHING_TO_SCHEDULE" {
		page.Form.Errors["publish_at"], err = v.explain(err), errBadFields
	}
	if marked := v.markViolations(page.Form, err); marked && page.Saved {
		err = errIncomplete
	} else if marked {
		err = errBadFields
	}
	v.Notice = notice{Text: v.explain(err), Failed: true}
	return v.render(refusalOf(err).status, "edit", page)
}

// markViolations notes in a form the fields that the API refused, and reports whether there are any.
func (v *visit) markViolations(f form, err error) bool {
	for _, bad := range violations(err) {
		f.Errors[fieldOf(bad)] = cmp.Or(f.Errors[fieldOf(bad)], v.fieldProblem(bad))
	}
	return len(violations(err)) > 0
}

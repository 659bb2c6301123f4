package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"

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
	f := formOf(&apiv1.Archive{Copyright: apiv1.Copyright_COPYRIGHT_ORIGINAL}, v.Zone)
	f.Parts = []partForm{{}}
	return v.render(http.StatusOK, "edit", editPage{Form: f, RequestID: rand.Text()})
}

func (s *site) submit(v *visit) error {
	f, err := v.typed()
	if err != nil {
		return err
	}
	f.Publishing = f.Publishing.meant(publishing{})
	page := editPage{Form: f, RequestID: v.value("request_id"), Touched: "true"}
	c, _ := v.parse(f, nil)
	saved, err := s.archives.SubmitArchive(v.ctx, content.Copy(&apiv1.SubmitArchiveRequest{
		RequestId: page.RequestID, Parts: c.GetParts(), Visibility: c.GetVisibility(), PublishAt: c.GetPublishAt(),
	}, c))
	if client.Reason(err) == "REQUEST_ID_REUSED" {
		page.RequestID, err = rand.Text(), errSentBefore
	}
	if err != nil {
		return v.showAgain(page, err)
	}
	v.remember(saved.GetConsistencyToken())
	return v.finish("/studio", v.t("Your video was submitted."))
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
	typed, err := v.typed()
	if err != nil || v.shownVersion() == 0 {
		return errBadAddress
	}
	page := editPage{
		Form: typed, RequestID: v.value("request_id"), Version: v.shownVersion(), Touched: v.value("publishing_touched"),
		Archive: &apiv1.Archive{Bvid: v.r.PathValue("id"), Title: typed.Fields["title"]}, // in case it cannot be read
	}
	shown, err := s.archive(v, page.Version)
	if err != nil {
		return v.showAgain(page, err)
	}
	base := formOf(shown, v.Zone)
	typed.Publishing = typed.Publishing.meant(base.Publishing)
	switch {
	case page.Touched == "false": // The choice is the script's, and not the person's.
		typed.Publishing = base.Publishing
	case page.Touched == "true" && typed.Publishing == base.Publishing: // It was chosen anew, and so counts as a change.
		base.Publishing = publishing{}
	}

	var saved *apiv1.Archive
	err = s.onLatest(v, func(now *apiv1.Archive) (err error) {
		theirs := formOf(now, v.Zone)
		merged, conflicts := merge(base, typed, theirs)
		page.Form, page.Archive, page.Version, page.Meanwhile = merged, now, now.GetVersion(), v.compareAll(shown, now)
		v.markConflicts(merged, theirs, conflicts)
		if merged.Publishing.Choice == publishLater && v.Watchable(now) && !v.Watchable(shown) {
			merged.Errors["publish_at"] = v.t("The video has been published meanwhile, so a schedule would hold back only your edit. Choose Private to hide it.")
		}
		if len(merged.Errors) > 0 {
			return errConflict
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
	to, outcome := v.outcomeOfEdit(page, saved, !typed.same(base))
	return v.finish(to, outcome...)
}

// save stores a form over the version that it has been merged with, and returns the archive afterwards.
func (s *site) save(v *visit, page editPage) (*apiv1.Archive, error) {
	changes, mask := v.parse(page.Form, page.Archive)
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

// markConflicts tells, beside each box of a merged form, what the other side did to it.
func (v *visit) markConflicts(merged, theirs form, conflicts []conflict) {
	for _, c := range conflicts {
		var note string
		switch {
		case c.clash == bothReordered:
			note = v.t("The order was also changed elsewhere. This is yours.")
		case c.clash == changedAndRemoved:
			note = v.t("This part was removed elsewhere. Saving adds it again.")
		case c.clash == removedAndChanged:
			note = v.t("You removed this part, but it was changed elsewhere. Remove it again if you still mean to.")
		case c.box == "publish_at":
			note = v.t("Saved elsewhere: %s", v.spellPublishing(theirs.Publishing))
		case c.box == "copyright":
			note = v.t("Saved elsewhere: %s", v.label(c.theirs))
		default:
			note = v.t("Saved elsewhere: %s", cmp.Or(c.theirs, v.t("Empty")))
		}
		merged.Errors[c.box] = note
	}
}

// showAgain keeps what was typed, whatever went wrong. It keeps the request id
// too, since a save that seemed to fail may have been made.
func (v *visit) showAgain(page editPage, err error) error {
	if client.Reason(err) == "NOTHING_TO_SCHEDULE" {
		page.Form.Errors["publish_at"], err = v.explain(err), errBadFields
	}
	for _, bad := range violations(err) {
		page.Form.Errors[fieldOf(bad)] = cmp.Or(page.Form.Errors[fieldOf(bad)], v.fieldProblem(bad))
	}
	if len(violations(err)) > 0 {
		err = errBadFields
	}
	v.Notice = notice{Text: v.explain(err), Failed: true}
	return v.render(refusalOf(err).status, "edit", page)
}

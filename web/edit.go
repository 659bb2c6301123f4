package web

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"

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
	Version   int64    // that the form was filled from
	Revision  int32    // the newest that the person has been shown
	Meanwhile []change // what somebody else saved since
}

func (s *site) submitForm(v *visit) error {
	if v.User.Role != auth.Creator {
		return errWrongRole
	}
	f := formOf(&apiv1.Archive{Copyright: apiv1.Copyright_COPYRIGHT_ORIGINAL, Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}, v.Zone)
	f.Parts = []partForm{{}}
	return v.render(http.StatusOK, "edit", editPage{Form: f, RequestID: rand.Text()})
}

func (s *site) submit(v *visit) error {
	f, err := v.typed()
	if err != nil {
		return err
	}
	page, c := editPage{Form: f, RequestID: v.value("request_id")}, v.parse(f)
	saved, err := s.archives.SubmitArchive(v.ctx, content.Copy(&apiv1.SubmitArchiveRequest{
		RequestId: page.RequestID, Parts: c.GetParts(), Visibility: c.GetVisibility(), PublishAt: c.GetPublishAt(),
	}, c))
	if err != nil {
		return v.showAgain(page, err)
	}
	v.remember(saved.GetConsistencyToken())
	return v.finish("/studio", notice{Text: v.t("Your video was submitted.")})
}

func (s *site) editForm(v *visit) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	} else if v.User.Role != auth.Creator {
		return errWrongRole
	}
	return v.render(http.StatusOK, "edit", editPage{Form: formOf(a, v.Zone), Archive: a, RequestID: rand.Text(), Version: a.GetVersion(), Revision: a.GetRevision()})
}

// edit saves only the fields that were touched. So an old form cannot undo what
// was done elsewhere, such as making the archive private.
func (s *site) edit(v *visit) error {
	f, err := v.typed()
	version, badVersion := strconv.ParseInt(v.value("version"), 10, 64)
	if err != nil || badVersion != nil {
		return errBadAddress
	}
	page := editPage{
		Form: f, RequestID: v.value("request_id"), Version: version, Revision: v.revision(),
		Archive: &apiv1.Archive{Bvid: v.r.PathValue("id"), Title: f.Fields["title"]}, // in case it cannot be read
	}
	shown, errShown := s.archive(v, version)
	now, errNow := s.archive(v, 0)
	if err := cmp.Or(errShown, errNow); err != nil {
		return v.showAgain(page, err)
	}
	page.Archive = now

	changes, mask := v.parse(f), f.changedFrom(formOf(shown, v.Zone))
	if len(mask) == 0 {
		return v.finish(pathOf(now), notice{Text: v.t("There was nothing to save.")})
	}
	forgetGoneParts(changes.GetParts(), now)
	saved, err := s.archives.EditArchive(v.ctx, &apiv1.EditArchiveRequest{
		Id: now.GetBvid(), RequestId: page.RequestID, Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask}, ExpectedRevision: new(page.Revision),
	})
	if client.Reason(err) == "STALE_REVISION" {
		page.Form.catchUp(shown, now, v.Zone)
		page.Version, page.Revision, page.Meanwhile = now.GetVersion(), now.GetRevision(), v.compare(shown, now)
		err = refuse(http.StatusConflict, "Someone saved a newer revision while you were editing. What you typed is still here. Save again to put your changes on top of theirs.")
	}
	if err != nil {
		return v.showAgain(page, err)
	}
	v.remember(saved.GetConsistencyToken())
	return v.finish("/studio", notice{Text: v.t("Your changes were saved.")})
}

// forgetGoneParts makes new parts of those that the archive no longer has.
func forgetGoneParts(parts []*apiv1.PartInput, a *apiv1.Archive) {
	for _, part := range parts {
		if !slices.ContainsFunc(a.GetParts(), func(p *apiv1.Part) bool { return p.GetCid() == part.GetCid() }) {
			part.Cid = 0
		}
	}
}

var errBadFields = refuse(http.StatusBadRequest, "Nothing was saved yet. Check the fields marked below.")

// showAgain keeps what was typed, whatever went wrong. It keeps the request id
// too, since a save that seemed to fail may have been made.
func (v *visit) showAgain(page editPage, err error) error {
	for _, bad := range violations(err) {
		page.Form.Errors[fieldOf(bad)] = cmp.Or(page.Form.Errors[fieldOf(bad)], v.fieldProblem(bad))
	}
	if client.Reason(err) == "REQUEST_ID_REUSED" {
		page.RequestID = rand.Text()
	} else if len(page.Form.Errors) > 0 {
		err = errBadFields
	}
	v.Notice = notice{Text: v.explain(err), Failed: true}
	return v.render(refusalOf(err).status, "edit", page)
}

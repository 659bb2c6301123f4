package web

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
)

// archive reads the archive that the path names, at a version or, for zero, as it is now.
func (s *site) archive(v *visit, version int64) (*apiv1.Archive, error) {
	if _, err := idgen.Parse(v.r.PathValue("id")); err != nil {
		return nil, errNoPage
	}
	return s.archives.GetArchive(v.ctx, &apiv1.GetArchiveRequest{Id: v.r.PathValue("id"), Version: version})
}

func pathOf(a *apiv1.Archive) string { return "/studio/archives/" + a.GetBvid() }

// revision returns the revision that the form was made for. If the form names none, the API refuses it as stale.
func (v *visit) revision() int32 {
	revision, _ := strconv.ParseInt(v.value("revision"), 10, 32)
	return int32(revision)
}

// Watchable reports whether viewers have a page for an archive.
func (*visit) Watchable(a *apiv1.Archive) bool {
	return a.GetLiveRevision() != 0 && a.GetVisibility() == apiv1.Visibility_VISIBILITY_PUBLIC &&
		a.GetState() != apiv1.State_STATE_LOCKED && a.GetState() != apiv1.State_STATE_DELETED
}

type overviewPage struct {
	Archive  *apiv1.Archive
	Live     bool
	Pending  []change // from the live revision
	Timeline *apiv1.Timeline
}

// PartNumber returns the place of a part in the archive, from 1, or zero if it has no such part.
func (p overviewPage) PartNumber(cid int64) int {
	return 1 + slices.IndexFunc(p.Archive.GetParts(), func(part *apiv1.Part) bool { return part.GetCid() == cid })
}

func (s *site) overview(v *visit) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	page := overviewPage{Archive: a, Live: underWay(a)}
	if page.Pending, err = s.pendingChanges(v, a); err != nil {
		return err
	}
	if page.Timeline, err = s.production.GetTimeline(v.ctx, &apiv1.GetTimelineRequest{Id: a.GetBvid(), PageToken: v.value("after")}); err != nil {
		return err
	}
	return v.render(http.StatusOK, "overview", page)
}

// act carries out a button of an archive's pages.
func (s *site) act(v *visit) (err error) {
	var (
		id, request = v.r.PathValue("id"), v.value("request_id")
		to          = "/studio/archives/" + url.PathEscape(id)
		saved       *apiv1.ArchiveChange
		done        string
	)
	switch v.r.PathValue("action") {
	case "delete":
		saved, err = s.archives.DeleteArchive(v.ctx, &apiv1.DeleteArchiveRequest{Id: id, RequestId: request})
		done = v.t("The video was moved to the trash.")
	case "restore":
		saved, err = s.archives.RestoreArchive(v.ctx, &apiv1.RestoreArchiveRequest{Id: id, RequestId: request})
		done = v.t("The video was restored.")
	case "purge":
		if saved, err = s.archives.PurgeArchive(v.ctx, &apiv1.PurgeArchiveRequest{Id: id, RequestId: request}); err == nil {
			to = "/studio?tab=trash"
		}
		done = v.t("The video was deleted for good.")
	case "discard":
		saved, err = s.archives.DiscardEdit(v.ctx, &apiv1.DiscardEditRequest{Id: id, RequestId: request, ExpectedRevision: new(v.revision())})
		done = v.t("The edit was discarded.")
	case "revert":
		saved, err = s.revert(v)
		done = v.t("The earlier revision was saved as a new edit.")
	case "retry":
		saved, err = s.production.RetryStep(v.ctx, &apiv1.RetryStepRequest{Id: id, RequestId: request})
		done = v.t("The failed steps will be tried again.")
	case "lock":
		saved, err = s.archives.LockArchive(v.ctx, &apiv1.LockArchiveRequest{Id: id, RequestId: request, Reason: v.value("reason")})
		done = v.t("The video was locked.")
	case "unlock":
		saved, err = s.archives.UnlockArchive(v.ctx, &apiv1.UnlockArchiveRequest{Id: id, RequestId: request})
		done = v.t("The video was unlocked.")
	default:
		return errNoPage
	}
	if err != nil {
		if r := refusalOf(err); r.status == http.StatusNotFound || r == errWrongRole {
			return err
		}
		return v.finish(to, notice{Text: v.explain(err), Failed: true})
	}
	v.remember(saved.GetConsistencyToken())
	return v.finish(to, notice{Text: done})
}

// idInAddress finds the id in a pasted link.
var idInAddress = regexp.MustCompile(`/(?:video|archives|review)/(\w+)`)

func (s *site) lookup(v *visit) error {
	if !v.User.Staff() {
		return errWrongRole
	}
	typed := strings.TrimSpace(v.value("id"))
	if typed == "" {
		return v.render(http.StatusOK, "lookup", typed)
	}
	id := typed
	if found := idInAddress.FindStringSubmatch(typed); found != nil {
		id = found[1]
	}
	v.r.SetPathValue("id", id)
	a, err := s.archive(v, 0)
	if err == nil {
		return v.redirect(pathOf(a) + "#timeline")
	} else if refusalOf(err).status != http.StatusNotFound {
		return err
	}
	v.Notice = notice{Text: v.t("No video has that id."), Failed: true}
	return v.render(http.StatusNotFound, "lookup", typed)
}

// video is the public page. It reads no session, so it shows only what anyone may see.
func (s *site) video(v *visit) error {
	_, badID := idgen.Parse(v.r.PathValue("id"))
	a, err := s.viewers.GetPublicArchive(v.ctx, &apiv1.GetPublicArchiveRequest{Id: v.r.PathValue("id")})
	if badID != nil || err != nil && refusalOf(err).status == http.StatusNotFound {
		return refuse(http.StatusNotFound, "This video is not available. It may be private, not yet published, or removed.")
	}
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "video", a)
}

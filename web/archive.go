package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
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

// Watchable reports whether viewers have a page for an archive.
func (*visit) Watchable(a *apiv1.Archive) bool {
	return a.GetLiveRevision() != 0 && a.GetVisibility() == apiv1.Visibility_VISIBILITY_PUBLIC &&
		a.GetState() != apiv1.State_STATE_LOCKED && a.GetState() != apiv1.State_STATE_DELETED
}

type overviewPage struct {
	Archive  *apiv1.Archive
	Live     bool
	Pending  []change // from the live revision
	Player   player
	Timeline *apiv1.Timeline
	Steps    page[*apiv1.TimelineStep]
}

// PartNumber returns the place of a part in the archive, from 1, or zero if it has no such part.
func (p overviewPage) PartNumber(cid int64) int {
	return 1 + slices.IndexFunc(p.Archive.GetParts(), func(part *apiv1.Part) bool { return part.GetCid() == cid })
}

func (s *site) overview(v *visit) error { return s.showOverview(v, http.StatusOK) }

func (s *site) showOverview(v *visit, status int) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	p := overviewPage{Archive: a, Live: underWay(a)}
	if p.Pending, p.Player, err = s.pending(v, a); err != nil {
		return err
	}
	p.Steps, err = readPage(v, longPage, func(ask pageAsk) (pageReply[*apiv1.TimelineStep], error) {
		found, err := s.production.GetTimeline(v.ctx, &apiv1.GetTimelineRequest{Id: a.GetBvid(), PageSize: ask.size, PageToken: ask.token, Skip: ask.skip})
		p.Timeline = found
		return pageReply[*apiv1.TimelineStep]{found.GetSteps(), found.GetNextPageToken(), found.GetTotalSize()}, err
	})
	if err != nil {
		return err
	}
	p.Steps.Pager.address.Fragment = "timeline"
	return v.render(status, "overview", p)
}

func (s *site) lookup(v *visit) error {
	if !v.User.Staff() {
		return errWrongRole
	}
	typed := strings.TrimSpace(v.value("id"))
	if typed == "" {
		return v.render(http.StatusOK, "lookup", typed)
	}
	aid, _ := idgen.Find(cmp.Or(linkIn(typed), typed))
	v.r.SetPathValue("id", fmt.Sprint(int64(aid))) // Zero is no archive's.
	a, err := s.archive(v, 0)
	if err == nil {
		return v.redirect(pathOf(a) + "#timeline")
	} else if refusalOf(err).status != http.StatusNotFound {
		return err
	}
	v.Notice = notice{Text: v.t("No video has that id."), Failed: true}
	return v.render(http.StatusNotFound, "lookup", typed)
}

type videoPage struct {
	*apiv1.PublicArchive
	Player player
	Image  string // the cover's whole address, for other sites' previews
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
	p := videoPage{PublicArchive: a, Player: v.publicPlayer(a)}
	if image, err := s.URL.Parse(a.GetCoverUrl()); err == nil && a.GetCoverUrl() != "" {
		p.Image = image.String()
	}
	return v.render(http.StatusOK, "video", p)
}

package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// queuePage is one page of the review queue.
type queuePage struct {
	*apiv1.ListReviewsResponse
	at trail
}

func (s *site) queueAt(v *visit, at trail) (queuePage, error) {
	found, err := s.production.ListReviews(v.ctx, &apiv1.ListReviewsRequest{PageSize: pageSize, PageToken: at.token()})
	return queuePage{ListReviewsResponse: found, at: at}, err
}

func (s *site) queue(v *visit) error {
	page, err := s.queueAt(v, v.trail())
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "queue", page)
}

// Address returns the address of a row's review, or "" if there is no such row.
func (p queuePage) Address(row int) string {
	if row < 0 || row >= len(p.GetReviews()) {
		return ""
	}
	return strings.TrimSuffix("/review/"+p.GetReviews()[row].GetArchive().GetBvid()+"?"+p.at.query(), "?")
}

// Next returns the address of the next page.
func (p queuePage) Next() string { return "/review?" + p.at.onward(p.GetNextPageToken()).query() }

func (p queuePage) rowOf(a *apiv1.Archive) int {
	return slices.IndexFunc(p.GetReviews(), func(r *apiv1.PendingReview) bool { return r.GetArchive().GetAid() == a.GetAid() })
}

// neighbours returns the addresses of the reviews on either side of an archive's.
// If the archive is not on the page, the next review is the page's first.
func (s *site) neighbours(v *visit, page queuePage, a *apiv1.Archive) (previous, next string, err error) {
	row := page.rowOf(a)
	previous, next = page.Address(row-1), page.Address(row+1)
	if next == "" && page.GetNextPageToken() != "" {
		later, err := s.queueAt(v, page.at.onward(page.GetNextPageToken()))
		if err != nil {
			return "", "", err
		}
		next = later.Address(0)
	}
	if row == 0 && len(page.at) > 0 {
		earlier, err := s.queueAt(v, page.at.back())
		if err != nil {
			return "", "", err
		}
		// Verdicts may have moved the archive up into the earlier page.
		if row = earlier.rowOf(a); row < 0 {
			row = len(earlier.GetReviews())
		}
		previous = earlier.Address(row - 1)
	}
	return previous, cmp.Or(next, "/review"), nil
}

type reviewPage struct {
	Archive        *apiv1.Archive
	Changes        []change // since the approved revision
	Previous, Next string   // addresses
	Reason         field
}

func (s *site) reviewForm(v *visit) error { return s.showReview(v, http.StatusOK, "") }

func (s *site) showReview(v *visit, status int, reasonError string) error {
	queue, err := s.queueAt(v, v.trail())
	if err != nil {
		return err
	}
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	page := reviewPage{Archive: a, Reason: field{ID: "reason", Name: "reason", Value: v.r.PostForm.Get("reason"), Error: reasonError}}
	if page.Changes, err = s.pendingChanges(v, a); err != nil {
		return err
	}
	if page.Previous, page.Next, err = s.neighbours(v, queue, a); err != nil {
		return err
	}
	return v.render(status, "review", page)
}

func (s *site) review(v *visit) error {
	req := &apiv1.ReviewArchiveRequest{
		Id: v.r.PathValue("id"), RequestId: v.value("request_id"), Revision: v.revision(),
		Verdict: apiv1.Verdict(apiv1.Verdict_value[v.value("verdict")]), Reason: strings.TrimSpace(asLines.Replace(v.value("reason"))),
	}
	if req.GetVerdict() == apiv1.Verdict_VERDICT_REJECT && req.GetReason() == "" {
		return s.showReview(v, http.StatusBadRequest, v.t("Tell the creator what to change."))
	}
	saved, err := s.archives.ReviewArchive(v.ctx, req)
	if err != nil {
		v.Notice = notice{Text: v.explain(err), Failed: true}
		return s.showReview(v, refusalOf(err).status, "")
	}
	v.remember(saved.GetConsistencyToken())
	done := v.t("Approved: %s", saved.GetArchive().GetTitle())
	if req.GetVerdict() == apiv1.Verdict_VERDICT_REJECT {
		done = v.t("Rejected: %s", saved.GetArchive().GetTitle())
	}
	return v.finish(v.value("next"), notice{Text: done})
}

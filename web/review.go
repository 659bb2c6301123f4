package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func (s *site) queue(v *visit) error {
	found, err := s.production.ListReviews(v.ctx, &apiv1.ListReviewsRequest{PageSize: pageSize, PageToken: v.value("after")})
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "queue", found)
}

type reviewPage struct {
	Archive        *apiv1.Archive
	Changes        []change // since the approved revision
	Previous, Next string   // its neighbours' bvids
	Reason         field
}

func (s *site) reviewForm(v *visit) error { return s.showReview(v, http.StatusOK, "") }

func (s *site) showReview(v *visit, status int, reasonError string) error {
	queue, err := s.production.ListReviews(v.ctx, &apiv1.ListReviewsRequest{PageSize: pageSize})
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
	// One that is not near the head of the queue is followed by the head.
	waiting := queue.GetReviews()
	i := slices.IndexFunc(waiting, func(r *apiv1.PendingReview) bool { return r.GetArchive().GetAid() == a.GetAid() })
	if i > 0 {
		page.Previous = waiting[i-1].GetArchive().GetBvid()
	}
	if i+1 < len(waiting) {
		page.Next = waiting[i+1].GetArchive().GetBvid()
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
	return v.finish(strings.TrimSuffix("/review/"+url.PathEscape(v.value("next")), "/"), notice{Text: done})
}

package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

var (
	errNoRejectReason = refuse(http.StatusBadRequest, "Tell the creator what to change.")
	errWasApproved    = refuse(http.StatusConflict, "Your verdict was not saved: this revision had already been approved.")
	errWasRejected    = refuse(http.StatusConflict, "Your verdict was not saved: this revision had already been rejected.")
	errNotWaiting     = refuse(http.StatusConflict, "Your verdict was not saved: this revision no longer waits for review.")
	errWasEdited      = refuse(http.StatusConflict, "Your verdict was not saved, because this video was changed meanwhile. Look at it again first.")
)

func (s *site) queue(v *visit) error {
	p, err := readPage(v, shortPage, func(ask pageAsk) (pageReply[*apiv1.PendingReview], error) {
		found, err := s.production.ListReviews(v.ctx, &apiv1.ListReviewsRequest{PageSize: ask.size, PageToken: ask.token, Skip: ask.skip, WithTotal: ask.token == ""})
		for _, review := range found.GetReviews() {
			review.Live = nil
			abridge(review.GetArchive())
		}
		return pageReply[*apiv1.PendingReview]{found.GetReviews(), found.GetNextPageToken(), found.GetTotalSize()}, err
	})
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "queue", p)
}

// nextReview claims the nearest video that no colleague has, from a place in the queue or from its start, and leads to it.
func (s *site) nextReview(v *visit) error {
	req := &apiv1.ClaimReviewRequest{Which: &apiv1.ClaimReviewRequest_After{After: v.setting("after")}}
	if before := v.setting("before"); before != "" {
		req.Which = &apiv1.ClaimReviewRequest_Before{Before: before}
	}
	claim, err := s.production.ClaimReview(v.ctx, req)
	if err != nil {
		return err
	} else if claim.GetBvid() == "" {
		return v.redirect("/review")
	}
	return v.redirect(reviewAddress(claim.GetBvid(), claim.GetPlace()))
}

// reviewAddress keeps a video's place in the queue, since the video loses it with its verdict.
func reviewAddress(id, place string) string {
	return "/review/" + url.PathEscape(id) + "?at=" + url.QueryEscape(place)
}

type reviewPage struct {
	Archive *apiv1.Archive
	Changes []change // since the approved revision
	Player  player
	Claim   *apiv1.ReviewClaim
	Place   string
	Reason  field
}

// Waiting reports whether the revision on the page awaits a verdict.
func (p reviewPage) Waiting() bool { return p.Claim.GetRevision() == p.Archive.GetRevision() }

func (s *site) claim(v *visit) (*apiv1.ReviewClaim, error) {
	return s.production.ClaimReview(v.ctx, &apiv1.ClaimReviewRequest{Which: &apiv1.ClaimReviewRequest_Id{Id: v.r.PathValue("id")}})
}

func (s *site) reviewForm(v *visit) error { return s.showReview(v, http.StatusOK, "") }

func (s *site) showReview(v *visit, status int, reasonError string) error {
	if !v.User.Staff() {
		return errWrongRole
	}
	// The archive is read first, so that a verdict between the two reads leaves the form stale and not the other way round.
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	p := reviewPage{Archive: a, Reason: field{ID: "reason", Name: "reason", Value: v.r.PostForm.Get("reason"), Error: reasonError}}
	if p.Claim, err = s.claim(v); err != nil {
		return err
	}
	// An edit sends a video to the end of the queue, and its reviewer must not follow it there.
	p.Place = cmp.Or(v.setting("at"), p.Claim.GetPlace())
	// Back, or going to another part, loads the newest revision, so the address tells which one was watched.
	revision := strconv.Itoa(int(a.GetRevision()))
	v.showAs(reviewAddress(a.GetBvid(), p.Place) + "&watched=" + revision)
	if p.Changes, p.Player, err = s.pending(v, a); err != nil {
		return err
	}
	if watched := v.value("watched"); watched != "" && watched != revision && v.Notice.Text != v.t(errWasEdited.text) {
		warning := v.t("The creator has changed this video since you opened it. Look at all of it again.")
		v.Notice.Text, v.Notice.Failed = strings.TrimSpace(v.Notice.Text+" "+warning), true
	}
	if p.Waiting() {
		v.Notice.Unsaved = "" // It is back in its box.
	}
	return v.render(status, "review", p)
}

func (s *site) review(v *visit) error {
	revision, _ := strconv.ParseInt(v.value("revision"), 10, 32) // The API refuses zero.
	req := &apiv1.ReviewArchiveRequest{
		Id: v.r.PathValue("id"), RequestId: v.value("request_id"), Revision: int32(revision), Verdict: apiv1.Verdict(apiv1.Verdict_value[v.value("verdict")]),
	}
	// A reason that was begun and abandoned must not reach the creator with an approval.
	rejects := req.GetVerdict() == apiv1.Verdict_VERDICT_REJECT
	if rejects {
		if req.Reason = v.reason(); req.GetReason() == "" {
			return s.showReview(v, http.StatusBadRequest, v.t(errNoRejectReason.text))
		}
	}
	var latest *apiv1.Archive
	saved, err := s.press(v, button{
		send: func(version *int64) (*apiv1.ArchiveChange, error) {
			req.ExpectedVersion = version
			return s.archives.ReviewArchive(v.ctx, proto.CloneOf(req))
		},
		stillMeant: func(now *apiv1.Archive) (bool, error) {
			latest = now
			claim, err := s.claim(v)
			return claim.GetRevision() == req.GetRevision(), err
		},
	})
	if errors.Is(err, errStale) {
		err = lostVerdict(latest, req.GetRevision())
	}
	if err != nil {
		v.Notice = notice{Text: v.explain(err), Failed: true, Unsaved: req.GetReason()}
		return s.showReview(v, refusalOf(err).status, "")
	}
	done := v.t("Approved: %s", saved.GetArchive().GetTitle())
	if rejects {
		done = v.t("Rejected: %s", saved.GetArchive().GetTitle())
	}
	return v.finish("/review/next?after="+url.QueryEscape(v.setting("at")), done)
}

// lostVerdict says what came before a verdict on a revision.
func lostVerdict(now *apiv1.Archive, revision int32) refusal {
	switch {
	case now.GetRevision() != revision:
		return errWasEdited
	case now.GetState() == apiv1.State_STATE_REJECTED:
		return errWasRejected
	case now.GetState() == apiv1.State_STATE_SCHEDULED || now.GetLiveRevision() == revision:
		return errWasApproved
	default:
		return errNotWaiting
	}
}

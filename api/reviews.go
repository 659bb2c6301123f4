package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/query"
)

const (
	// pageOverhead is more than a page's token and framing take.
	pageOverhead = 1 << 10
	// claimsPatience is how long a list of reviews waits to learn who has claimed them.
	claimsPatience = time.Second
	// claimChoices is how many reviews, beyond those that are claimed, a claim may choose from. Others may take some first.
	claimChoices = 20
)

var awaitingVerdict = query.QueueFilter{Step: flow.Review, From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.Waiting)}

func (p *production) ListReviews(ctx context.Context, req *apiv1.ListReviewsRequest) (*apiv1.ListReviewsResponse, error) {
	page, err := p.readQueue(ctx, req, awaitingVerdict)
	if err != nil {
		return nil, err
	}
	brief, cancel := context.WithTimeout(ctx, claimsPatience)
	defer cancel()
	claims, _ := p.claims.ReviewClaims(brief) // They are only advice, so reviewing goes on while the control database is down.

	resp := &apiv1.ListReviewsResponse{NextPageToken: page.next, TotalSize: page.total}
	for _, row := range page.rows {
		review := &apiv1.PendingReview{Archive: row.OwnerView(row.Counts), QueuedAt: row.queue.Since.Proto(), ClaimedBy: string(claims[row.AID])}
		if row.LiveContent != nil {
			review.Live, review.ChangedFields = row.ContentView(row.LiveContent), archive.Diff(row.LiveContent, row.Content)
		}
		// The largest archive fits a reply, but not two revisions of it. A client that refused this page could not get past it.
		if proto.Size(review) > maxReply-pageOverhead {
			review.Live.Parts, review.LivePartsOmitted = nil, true
		}
		resp.Reviews = append(resp.Reviews, review)
	}
	return resp, nil
}

func (p *production) ClaimReview(ctx context.Context, req *apiv1.ClaimReviewRequest) (*apiv1.ReviewClaim, error) {
	if _, named := req.GetWhich().(*apiv1.ClaimReviewRequest_Id); named {
		aid, err := idgen.Parse(req.GetId())
		if err != nil {
			return nil, err
		}
		return p.claimReviewOf(ctx, aid)
	}
	choices, err := p.reviewsNear(ctx, req)
	if err != nil {
		return nil, err
	}
	for {
		chosen, _, err := p.claims.ClaimReview(ctx, eventlog.Actor(caller(ctx).Actor()), aidsOf(choices))
		if err != nil || chosen < 0 {
			return new(apiv1.ReviewClaim), err
		}
		// It may have got its verdict since the queue was read.
		if claim, err := p.describeClaim(ctx, choices[chosen].ID); claim.GetBvid() != "" || err != nil {
			return claim, err
		}
		choices = choices[chosen+1:]
	}
}

func (p *production) claimReviewOf(ctx context.Context, aid idgen.AID) (*apiv1.ReviewClaim, error) {
	claim, err := p.describeClaim(ctx, aid)
	if err != nil || claim.GetBvid() == "" {
		return claim, err
	}
	chosen, met, err := p.claims.ClaimReview(ctx, eventlog.Actor(caller(ctx).Actor()), []idgen.AID{aid})
	if chosen < 0 {
		claim.TakenBy = string(met[aid])
	}
	return claim, err
}

// reviewsNear returns the reviews that a request may claim, the nearest first.
func (p *production) reviewsNear(ctx context.Context, req *apiv1.ClaimReviewRequest) ([]query.Queued, error) {
	var bad fault.Fields
	after, before := parsePlace(&bad, "after", req.GetAfter()), parsePlace(&bad, "before", req.GetBefore())
	if err := bad.Err(); err != nil {
		return nil, err
	}
	claims, err := p.claims.ReviewClaims(ctx)
	if err != nil {
		return nil, err
	}
	filter, limit := awaitingVerdict, len(claims)+claimChoices
	if req.GetBefore() == "" {
		filter.After = after
		return p.stored.Oldest(ctx, filter, 0, limit)
	}
	number, _, err := p.numberInQueue(ctx, before)
	if err != nil {
		return nil, err
	}
	rows, err := p.stored.Oldest(ctx, filter, max(int(number)-limit, 0), limit)
	rows = slices.DeleteFunc(rows, func(row query.Queued) bool { return row.Compare(before) >= 0 })
	slices.Reverse(rows)
	return rows, err
}

// describeClaim says where an archive waits for its verdict. The claim is empty if it does not.
func (p *production) describeClaim(ctx context.Context, aid idgen.AID) (*apiv1.ReviewClaim, error) {
	found, _, err := p.stored.GetPage(ctx, []idgen.AID{aid})
	if err != nil {
		return nil, err
	}
	for _, queue := range found[aid].Queues() {
		if queue.Step == flow.Review && queue.Status == awaitingVerdict.From {
			row := query.Queued{ID: aid, Queue: queue}
			number, total, err := p.numberInQueue(ctx, row)
			return &apiv1.ReviewClaim{Bvid: aid.BVID(), Revision: found[aid].Pending().Number, Place: placeOf(row), Number: number, TotalSize: total}, err
		}
	}
	return new(apiv1.ReviewClaim), nil
}

// numberInQueue returns how many reviews wait at a place or before it, and how many wait in all.
func (p *production) numberInQueue(ctx context.Context, place query.Queued) (number, total int64, err error) {
	following := awaitingVerdict
	following.After = place
	total, errTotal := p.stored.CountQueued(ctx, awaitingVerdict)
	later, errLater := p.stored.CountQueued(ctx, following)
	return max(total-later, 1), max(total, 1), cmp.Or(errTotal, errLater) // The queue may change between the two counts.
}

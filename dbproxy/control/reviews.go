package control

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// ReviewClaimLife is how long a claim lasts, unless its reviewer renews it or claims another archive.
const ReviewClaimLife = 2 * time.Minute

var reviewClaimsTable = sqldb.NewTable("review_claims", "aid", "reviewer, expires")

// ReviewClaims says who is looking at which archive. It only keeps reviewers out of each other's way, so no backup has it.
type ReviewClaims map[idgen.AID]eventlog.Actor

// ReviewClaims reads the claims in force. There is at most one for each reviewer.
func (c *Control) ReviewClaims(ctx context.Context) (ReviewClaims, error) {
	claims := ReviewClaims{}
	return claims, c.db.Read(ctx, c.selectReviewClaims(claims))
}

// ClaimReview gives a reviewer the first of some archives that no other reviewer has, in place of
// their earlier claim. It returns that one's index, or -1 if there is none, and the claims that it met.
func (c *Control) ClaimReview(ctx context.Context, reviewer eventlog.Actor, aids []idgen.AID) (claimed int, met ReviewClaims, err error) {
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		var now eventlog.Time
		met = ReviewClaims{}
		if err := tx.Read(ctx, c.lockStore(&now), c.selectReviewClaims(met)); err != nil {
			return err
		}
		tx.Queue("DELETE FROM review_claims WHERE reviewer = ? OR expires <= ?", reviewer, now)
		claimed = slices.IndexFunc(aids, func(aid idgen.AID) bool { return met[aid] == "" || met[aid] == reviewer })
		if claimed >= 0 {
			tx.Upsert(reviewClaimsTable, aids[claimed], reviewer, now.Add(ReviewClaimLife))
		}
		return nil
	})
	return claimed, met, err
}

func (c *Control) selectReviewClaims(into ReviewClaims) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			aid      idgen.AID
			reviewer eventlog.Actor
		)
		err := rows.Scan(&aid, &reviewer)
		into[aid] = reviewer
		return err
	}, "SELECT aid, reviewer FROM review_claims WHERE expires > "+c.db.Now())
}

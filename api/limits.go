package api

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Limits protect a server from its callers. Zero lifts one.
type Limits struct {
	CreatorWrites  Rate
	AnonymousReads Rate
	// TrustedProxies are believed when they name a client in X-Forwarded-For.
	TrustedProxies []netip.Prefix
	// Calls is the most that may be under way in each lane.
	Calls int
	// Connections is the most that may be open to both ports together.
	Connections int
	// Memory is the most bytes that large or unfinished requests may hold together.
	Memory int64
	// ReplyMemory is the most bytes that large replies may hold together in each lane.
	ReplyMemory int64
	// BodyTimeout is how long a request may take to arrive; a minute if it is zero.
	BodyTimeout time.Duration
}

// Rate shapes a token bucket.
type Rate struct {
	PerSecond float64
	Burst     int
}

const (
	// maxBuckets bounds the memory of each limit. The cache keeps the keys that come most often.
	maxBuckets = 1 << 16
	// archivesPerWrite is what one write buys in a bulk call, whose archives share their commits.
	archivesPerWrite = 10
)

// buckets holds a token bucket for each recent caller.
type buckets[Key comparable] struct {
	rate    Rate
	byKey   *otter.Cache[Key, *rate.Limiter]
	message string
}

func newBuckets[Key comparable](r Rate, what string) buckets[Key] {
	r.Burst = max(r.Burst, 1)
	return buckets[Key]{
		rate: r, message: fmt.Sprintf("more than %g %s a second; slow down, and try again", r.PerSecond, what),
		// Upkeep runs in its caller, so that there is no goroutine to stop.
		byKey: otter.Must(&otter.Options[Key, *rate.Limiter]{MaximumSize: maxBuckets, Executor: func(upkeep func()) { upkeep() }}),
	}
}

// take spends tokens, or spends none and says when there will be enough.
func (b buckets[Key]) take(key Key, cost int, now time.Time) error {
	if b.rate.PerSecond <= 0 {
		return nil
	}
	bucket, known := b.byKey.GetIfPresent(key)
	if !known {
		bucket, _ = b.byKey.SetIfAbsent(key, rate.NewLimiter(rate.Limit(b.rate.PerSecond), b.rate.Burst))
	}
	if cost = min(cost, b.rate.Burst); bucket.AllowN(now, cost) {
		return nil
	}
	wait := time.Duration((float64(cost) - bucket.TokensAt(now)) / b.rate.PerSecond * float64(time.Second))
	return &fault.Error{Code: fault.RateLimited, Reason: "RATE_LIMITED", Message: b.message, RetryAfter: max(wait, time.Millisecond)}
}

// party is whom a call is counted against: a creator, or a client with no token.
// The zero value is staff and services, which have no limits of their own.
type party struct {
	mid    idgen.MID
	client netip.Addr
	shadow bool
}

func (s *Server) partyOf(ctx context.Context, m *method) party {
	who := caller(ctx)
	if m.access.Anyone && (who.Role == "" || who.MID != 0) {
		return party{client: networkOf(s.clientOf(ctx)), shadow: who.Shadow}
	} else if who.MID != 0 {
		return party{mid: who.MID, shadow: who.Shadow}
	}
	return party{}
}

// throttle charges a call to its party's bucket.
func (s *Server) throttle(from party, m *method, req any, now time.Time) error {
	switch {
	case from.client.IsValid():
		return s.reads.take(from, 1, now)
	case from.mid != 0 && m.lane == s.lanes[writing]:
		archives := 0
		if bulk, ok := req.(interface{ GetIds() []string }); ok {
			archives = min(len(bulk.GetIds()), MaxBulk)
		}
		return s.writes.take(from, cmp.Or((archives+archivesPerWrite-1)/archivesPerWrite, 1), now)
	}
	return nil
}

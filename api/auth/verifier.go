package auth

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/gaojian/gaojian/internal/fault"
)

// MaxTokenBytes is the size of the largest token that Verify will parse.
const MaxTokenBytes = 16 << 10

const (
	cacheBytes    = 64 << 20
	entryOverhead = 256 // bytes that a cached token takes beyond its text and claims
)

// Verifier turns bearer tokens into principals. It is safe for concurrent use.
type Verifier struct {
	issuers  map[string]*issuer
	cache    *otter.Cache[string, *verified] // good tokens only, so bad ones cannot evict them
	now      func() time.Time
	stop     context.CancelFunc
	watchers sync.WaitGroup
}

// issuer is a trusted signer, and the rules for its tokens.
type issuer struct {
	watcher  *keyWatcher
	audience string
	methods  []string
	leeway   time.Duration
	claims   claimNames
}

// verified is a token that has been verified. That holds until the token expires or its
// issuer's keys change.
type verified struct {
	principal Principal
	issuer    *issuer
	keys      *keySet
}

func (d *verified) valid(now time.Time) bool {
	return d.keys == d.issuer.watcher.keys.Load() && now.Before(d.principal.Expires.Add(d.issuer.leeway))
}

// NewVerifier returns a verifier that follows changes to its issuers' keys until
// ctx ends or it is closed. It does not wait for an outside issuer to answer.
func NewVerifier(ctx context.Context, cfg Config) (*Verifier, error) {
	return newVerifier(ctx, cfg, ringPace, jwksPace)
}

func newVerifier(ctx context.Context, cfg Config, ring, jwks pace) (*Verifier, error) {
	issuers, err := cfg.issuers(ring, jwks)
	if err != nil {
		return nil, err
	}
	cache, err := otter.New(&otter.Options[string, *verified]{
		MaximumWeight: cacheBytes,
		// The claims that are kept are no longer than the token they came in.
		Weigher: func(token string, _ *verified) uint32 { return uint32(2*len(token) + entryOverhead) },
		// Upkeep runs in its caller, so that no goroutine outlives Close.
		Executor: func(upkeep func()) { upkeep() },
	})
	if err != nil {
		return nil, err
	}
	if err := issuers[ringIssuer].watcher.load(ctx); err != nil {
		return nil, err
	}
	v := &Verifier{issuers: issuers, cache: cache, now: time.Now}
	ctx, v.stop = context.WithCancel(ctx)
	for _, iss := range issuers {
		v.watchers.Go(func() { iss.watcher.run(ctx) })
	}
	return v, nil
}

// Close stops following the keys, and waits until that is done.
func (v *Verifier) Close() {
	v.stop()
	v.watchers.Wait()
}

// Verify returns the caller that token stands for. Its errors are
// Unauthenticated faults, except for ErrKeysUnavailable.
func (v *Verifier) Verify(ctx context.Context, token string) (Principal, error) {
	p, err := v.VerifyAllowingShadow(ctx, token)
	if p.Shadow {
		return Principal{}, errShadow
	}
	return p, err
}

var errShadow = fault.New(fault.Unauthenticated, "TOKEN_SHADOW", "a shadow token is good only for API calls")

// VerifyAllowingShadow is Verify for the API, which keeps shadow callers from the real store.
func (v *Verifier) VerifyAllowingShadow(ctx context.Context, token string) (Principal, error) {
	if token == "" {
		return Principal{}, ErrNoToken
	}
	if len(token) > MaxTokenBytes {
		return Principal{}, ErrMalformed
	}
	d, ok := v.cache.GetIfPresent(token)
	if !ok || !d.valid(v.now()) {
		var err error
		if d, err = v.verify(ctx, token); err != nil {
			v.cache.Invalidate(token)
			return Principal{}, err
		}
		// The token may be a slice of a far larger request.
		v.cache.Set(strings.Clone(token), d)
	}
	p := d.principal
	p.Topics = slices.Clone(p.Topics)
	return p, nil
}

func (v *Verifier) verify(ctx context.Context, token string) (*verified, error) {
	// The unverified iss only chooses whose keys and rules apply.
	unverified := jwt.MapClaims{}
	if _, _, err := jwt.NewParser().ParseUnverified(token, unverified); err != nil {
		return nil, refusal(err)
	}
	name, _ := unverified["iss"].(string)
	iss, ok := v.issuers[name]
	if !ok {
		return nil, ErrUnknownIssuer
	}
	return iss.verifyRefreshing(ctx, token, v.now)
}

// verifyRefreshing reads the issuer's keys again if it does not know the token's.
func (iss *issuer) verifyRefreshing(ctx context.Context, token string, now func() time.Time) (*verified, error) {
	d, err := iss.verify(token, now)
	if !errors.Is(err, ErrUnknownKey) {
		return d, err
	}
	if err := iss.watcher.refresh(ctx); err != nil {
		return nil, err
	}
	return iss.verify(token, now)
}

func (iss *issuer) verify(token string, now func() time.Time) (*verified, error) {
	keys := iss.watcher.keys.Load()
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, keys.find,
		jwt.WithValidMethods(iss.methods),
		jwt.WithAudience(iss.audience),
		jwt.WithExpirationRequired(),
		jwt.WithLeeway(iss.leeway),
		jwt.WithTimeFunc(now),
		jwt.WithStrictDecoding(),
		jwt.WithJSONNumber(), // a float64 would round a large mid to somebody else's
	)
	if err != nil {
		return nil, refusal(err)
	}
	p, err := iss.claims.principal(claims)
	if err != nil {
		return nil, fault.New(ErrBadClaims.Code, ErrBadClaims.Reason, "the token's claims are unusable: %v", err)
	}
	return &verified{principal: p, issuer: iss, keys: keys}, nil
}

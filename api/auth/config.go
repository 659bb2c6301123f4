package auth

import (
	"cmp"
	"log/slog"
	"net/url"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
)

// outsideLeeway allows for an outside issuer's clock. The ring's tokens get
// none, so that a ttl means what it says.
const outsideLeeway = 10 * time.Second

// asymmetric leaves out HMAC, with which a published key could sign.
var asymmetric = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// Config says whose tokens a Verifier accepts.
type Config struct {
	Keyring *Keyring     // required
	Logger  *slog.Logger // nil means slog.Default

	// An outside issuer needs all three of these.
	JWKSURL  string
	Issuer   string
	Audience string

	// The names or dotted paths of its claims: by default "role", "mid",
	// "channel" and "topics".
	RoleClaim    string
	MIDClaim     string
	ChannelClaim string
	TopicsClaim  string
}

// issuers returns the trusted issuers by the name in their tokens' iss claim.
func (c Config) issuers(ring, jwks pace) (map[string]*issuer, error) {
	if c.Keyring == nil {
		return nil, fault.BadField("keyring", "is required")
	}
	log := cmp.Or(c.Logger, slog.Default())
	issuers := map[string]*issuer{
		ringIssuer: {
			watcher:  newKeyWatcher(c.Keyring.file, ring, log.With("keys", string(c.Keyring.file))),
			audience: ringIssuer,
			methods:  []string{"EdDSA"},
			claims:   ringClaimNames,
		},
	}
	if c.JWKSURL == "" && c.Issuer == "" && c.Audience == "" {
		return issuers, nil
	}

	var bad fault.Fields
	jwksURL, err := url.Parse(c.JWKSURL)
	if err != nil || !Protected(jwksURL) {
		bad.Add("--jwks-url", "must be the https URL of the issuer's keys; http will do only on loopback")
	}
	if c.Issuer == "" || c.Issuer == ringIssuer {
		bad.Add("--jwt-issuer", "must be the iss claim of the issuer's tokens, other than %q", ringIssuer)
	}
	if c.Audience == "" {
		bad.Add("--jwt-audience", "is required, or tokens meant for other services would be accepted")
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	log = log.With("keys", jwksURL.Redacted())
	issuers[c.Issuer] = &issuer{
		watcher:  newKeyWatcher(jwksSource{url: jwksURL, log: log}, jwks, log),
		audience: c.Audience,
		methods:  asymmetric,
		leeway:   outsideLeeway,
		claims: claimNames{
			role:    cmp.Or(c.RoleClaim, ringClaimNames.role),
			mid:     cmp.Or(c.MIDClaim, ringClaimNames.mid),
			channel: cmp.Or(c.ChannelClaim, ringClaimNames.channel),
			topics:  cmp.Or(c.TopicsClaim, ringClaimNames.topics),
		},
	}
	return issuers, nil
}

package auth

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gaojian/gaojian/internal/fault"
)

// Purpose is what a pass is good for. It is the pass's audience, so neither the
// API nor the other purpose accepts it.
type Purpose string

// The purposes.
const (
	SignInLink Purpose = "gaojian/link"
	Session    Purpose = "gaojian/session"
)

// Pass is a verified credential of the pages.
type Pass struct {
	Principal
	ID     string // no other pass has it
	Issued time.Time
}

// IssuePass returns a pass for a person that lasts for ttl.
func (r *Keyring) IssuePass(purpose Purpose, p Principal, ttl time.Duration) (string, error) {
	if !p.HasPages() {
		return "", fault.BadField("role", "must be creator, reviewer or admin; the other roles have no pages")
	}
	return r.sign(p, ttl, string(purpose), rand.Text())
}

// HasPages reports whether p is a person, who can sign in with a browser.
func (p Principal) HasPages() bool { return !p.Shadow && (p.Role == Creator || p.Staff()) }

// VerifyPass checks a pass as Verify checks a token. Whether it has been used is for the caller to know.
func (v *Verifier) VerifyPass(ctx context.Context, purpose Purpose, pass string) (Pass, error) {
	if len(pass) > MaxTokenBytes {
		return Pass{}, ErrMalformed
	}
	ring := *v.issuers[ringIssuer]
	ring.audience = string(purpose)
	d, err := ring.verifyRefreshing(ctx, pass, v.now)
	if err != nil {
		return Pass{}, err
	}
	var claims ringClaims
	if _, _, err := jwt.NewParser().ParseUnverified(pass, &claims); err != nil { // It was verified above.
		return Pass{}, refusal(err)
	}
	// A signature has several spellings, and what it signs has one.
	id := sha256.Sum256([]byte(pass[:strings.LastIndexByte(pass, '.')]))
	return Pass{Principal: d.principal, ID: hex.EncodeToString(id[:]), Issued: time.UnixMicro(claims.IssuedMicros)}, nil
}

// PrincipalOf reads the JSON claims of an ID token that has been verified.
func PrincipalOf(claims []byte, roleClaim, midClaim string) (Principal, error) {
	decoder := json.NewDecoder(bytes.NewReader(claims))
	decoder.UseNumber() // a float64 would round a large mid to somebody else's
	var parsed jwt.MapClaims
	if err := decoder.Decode(&parsed); err != nil {
		return Principal{}, err
	}
	return claimNames{role: roleClaim, mid: midClaim}.principal(parsed)
}

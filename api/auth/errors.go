package auth

import (
	"errors"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gaojian/gaojian/internal/fault"
)

// The faults of Verify.
var (
	ErrNoToken = fault.New(fault.Unauthenticated, "TOKEN_MISSING",
		"this call needs a bearer token; `gaojian token` makes one")
	ErrMalformed = fault.New(fault.Unauthenticated, "TOKEN_MALFORMED",
		"the token is not a JWT of at most %d bytes", MaxTokenBytes)
	ErrUnknownIssuer = fault.New(fault.Unauthenticated, "TOKEN_ISSUER_UNKNOWN",
		"the token is from an issuer that this server does not trust")
	ErrUnknownKey = fault.New(fault.Unauthenticated, "TOKEN_KEY_UNKNOWN",
		"the token's key was retired or belongs to another installation; get a new token")
	ErrBadSignature = fault.New(fault.Unauthenticated, "TOKEN_SIGNATURE_INVALID",
		"the token's signature is wrong, or its algorithm is not accepted")
	ErrWrongAudience = fault.New(fault.Unauthenticated, "TOKEN_AUDIENCE_WRONG",
		"the token is meant for another service")
	ErrExpired = fault.New(fault.Unauthenticated, "TOKEN_EXPIRED",
		"the token has expired; get a new one")
	ErrNotYetValid = fault.New(fault.Unauthenticated, "TOKEN_NOT_YET_VALID",
		"the token is not valid yet; check the issuer's clock")
	ErrBadClaims = fault.New(fault.Unauthenticated, "TOKEN_CLAIMS_INVALID",
		"the token needs an aud claim and a numeric exp claim")

	// ErrKeysUnavailable is an outage, not a verdict: a client that is told its
	// token is bad throws it away.
	ErrKeysUnavailable = &fault.Error{
		Code: fault.Unavailable, Reason: "TOKEN_KEYS_UNAVAILABLE", RetryAfter: jwksPace.retry,
		Message: "the keys that verify this token cannot be read just now; try again",
	}
)

// refusal translates an error of the JWT library.
func refusal(err error) error {
	switch {
	case errors.Is(err, ErrUnknownKey):
		return ErrUnknownKey
	case errors.Is(err, jwt.ErrTokenMalformed):
		return ErrMalformed
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return ErrWrongAudience
	case errors.Is(err, jwt.ErrTokenExpired):
		return ErrExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return ErrNotYetValid
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return ErrBadClaims.Because(err)
	default:
		return ErrBadSignature.Because(err)
	}
}

package auth

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// ringIssuer is both the issuer and the audience of the ring's tokens.
	ringIssuer = "gaojian"
	// defaultSubject names a caller whose token was issued without a name.
	defaultSubject = "local"
)

// The faults of Retire.
var (
	ErrNoSuchKey = fault.New(fault.NotFound, "KEY_NOT_FOUND",
		"the key ring has no such key; `gaojian keys list` shows its keys")
	ErrSigningKey = fault.New(fault.Precondition, "KEY_IN_USE",
		"that key signs new tokens; run `gaojian keys rotate` first")
)

// Keyring is the file of Ed25519 keys that sign Gaojian's own tokens. Every
// method works on the file as it is now, so any number of processes may share it.
type Keyring struct {
	file ringFile
}

// Key describes a key of the ring, without its secret.
type Key struct {
	ID      string    `json:"kid"`
	Created time.Time `json:"created"`
	Signing bool      `json:"signing"` // whether it signs new tokens; only the newest does
}

// OpenKeyring opens the ring in dir, and makes both on first use. An existing
// ring may be read-only, and a damaged one is never replaced.
func OpenKeyring(dir string) (*Keyring, error) {
	file := ringFileIn(dir)
	if err := file.ensure(); err != nil {
		return nil, err
	}
	if _, err := file.load(); err != nil {
		return nil, err
	}
	return &Keyring{file: file}, nil
}

type ringClaims struct {
	jwt.RegisteredClaims
	Role    Role     `json:"role"`
	MID     string   `json:"mid,omitempty"` // a string survives JavaScript
	Channel string   `json:"channel,omitempty"`
	Topics  []string `json:"topics,omitempty"`
	Shadow  bool     `json:"shadow,omitempty"`
	// IssuedMicros is when a pass was issued. In whole seconds, one from just after a restore would count as older.
	IssuedMicros int64 `json:"iat_us,omitempty"`
}

// Issue returns a token for p that lasts for ttl, whatever p.Expires says.
// Without a subject, a gateway is named after its channel, and any other
// caller but a creator is named "local".
func (r *Keyring) Issue(p Principal, ttl time.Duration) (string, error) {
	return r.sign(p, ttl, ringIssuer, "")
}

func (r *Keyring) sign(p Principal, ttl time.Duration, audience, id string) (string, error) {
	if p.Role == Gateway {
		p.Subject = cmp.Or(p.Subject, p.Channel)
	}
	if p.Role != Creator {
		p.Subject = cmp.Or(p.Subject, defaultSubject)
	}
	if err := p.validate(); err != nil {
		return "", err
	}
	if ttl <= 0 {
		return "", fault.BadField("ttl", "must be positive, such as 24h")
	}
	keys, err := r.file.load()
	if err != nil {
		return "", err
	}

	now := time.Now()
	claims := ringClaims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer:   ringIssuer,
			Audience: jwt.ClaimStrings{audience},
			ID:       id,
			Subject:  p.Subject,
			IssuedAt: jwt.NewNumericDate(now),
			// Expiry is in whole seconds. Rounding down could issue a dead token.
			ExpiresAt: jwt.NewNumericDate(now.Add(ttl).Add(time.Second - 1)),
		},
		Role: p.Role, Channel: p.Channel, Topics: p.Topics, Shadow: p.Shadow,
	}
	if audience != ringIssuer {
		claims.IssuedMicros = now.UnixMicro()
	}
	if p.MID != 0 {
		claims.MID = strconv.FormatInt(int64(p.MID), 10)
	}
	key := keys[len(keys)-1]
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["kid"] = key.ID
	signed, err := token.SignedString(key.private())
	if len(signed) > MaxTokenBytes {
		return "", fault.BadField("topics", "make the token longer than %d bytes", MaxTokenBytes)
	}
	return signed, err
}

// Keys lists the ring's keys, oldest first.
func (r *Keyring) Keys() ([]Key, error) {
	stored, err := r.file.load()
	if err != nil {
		return nil, err
	}
	keys := make([]Key, len(stored))
	for i, key := range stored {
		keys[i] = Key{ID: key.ID, Created: key.Created, Signing: i == len(stored)-1}
	}
	return keys, nil
}

// Rotate adds a key that signs from now on. Older keys still verify.
func (r *Keyring) Rotate() (Key, error) {
	key := newSecretKey()
	err := r.file.update(func(keys []secretKey) ([]secretKey, error) {
		return append(keys, key), nil
	})
	if err != nil {
		return Key{}, err
	}
	return Key{ID: key.ID, Created: key.Created, Signing: true}, nil
}

// Retire destroys a key, and with it every token that it signed.
func (r *Keyring) Retire(kid string) error {
	return r.file.update(func(keys []secretKey) ([]secretKey, error) {
		switch i := slices.IndexFunc(keys, func(key secretKey) bool { return key.ID == kid }); i {
		case -1:
			return nil, ErrNoSuchKey
		case len(keys) - 1:
			return nil, ErrSigningKey
		default:
			return slices.Delete(keys, i, i+1), nil
		}
	})
}

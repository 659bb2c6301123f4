package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
)

const (
	jwksTimeout      = 5 * time.Second
	maxJWKSBytes     = 1 << 20
	maxJWKSRedirects = 5
)

// jwksSource is an outside issuer's published keys. The library's own fetcher
// would not do: it blocks start-up, reads replies of any size and cannot say
// when the keys changed.
type jwksSource struct {
	url *url.URL
	log *slog.Logger
}

// Protected reports whether nobody on the network can alter what u serves.
// Whoever can, can make admin tokens.
func Protected(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	loopback := ip.IsLoopback() || u.Hostname() == "localhost"
	return u.Scheme == "https" && u.Host != "" || u.Scheme == "http" && loopback
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxJWKSRedirects {
		return errors.New("too many redirects")
	}
	if !Protected(req.URL) {
		return errors.New("redirected away from https")
	}
	return nil
}

func (s jwksSource) read(ctx context.Context) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Close = true // the next read is minutes away
	client := http.Client{Timeout: jwksTimeout, CheckRedirect: checkRedirect}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the JWKS URL answered %s", resp.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxJWKSBytes))
}

func (s jwksSource) parse(data []byte) (jwt.Keyfunc, error) {
	var set jwkset.JWKSMarshal
	if err := json.Unmarshal(data, &set); err != nil {
		return nil, fmt.Errorf("the JWKS URL did not answer with a key set: %w", err)
	}
	if set.Keys == nil {
		return nil, errors.New(`the JWKS URL's answer has no "keys"; use the issuer's jwks_uri`)
	}
	store := jwkset.NewMemoryStorage()
	for _, entry := range set.Keys {
		// RFC 7517 section 5: a key we cannot use must not spoil the others.
		key, err := jwkset.NewJWKFromMarshal(entry, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
		if err != nil {
			s.log.Warn("ignoring one of the issuer's keys", "kid", entry.KID, "error", err)
			continue
		}
		if err := store.KeyWrite(context.Background(), key); err != nil {
			return nil, err
		}
	}
	keys, err := keyfunc.New(keyfunc.Options{Storage: store, UseWhitelist: []jwkset.USE{jwkset.UseSig, ""}})
	if err != nil {
		return nil, err
	}
	return func(token *jwt.Token) (any, error) {
		key, err := keys.Keyfunc(token)
		if errors.Is(err, jwkset.ErrKeyNotFound) {
			return nil, ErrUnknownKey
		}
		return key, err
	}, nil
}

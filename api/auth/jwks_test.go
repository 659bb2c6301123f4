package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gaojian/gaojian/internal/fault"
)

var briskPace = pace{poll: 5 * time.Millisecond, retry: 5 * time.Millisecond, coolOff: time.Hour, grace: time.Hour}

type outsideKey struct {
	kid    string
	method jwt.SigningMethod
	signer crypto.Signer
}

func edKey(kid string) outsideKey {
	return outsideKey{kid, jwt.SigningMethodEdDSA, newSecretKey().private()}
}

// token signs a reviewer's claims with changes applied; nil removes a claim.
func (k outsideKey) token(changes jwt.MapClaims) string {
	claims := jwt.MapClaims{
		"iss": "https://id.test", "aud": "archives", "exp": time.Now().Unix() + 600,
		"sub": "alice", "role": "reviewer",
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return sign(k.method, k.kid, k.signer, claims)
}

func keySetOf(keys ...outsideKey) string {
	// Real sets hold keys that we cannot use.
	set := jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{
		{KTY: "OKP", CRV: "Ed448", X: "AA", KID: "odd"},
		{KTY: "oct", K: "c2VjcmV0", KID: "shared"},
	}}
	for _, key := range keys {
		options := jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: key.kid}}
		set.Keys = append(set.Keys, must(jwkset.NewJWKFromKey(key.signer.Public(), options)).Marshal())
	}
	return string(must(json.Marshal(set)))
}

// outsideIssuer serves its body, or 503 while that is empty.
type outsideIssuer struct {
	cfg     Config
	body    atomic.Value
	fetches atomic.Int64
}

func startIssuer(t *testing.T, body string) *outsideIssuer {
	o := new(outsideIssuer)
	o.body.Store(body)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		body := o.body.Load().(string)
		o.fetches.Add(1)
		if body == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	o.cfg = Config{JWKSURL: server.URL, Issuer: "https://id.test", Audience: "archives"}
	return o
}

func TestOutsideAlgorithms(t *testing.T) {
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	keys := []outsideKey{
		edKey("ed"),
		{"rs", jwt.SigningMethodRS256, rsaKey},
		{"ps", jwt.SigningMethodPS256, rsaKey},
		{"es", jwt.SigningMethodES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))},
	}
	cfg := startIssuer(t, keySetOf(keys...)).cfg
	cfg.Keyring = must(OpenKeyring(t.TempDir()))
	v := startVerifier(t, cfg, ringPace, jwksPace)
	for _, key := range keys {
		wantVerdict(t, v, key.token(nil), nil)
		key.kid = ""
		wantVerdict(t, v, key.token(nil), nil)
	}
	wantVerdict(t, v, must(cfg.Keyring.Issue(someone(Admin), time.Hour)), nil)

	claims := jwt.MapClaims{"iss": cfg.Issuer, "aud": cfg.Audience, "exp": time.Now().Unix() + 60, "role": "admin", "sub": "a"}
	wantVerdict(t, v, sign(jwt.SigningMethodHS256, "shared", []byte("secret"), claims), ErrBadSignature)
	wantVerdict(t, v, keys[0].token(jwt.MapClaims{"iss": ringIssuer, "aud": ringIssuer}), ErrUnknownKey)
}

func TestOutsideClaims(t *testing.T) {
	type c = jwt.MapClaims
	key, now := edKey("k"), time.Now().Unix()
	v := startVerifier(t, startIssuer(t, keySetOf(key)).cfg, ringPace, jwksPace)
	for name, tt := range map[string]struct {
		claims c
		actor  string
		err    error
	}{
		"audience list":     {c{"aud": []string{"x", "archives"}}, "reviewer:alice", nil},
		"role list":         {c{"role": []string{"offline_access", "creator", "admin", "reviewer"}}, "admin:alice", nil},
		"numeric subject":   {c{"sub": 42}, "reviewer:42", nil},
		"largest mid":       {c{"role": "creator", "mid": math.MaxInt64}, "creator:9223372036854775807", nil},
		"string mid":        {c{"role": "creator", "mid": "9007199254740993", "sub": nil}, "creator:9007199254740993", nil},
		"gateway's own mid": {c{"role": "gateway", "mid": 7}, "gateway:alice", nil},
		"clock just ahead":  {c{"nbf": now + 5}, "reviewer:alice", nil},

		"other issuer":   {c{"iss": "https://other.test"}, "", ErrUnknownIssuer},
		"no issuer":      {c{"iss": nil}, "", ErrUnknownIssuer},
		"other audience": {c{"aud": "mail"}, "", ErrWrongAudience},
		"no audience":    {c{"aud": nil}, "", ErrBadClaims},
		"no expiry":      {c{"exp": nil}, "", ErrBadClaims},
		"expired":        {c{"exp": now - 11}, "", ErrExpired},
		"early":          {c{"nbf": now + 300}, "", ErrNotYetValid},
		"no role":        {c{"role": nil}, "", ErrBadClaims},
		"foreign role":   {c{"role": []string{"Admin"}}, "", ErrBadClaims},
		"no subject":     {c{"sub": nil}, "", ErrBadClaims},
		"long subject":   {c{"sub": strings.Repeat("x", MaxSubjectBytes+1)}, "", ErrBadClaims},
		"no mid":         {c{"role": "creator"}, "", ErrBadClaims},
		"fractional mid": {c{"role": "creator", "mid": 1.5}, "", ErrBadClaims},
		"huge mid":       {c{"role": "creator", "mid": uint64(1 << 63)}, "", ErrBadClaims},
		"channel list":   {c{"channel": []string{"a"}}, "", ErrBadClaims},
		"numeric topics": {c{"topics": []int{1}}, "", ErrBadClaims},
	} {
		p, err := v.Verify(t.Context(), key.token(tt.claims))
		if !errors.Is(err, tt.err) || err == nil && p.Actor() != tt.actor {
			t.Errorf("%s: got %q, %v; want %q, %v", name, p.Actor(), err, tt.actor, tt.err)
		}
	}
}

func TestClaimPaths(t *testing.T) {
	type c = jwt.MapClaims
	key := edKey("k")
	cfg := startIssuer(t, keySetOf(key)).cfg
	cfg.RoleClaim, cfg.MIDClaim = "resource_access.archives.roles", "sub"
	cfg.ChannelClaim, cfg.TopicsClaim = "https://id.test/channel", "https://id.test/app.topics"
	got := must(startVerifier(t, cfg, ringPace, jwksPace).Verify(t.Context(), key.token(c{
		"sub":                     "1001",
		"resource_access":         c{"archives": c{"roles": []string{"creator"}}, "mail": c{"roles": []string{"admin"}}},
		"https://id.test/channel": "app",
		"https://id.test/app":     c{"topics": []string{"a", "b"}},
	})))
	want := Principal{Role: Creator, Subject: "1001", MID: 1001, Channel: "app", Topics: []string{"a", "b"}}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Principal{}, "Expires")); diff != "" {
		t.Error(diff)
	}
}

func TestNewKidCostsOneFetch(t *testing.T) {
	old, fresh := edKey("old"), edKey("fresh")
	issuer := startIssuer(t, keySetOf(old))
	v := startVerifier(t, issuer.cfg, ringPace, pace{poll: time.Hour, coolOff: time.Hour})
	for issuer.fetches.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	issuer.body.Store(keySetOf(old, fresh))

	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			if _, err := v.Verify(t.Context(), fresh.token(nil)); err != nil {
				t.Errorf("the new key: %v", err)
			}
			if _, err := v.Verify(t.Context(), edKey(fmt.Sprint(i)).token(nil)); !errors.Is(err, ErrUnknownKey) {
				t.Errorf("an unknown key: %v", err)
			}
		})
	}
	wg.Wait()
	if n := issuer.fetches.Load(); n != 2 {
		t.Errorf("%d fetches, want one at the start and one for the new key", n)
	}
}

func TestWithdrawnKeyLeavesTheCache(t *testing.T) {
	key := edKey("k")
	issuer := startIssuer(t, keySetOf(key))
	v, token := startVerifier(t, issuer.cfg, ringPace, briskPace), key.token(nil)
	wantVerdict(t, v, token, nil)
	issuer.body.Store(keySetOf(edKey("next")))
	awaitVerdict(t, v, token, ErrUnknownKey)
}

func TestIssuerOutage(t *testing.T) {
	key := edKey("k")
	for name, body := range map[string]string{
		"down":               "",
		"a web page":         "<html>",
		"discovery document": `{"issuer":"https://id.test"}`,
		"oversized":          keySetOf(key) + strings.Repeat(" ", maxJWKSBytes),
	} {
		t.Run(name, func(t *testing.T) {
			issuer := startIssuer(t, body)
			v := startVerifier(t, issuer.cfg, ringPace, briskPace)
			wantVerdict(t, v, key.token(nil), ErrKeysUnavailable)

			issuer.body.Store(keySetOf(key))
			awaitVerdict(t, v, key.token(nil), nil)

			issuer.body.Store(body)
			awaitVerdict(t, v, edKey("other").token(nil), ErrKeysUnavailable)
			wantVerdict(t, v, key.token(jwt.MapClaims{"sub": "uncached"}), nil)
		})
	}
}

func TestOutsideIssuerNeedsAllItsSettings(t *testing.T) {
	ring := must(OpenKeyring(t.TempDir()))
	for want, cfg := range map[string]Config{
		"--jwt-issuer --jwt-audience": {JWKSURL: "https://id.test/keys"},
		"--jwks-url":                  {Issuer: "i", Audience: "a"},
		"--jwks-url --jwt-issuer":     {JWKSURL: "http://id.test/keys", Issuer: ringIssuer, Audience: "a"},
	} {
		cfg.Keyring = ring
		_, err := cfg.issuers(ringPace, jwksPace)
		var names []string
		for _, field := range fault.From(err).Fields {
			names = append(names, field.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %v, want faults in %s", err, want)
		}
	}
}

func TestKeysTravelOnlyOverTLSOrLoopback(t *testing.T) {
	for target, want := range map[string]bool{
		"https://id.test/keys":    true,
		"http://127.0.0.1:1/keys": true,
		"http://[::1]:1/keys":     true,
		"http://localhost/keys":   true,
		"http://id.test/keys":     false,
		"id.test/keys":            false,
		"file:///keys":            false,
	} {
		if err := checkRedirect(&http.Request{URL: must(url.Parse(target))}, nil); (err == nil) != want {
			t.Errorf("%s: %v", target, err)
		}
	}
}

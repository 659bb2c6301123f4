package auth

import (
	"context"
	"crypto/ed25519"
	"math"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

func TestIssuedTokensVerify(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, v := ringAndVerifier(t)
		principals := []Principal{
			{Role: Creator, MID: math.MaxInt64, Subject: "小明", Channel: "app"},
			{Role: Subscriber, Subject: "feed", Topics: []string{"archive.production.v1"}},
		}
		for _, role := range roles {
			principals = append(principals, someone(role))
		}
		for _, want := range principals {
			token := must(ring.Issue(want, time.Hour))
			want.Expires = time.Now().Add(time.Hour)
			for range 2 {
				got := must(v.Verify(t.Context(), token))
				if diff := cmp.Diff(want, got); diff != "" {
					t.Error(diff)
				}
				clear(got.Topics) // must not reach the cache
			}
		}
	})
}

func TestDefaultSubjects(t *testing.T) {
	ring, v := ringAndVerifier(t)
	for want, p := range map[string]Principal{
		"admin:local":   {Role: Admin},
		"gateway:local": {Role: Gateway},
		"gateway:web":   {Role: Gateway, Channel: "web"},
	} {
		if got := must(v.Verify(t.Context(), must(ring.Issue(p, time.Hour)))).Actor(); got != want {
			t.Errorf("Actor() = %q, want %q", got, want)
		}
	}
}

func TestCachedTokenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, v := ringAndVerifier(t)
		time.Sleep(900 * time.Millisecond)
		token := must(ring.Issue(someone(Admin), time.Second))
		wantVerdict(t, v, token, nil)
		time.Sleep(time.Second - 1)
		wantVerdict(t, v, token, nil)
		time.Sleep(time.Second)
		wantVerdict(t, v, token, ErrExpired)
	})
}

func TestVerifierFollowsTheRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, v := ringAndVerifier(t)
		first := must(ring.Keys())[0]
		old := must(ring.Issue(someone(Admin), time.Hour))
		wantVerdict(t, v, old, nil)

		var fresh string
		for range 3 {
			must(ring.Rotate())
			fresh = must(ring.Issue(someone(Admin), time.Hour))
			wantVerdict(t, v, fresh, nil)
			wantVerdict(t, v, old, nil)
		}

		check(t, ring.Retire(first.ID))
		time.Sleep(2 * time.Second)
		wantVerdict(t, v, old, ErrUnknownKey)
		wantVerdict(t, v, fresh, nil)
	})
}

func TestUnreadableRingIsTrustedOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, v := ringAndVerifier(t)
		token := must(ring.Issue(someone(Admin), time.Hour))
		synctest.Wait()
		path := string(ring.file)
		check(t, os.Rename(path, path+".away"))
		time.Sleep(2 * time.Second)
		wantVerdict(t, v, token, nil)
		time.Sleep(3 * time.Second)
		wantVerdict(t, v, token, ErrKeysUnavailable)
		check(t, os.Rename(path+".away", path))
		wantVerdict(t, v, token, nil)
	})
}

func TestClosedVerifierDoesNotWaitForKeys(t *testing.T) {
	ring, v := ringAndVerifier(t)
	v.Close()
	wantVerdict(t, v, must(ring.Issue(someone(Admin), time.Hour)), nil)
	must(ring.Rotate())
	wantVerdict(t, v, must(ring.Issue(someone(Admin), time.Hour)), ErrKeysUnavailable)
}

func TestBadTokensAreRefused(t *testing.T) {
	ring, v := ringAndVerifier(t)
	key := must(ring.file.load())[0]
	admin := must(ring.Issue(someone(Admin), time.Hour))
	creator := must(ring.Issue(someone(Creator), time.Hour))
	wantVerdict(t, v, admin, nil)
	claims := jwt.MapClaims{"iss": ringIssuer, "aud": ringIssuer, "exp": time.Now().Unix() + 60, "role": "admin", "sub": "a"}
	wantVerdict(t, v, sign(jwt.SigningMethodEdDSA, key.ID, key.private(), claims), nil)

	for name, tt := range map[string]struct {
		token string
		want  error
	}{
		"empty":             {"", ErrNoToken},
		"not a JWT":         {"hello", ErrMalformed},
		"oversized":         {admin + strings.Repeat("A", MaxTokenBytes), ErrMalformed},
		"another ring's":    {must(must(OpenKeyring(t.TempDir())).Issue(someone(Admin), time.Hour)), ErrUnknownKey},
		"another signature": {admin[:strings.LastIndex(admin, ".")] + creator[strings.LastIndex(creator, "."):], ErrBadSignature},
		"another key":       {sign(jwt.SigningMethodEdDSA, key.ID, newSecretKey().private(), claims), ErrBadSignature},
		"unsigned":          {sign(jwt.SigningMethodNone, key.ID, jwt.UnsafeAllowNoneSignatureType, claims), ErrBadSignature},
		"HMAC":              {sign(jwt.SigningMethodHS256, key.ID, []byte(key.private().Public().(ed25519.PublicKey)), claims), ErrBadSignature},
	} {
		t.Run(name, func(t *testing.T) { wantVerdict(t, v, tt.token, tt.want) })
	}
}

func FuzzVerify(f *testing.F) {
	ring := must(OpenKeyring(f.TempDir()))
	v := startVerifier(f, Config{Keyring: ring}, pace{poll: time.Hour, retry: time.Hour, coolOff: time.Hour}, jwksPace)
	key := must(ring.file.load())[0]
	good := must(ring.Issue(someone(Creator), time.Hour))
	f.Add(good, `{"iss":"gaojian","aud":"gaojian","exp":4e9,"role":"creator","mid":7}`)
	f.Add("e30.e30.", `{"iss":"gaojian","aud":["gaojian"],"exp":4e9,"role":["x","admin"],"sub":"a","topics":"t"}`)
	f.Add("..", "null")

	// Random text never has a good signature, so the claims get one from us.
	encode := new(jwt.Token).EncodeSegment
	header := encode([]byte(`{"alg":"EdDSA","kid":"` + key.ID + `"}`))
	f.Fuzz(func(t *testing.T, token, claims string) {
		body := header + "." + encode([]byte(claims))
		signed := body + "." + encode(ed25519.Sign(key.private(), []byte(body)))
		for _, token := range []string{token, signed} {
			p, err := v.Verify(t.Context(), token)
			if err != nil {
				if fault.From(err).Code != fault.Unauthenticated {
					t.Errorf("refused with %v", err)
				}
				continue
			}
			if token != signed && p.Actor() != "creator:1001" {
				t.Errorf("accepted %q as %+v", token, p)
			}
			if (p.Role == Creator) != (p.MID > 0) || len(p.Actor()) > MaxActorBytes || p.Expires.IsZero() {
				t.Errorf("accepted %+v", p)
			}
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	ring, v := ringAndVerifier(b)
	ctx := context.Background()
	tokens := make([]string, 10_000)
	for i := range tokens {
		tokens[i] = must(ring.Issue(Principal{Role: Creator, MID: idgen.MID(i + 1)}, time.Hour))
		must(v.Verify(ctx, tokens[i]))
	}
	b.Run("cached", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			must(v.Verify(ctx, tokens[i%len(tokens)]))
		}
	})
	b.Run("first", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			v.cache.Invalidate(tokens[0])
			must(v.Verify(ctx, tokens[0]))
		}
	})
}

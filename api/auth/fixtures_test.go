package auth

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func someone(role Role) Principal {
	if role == Creator {
		return Principal{Role: role, MID: 1001}
	}
	return Principal{Role: role, Subject: "alice"}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startVerifier(t testing.TB, cfg Config, ring, jwks pace) *Verifier {
	t.Helper()
	cfg.Logger = quiet
	if cfg.Keyring == nil {
		cfg.Keyring = must(OpenKeyring(t.TempDir()))
	}
	v, err := newVerifier(t.Context(), cfg, ring, jwks)
	check(t, err)
	t.Cleanup(v.Close)
	return v
}

func ringAndVerifier(t testing.TB) (*Keyring, *Verifier) {
	ring := must(OpenKeyring(t.TempDir()))
	return ring, startVerifier(t, Config{Keyring: ring}, ringPace, jwksPace)
}

func sign(method jwt.SigningMethod, kid string, key any, claims jwt.MapClaims) string {
	token := jwt.NewWithClaims(method, claims)
	if kid != "" {
		token.Header["kid"] = kid
	}
	return must(token.SignedString(key))
}

func wantVerdict(t *testing.T, v *Verifier, token string, want error) {
	t.Helper()
	if _, err := v.Verify(t.Context(), token); !errors.Is(err, want) {
		t.Fatalf("Verify: %v, want %v", err, want)
	}
}

func awaitVerdict(t *testing.T, v *Verifier, token string, want error) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := v.Verify(t.Context(), token); errors.Is(err, want) {
			return
		}
	}
	wantVerdict(t, v, token, want)
}

package auth

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gaojian/gaojian/internal/fault"
)

// Each Keyring locks through a descriptor of its own, so goroutines contend
// exactly as processes do.
func TestRacingFirstUsesAgreeOnOneKey(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	seen := make([][]Key, 16)
	var wg sync.WaitGroup
	for i := range seen {
		wg.Go(func() { seen[i] = must(must(OpenKeyring(dir)).Keys()) })
	}
	wg.Wait()
	for _, keys := range seen {
		if len(keys) != 1 || keys[0] != seen[0][0] {
			t.Fatalf("one opener saw %v, another %v", seen[0], keys)
		}
	}
	if mode := must(os.Stat(filepath.Join(dir, KeyringFile))).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the ring's mode is %v", mode)
	}
}

func TestRacingRotationsLoseNoKey(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { must(must(OpenKeyring(dir)).Rotate()) })
	}
	wg.Wait()
	if keys := must(must(OpenKeyring(dir)).Keys()); len(keys) != 9 {
		t.Errorf("%d keys after 8 rotations", len(keys))
	}
}

func TestRotateAndRetire(t *testing.T) {
	ring := must(OpenKeyring(t.TempDir()))
	first := must(ring.Keys())[0]
	if err := ring.Retire(first.ID); !errors.Is(err, ErrSigningKey) {
		t.Errorf("retiring the signing key: %v", err)
	}
	if err := ring.Retire("absent"); !errors.Is(err, ErrNoSuchKey) {
		t.Errorf("retiring an unknown key: %v", err)
	}
	second := must(ring.Rotate())
	first.Signing = false
	if diff := cmp.Diff([]Key{first, second}, must(ring.Keys())); diff != "" {
		t.Errorf("after a rotation:\n%s", diff)
	}
	check(t, ring.Retire(first.ID))
	if diff := cmp.Diff([]Key{second}, must(ring.Keys())); diff != "" {
		t.Errorf("after a retirement:\n%s", diff)
	}
}

func TestDamagedRingIsLeftAlone(t *testing.T) {
	for _, content := range []string{"", "{", `{"keys":[]}`, `{"keys":[{"kid":"a","ed25519_seed":"AAAA"}]}`} {
		path := filepath.Join(t.TempDir(), KeyringFile)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := OpenKeyring(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want an error that names the file", content, err)
		}
		if got := string(must(os.ReadFile(path))); got != content {
			t.Errorf("%q became %q", content, got)
		}
	}
}

func TestRingSharedThroughALink(t *testing.T) {
	shared, local := t.TempDir(), t.TempDir()
	if err := os.Symlink(filepath.Join(shared, KeyringFile), filepath.Join(local, KeyringFile)); err != nil {
		t.Skip(err)
	}
	if _, err := OpenKeyring(local); err == nil {
		t.Fatal("a link to no ring was opened")
	}
	ring := must(OpenKeyring(shared))
	key := must(must(OpenKeyring(local)).Rotate())
	if keys := must(ring.Keys()); !slices.Contains(keys, key) {
		t.Errorf("the shared ring %v lacks %v", keys, key)
	}
}

func TestIssueNamesTheBadField(t *testing.T) {
	ring := must(OpenKeyring(t.TempDir()))
	tests := []struct {
		field string
		p     Principal
		ttl   time.Duration
	}{
		{"role", Principal{Role: "root"}, time.Hour},
		{"mid", Principal{Role: Creator}, time.Hour},
		{"mid", Principal{Role: Creator, MID: -1}, time.Hour},
		{"mid", Principal{Role: Gateway, MID: 1}, time.Hour},
		{"subject", Principal{Role: Admin, Subject: strings.Repeat("x", MaxSubjectBytes+1)}, time.Hour},
		{"subject", Principal{Role: Admin, Subject: "a\nb"}, time.Hour},
		{"subject", Principal{Role: Admin, Subject: "\xff"}, time.Hour},
		{"channel", Principal{Role: Gateway, Channel: strings.Repeat("x", MaxChannelBytes+1)}, time.Hour},
		{"topics", Principal{Role: Subscriber, Topics: slices.Repeat([]string{"topic"}, MaxTokenBytes/5)}, time.Hour},
		{"ttl", Principal{Role: Admin}, 0},
	}
	for i, tt := range tests {
		token, err := ring.Issue(tt.p, tt.ttl)
		if token != "" {
			t.Fatalf("case %d: a token was issued", i)
		}
		if fields := fault.From(err).Fields; len(fields) != 1 || fields[0].Name != tt.field {
			t.Errorf("case %d: got %v, want a fault in %s", i, err, tt.field)
		}
	}
}

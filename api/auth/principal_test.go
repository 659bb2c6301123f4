package auth

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gaojian/gaojian/idgen"
)

func TestStaff(t *testing.T) {
	staff := map[Role]bool{Reviewer: true, Admin: true}
	for _, role := range roles {
		if got := (Principal{Role: role}).Staff(); got != staff[role] {
			t.Errorf("%s: Staff() = %t", role, got)
		}
	}
}

func TestGatewayActsAsOneCreator(t *testing.T) {
	tests := []struct {
		header string
		mid    idgen.MID
		err    error
	}{
		{"1001", 1001, nil},
		{"9223372036854775807", math.MaxInt64, nil},
		{"", 0, ErrMIDRequired},
		{"0", 0, ErrBadMID},
		{"-1", 0, ErrBadMID},
		{"1,2", 0, ErrBadMID},
		{"9223372036854775808", 0, ErrBadMID},
	}
	for _, tt := range tests {
		got, err := Principal{Role: Gateway, Subject: "web"}.ActingAs(tt.header)
		if got.MID != tt.mid || !errors.Is(err, tt.err) {
			t.Errorf("ActingAs(%q) = mid %d, %v; want %d, %v", tt.header, got.MID, err, tt.mid, tt.err)
		}
	}
}

func TestOnlyAGatewayActsAsAnother(t *testing.T) {
	for _, role := range roles {
		if role == Gateway {
			continue
		}
		p := someone(role)
		if got, err := p.ActingAs(""); err != nil || !cmp.Equal(got, p) {
			t.Errorf("%s without the header = %+v, %v", role, got, err)
		}
		if _, err := p.ActingAs("1001"); !errors.Is(err, ErrNotGateway) {
			t.Errorf("%s with the header: %v", role, err)
		}
	}
}

func TestActor(t *testing.T) {
	for want, p := range map[string]Principal{
		"creator:1001":                 {Role: Creator, MID: 1001, Subject: "ignored", Channel: "app"},
		"reviewer:alice":               {Role: Reviewer, Subject: "alice"},
		"gateway:web":                  {Role: Gateway, Subject: "web"},
		"creator:1001 via gateway:web": {Role: Gateway, Subject: "web", MID: 1001},
	} {
		if got := p.Actor(); got != want {
			t.Errorf("Actor() = %q, want %q", got, want)
		}
	}
	for _, role := range roles {
		longest := Principal{Role: role, MID: math.MaxInt64, Subject: strings.Repeat("x", MaxSubjectBytes)}
		if n := len(longest.Actor()); n > MaxActorBytes {
			t.Errorf("%s: an actor can be %d bytes", role, n)
		}
	}
}

func TestContext(t *testing.T) {
	if p, ok := FromContext(t.Context()); ok {
		t.Errorf("an anonymous context has %+v", p)
	}
	want := someone(Admin)
	if got, ok := FromContext(NewContext(t.Context(), want)); !ok || !cmp.Equal(got, want) {
		t.Errorf("FromContext = %+v, %t", got, ok)
	}
}

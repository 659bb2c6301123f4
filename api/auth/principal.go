// Package auth says who is calling. It issues bearer tokens from a key ring in
// the data directory, and verifies those and an outside issuer's. It knows no
// transport, and leaves what each role may do to the API.
//
// Every verified Principal has exactly one role, and a mid only if it is a
// creator or a gateway acting for one. No token is accepted past its expiry or
// its key's retirement, cached or not.
package auth

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Role is the kind of caller that a token stands for.
type Role string

// The roles.
const (
	Creator    Role = "creator"    // owns archives
	Gateway    Role = "gateway"    // a trusted front end that acts for any creator
	Reviewer   Role = "reviewer"   // approves, rejects and locks
	Worker     Role = "worker"     // runs production steps
	Service    Role = "service"    // reports interactions
	Player     Role = "player"     // resolves the parts of public archives
	Subscriber Role = "subscriber" // reads topics
	Admin      Role = "admin"      // a reviewer who also runs the system
)

// roles is in order of precedence: a token that lists several gets the first.
var roles = []Role{Admin, Reviewer, Gateway, Service, Worker, Subscriber, Player, Creator}

const roleNames = "creator, gateway, reviewer, worker, service, subscriber, player or admin"

// Limits on what a token may say.
const (
	MaxActorBytes   = 255
	MaxSubjectBytes = 200 // leaves room in an actor for two roles and a mid
	MaxChannelBytes = 64

	maxTopicBytes = 100
)

// The faults of ActingAs.
var (
	ErrMIDRequired = fault.New(fault.Invalid, "MID_REQUIRED",
		"a gateway must name the creator it acts for in the %s header", apiv1.MIDHeader)
	ErrBadMID = fault.New(fault.Invalid, "INVALID_MID",
		"the %s header must be one positive 64-bit number", apiv1.MIDHeader)
	ErrNotGateway = fault.New(fault.Forbidden, "NOT_A_GATEWAY",
		"only a gateway may send the %s header; leave it out", apiv1.MIDHeader)
)

// Principal is an authenticated caller.
type Principal struct {
	Role    Role
	Subject string    // the person or program; a creator need not have one
	MID     idgen.MID // the creator who calls, or for whom a gateway does
	Channel string    // where this caller's submissions come from
	Topics  []string  // the restricted topics it may read
	Shadow  bool      // its calls belong to the shadow store
	Expires time.Time
}

// Staff reports whether p may see every creator's archives.
func (p Principal) Staff() bool { return p.Role == Reviewer || p.Role == Admin }

// ActingAs applies the value of the Gaojian-Mid header, empty if there was none.
// A gateway must send one, so that no creator call goes ahead without an owner,
// and no other role may.
func (p Principal) ActingAs(header string) (Principal, error) {
	switch {
	case p.Role != Gateway && header == "":
		return p, nil
	case p.Role != Gateway:
		return Principal{}, ErrNotGateway
	case header == "":
		return Principal{}, ErrMIDRequired
	}
	mid, ok := parseMID(header)
	if !ok {
		return Principal{}, ErrBadMID
	}
	p.MID = mid
	return p, nil
}

// Actor is the name that history records and that scopes request ids, such as
// "reviewer:alice" or "creator:1001 via gateway:web". It stays the same when a
// token is renewed, and is at most MaxActorBytes long.
func (p Principal) Actor() string {
	switch {
	case p.Role == Creator:
		return "creator:" + strconv.FormatInt(int64(p.MID), 10)
	case p.Role == Gateway && p.MID != 0:
		return "creator:" + strconv.FormatInt(int64(p.MID), 10) + " via gateway:" + p.Subject
	default:
		return string(p.Role) + ":" + p.Subject
	}
}

// validate holds the tokens we issue and the tokens we accept to the same rules.
func (p Principal) validate() error {
	var bad fault.Fields
	if !slices.Contains(roles, p.Role) {
		bad.Add("role", "must be %s", roleNames)
	}
	if p.Role == Creator && p.MID <= 0 {
		bad.Add("mid", "must be a positive 64-bit number for a creator")
	}
	if p.Role != Creator && p.MID != 0 {
		bad.Add("mid", "is only for the creator role")
	}
	if p.Role != Creator && p.Subject == "" {
		bad.Add("subject", "is required, because history records it")
	}
	checkName(&bad, "subject", p.Subject, MaxSubjectBytes)
	checkName(&bad, "channel", p.Channel, MaxChannelBytes)
	for _, topic := range p.Topics {
		checkName(&bad, "topics", topic, maxTopicBytes)
	}
	return bad.Err()
}

func checkName(bad *fault.Fields, field, name string, maxBytes int) {
	if len(name) > maxBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		bad.Add(field, "must be at most %d bytes of UTF-8, without control characters", maxBytes)
	}
}

func parseMID(text string) (idgen.MID, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil || n == 0 {
		return 0, false
	}
	return idgen.MID(n), true
}

type contextKey struct{}

// NewContext returns a context that carries p.
func NewContext(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, contextKey{}, p)
}

// FromContext returns the caller, or false if the call is anonymous.
func FromContext(ctx context.Context) (Principal, bool) {
	p, ok := ctx.Value(contextKey{}).(Principal)
	return p, ok
}

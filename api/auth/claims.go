package auth

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/gaojian/gaojian/internal/fault"
)

// claimNames says where an issuer puts the parts of a principal.
type claimNames struct {
	role, mid, channel, topics string
}

var ringClaimNames = claimNames{role: "role", mid: "mid", channel: "channel", topics: "topics"}

// principal reads the claims of a token whose signature and expiry were checked.
func (n claimNames) principal(claims jwt.MapClaims) (Principal, error) {
	expires, err := claims.GetExpirationTime()
	if err != nil {
		return Principal{}, err
	}
	r := claimReader{claims: claims}
	p := Principal{
		Subject: r.text("sub"),
		Channel: r.text(n.channel),
		Topics:  r.list(n.topics),
		Shadow:  claims["shadow"] != nil && claims["shadow"] != false, // In doubt, spare the real store.
		Expires: expires.Time,
	}

	// An issuer's list holds other systems' roles too, so names must match exactly.
	granted := r.list(n.role)
	if i := slices.IndexFunc(roles, func(role Role) bool { return slices.Contains(granted, string(role)) }); i >= 0 {
		p.Role = roles[i]
	} else {
		r.bad.Add(n.role, "must name %s", roleNames)
	}

	// Staff may have a mid at the issuer too, but here it would make them owners.
	if p.Role == Creator {
		var ok bool
		if p.MID, ok = parseMID(r.text(n.mid)); !ok {
			r.bad.Add(n.mid, "must be a positive 64-bit number for a creator")
		}
	}
	if err := r.bad.Err(); err != nil {
		return Principal{}, err
	}
	return p, p.validate()
}

// claimReader collects the claims that have the wrong type. An absent one is empty.
type claimReader struct {
	claims jwt.MapClaims
	bad    fault.Fields
}

func (r *claimReader) text(name string) string {
	switch value := lookup(r.claims, name).(type) {
	case nil:
	case string:
		return value
	case json.Number:
		return value.String()
	default:
		r.bad.Add(name, "must be a string or a number")
	}
	return ""
}

func (r *claimReader) list(name string) []string {
	value := lookup(r.claims, name)
	if value == nil {
		return nil
	}
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i], ok = item.(string); !ok {
			r.bad.Add(name, "must be a string or a list of strings")
			return nil
		}
	}
	return texts
}

// lookup follows a dotted path. A dot may also be part of a name, as in
// "https://example.com/claims.role", so each one is tried both ways.
func lookup(object map[string]any, path string) any {
	if value, ok := object[path]; ok {
		return value
	}
	for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
		if inner, ok := object[path[:dot]].(map[string]any); ok {
			if value := lookup(inner, path[dot+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

package web

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/internal/fault"
)

// OIDC names an identity provider. Without an issuer and a client there is none.
type OIDC struct {
	Issuer       string
	ClientID     string
	ClientSecret string // empty for a public client
	Scopes       []string
	RoleClaim    string
	MIDClaim     string
}

const (
	attemptLife     = 10 * time.Minute
	providerTimeout = 10 * time.Second
	// maxAttempt leaves room for a name in the 4,096 bytes that a browser allows a cookie.
	maxAttempt = 4000
)

var (
	errSignInFailed = refuse(http.StatusUnauthorized, "Signing in did not finish. Start again from the sign-in page.")
	errNoAccount    = refuse(http.StatusForbidden, "Your account is not set up as a creator, a reviewer or an admin. Ask whoever runs this site.")
)

// provider finds its issuer at first use, so that an outage there does not stop the server from starting.
type provider struct {
	OIDC
	callback   string
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

func newProvider(config OIDC, callback *url.URL) (*provider, error) {
	if config.Issuer == "" && config.ClientID == "" {
		return nil, nil
	}
	var bad fault.Fields
	if issuer, err := url.Parse(config.Issuer); err != nil || !auth.Protected(issuer) {
		bad.Add("--oidc-issuer", "must be the provider's https URL; http will do only on loopback")
	}
	if config.ClientID == "" {
		bad.Add("--oidc-client-id", "is required with --oidc-issuer")
	}
	return &provider{OIDC: config, callback: callback.String(), client: &http.Client{Timeout: providerTimeout}}, bad.Err()
}

func (p *provider) discover(ctx context.Context) (_ *oauth2.Config, err error) {
	found := p.discovered.Load()
	if found == nil {
		if found, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.Issuer); err != nil {
			return nil, errors.Join(errBusy, err)
		}
		p.discovered.Store(found)
	}
	return &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: found.Endpoint(), RedirectURL: p.callback,
		Scopes: append([]string{oidc.ScopeOpenID}, p.Scopes...),
	}, nil
}

// attempt ties the provider's answer to the browser that asked. It is kept in a
// cookie, so any instance can finish it.
type attempt struct{ State, Nonce, Verifier, Next string }

// encode leaves out an address that is too long for the cookie, since without the cookie nobody could sign in from there.
func (a attempt) encode() (string, error) {
	text, err := json.Marshal(a)
	if len(url.QueryEscape(string(text))) > maxAttempt {
		a.Next = ""
		text, err = json.Marshal(a)
	}
	return string(text), err
}

func (s *site) startOIDC(v *visit) error {
	if s.provider == nil {
		return errNoPage
	}
	config, err := s.provider.discover(v.ctx)
	if err != nil {
		return err
	}
	a := attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: v.value("next")}
	kept, err := a.encode()
	if err != nil {
		return err
	}
	v.setCookie(oidcCookie, kept, attemptLife)
	http.Redirect(v.w, v.r, config.AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), http.StatusSeeOther)
	return nil
}

func (s *site) finishOIDC(v *visit) error {
	if s.provider == nil {
		return errNoPage
	}
	var a attempt
	if json.Unmarshal([]byte(v.cookie(oidcCookie)), &a) != nil {
		s.Log.Warn("an OIDC callback came without its cookie; the sign-in took too long, or began at an address other than --public-url")
		return errSignInFailed
	}
	if !sameSecret(a.State, v.value("state")) {
		s.Log.Warn("an OIDC callback's state is not that of the browser's latest sign-in")
		return errSignInFailed
	}
	v.dropCookie(oidcCookie)
	if v.value("error") != "" || v.value("code") == "" {
		s.Log.Warn("the OIDC provider refused a sign-in", "error", excerpt(v.value("error")), "description", excerpt(v.value("error_description")))
		return errSignInFailed
	}
	claims, err := s.provider.redeem(v.ctx, v.value("code"), a)
	if err != nil {
		s.Log.Warn("an OIDC sign-in failed", "error", err)
		return errSignInFailed
	}
	person, err := auth.PrincipalOf(claims, s.provider.RoleClaim, s.provider.MIDClaim)
	if err != nil || !person.HasPages() {
		s.Log.Warn("an ID token names no creator, reviewer or admin; see --oidc-role-claim and --oidc-mid-claim", "role", person.Role, "error", err)
		return errNoAccount
	}
	return s.startSession(v, person, a.Next)
}

// excerpt bounds a text that anybody can put in the callback's address. The log's handler escapes it.
func excerpt(text string) string { return fmt.Sprintf("%.300s", text) }

// redeem trades a code for the claims of a verified ID token.
func (p *provider) redeem(ctx context.Context, code string, a attempt) (claims json.RawMessage, err error) {
	config, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	reply, err := config.Exchange(ctx, code, oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return nil, err
	}
	raw, _ := reply.Extra("id_token").(string)
	token, err := p.discovered.Load().Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	if !sameSecret(a.Nonce, token.Nonce) {
		return nil, errors.New("the ID token's nonce is not this browser's")
	}
	err = token.Claims(&claims)
	return claims, err
}

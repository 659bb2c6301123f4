package server

import (
	"cmp"
	"context"
	"net/url"

	"github.com/gaojian/gaojian/web"
)

// WebConfig says how people reach the pages and sign in.
type WebConfig struct {
	PublicURL        string   `name:"public-url" placeholder:"URL" help:"Where browsers reach the server, if not at --listen. With https, cookies are Secure."`
	OIDCIssuer       string   `name:"oidc-issuer" placeholder:"URL" help:"An OpenID Connect provider to sign in with."`
	OIDCClientID     string   `name:"oidc-client-id" placeholder:"ID" help:"This server's client id there."`
	OIDCClientSecret string   `name:"oidc-client-secret" placeholder:"SECRET" help:"Its secret, unless it is a public client."`
	OIDCScopes       []string `name:"oidc-scopes" default:"profile" help:"The scopes to ask for beside openid."`
	OIDCRoleClaim    string   `name:"oidc-role-claim" default:"role" help:"The ID token's claim that holds the role."`
	OIDCMIDClaim     string   `name:"oidc-mid-claim" default:"mid" help:"The ID token's claim that holds a creator's mid."`
}

// Web is the pages.
type Web struct {
	PublicURL *url.URL
}

func (a *Instance) openWeb(context.Context) (err error) {
	c := a.Config.WebConfig
	if a.PublicURL, err = web.ParseRoot(cmp.Or(c.PublicURL, a.Address.URL())); err != nil {
		return err
	}
	pages, err := web.New(web.Config{
		Conn: a.Server.Conn(), Keyring: a.Keyring, Verifier: a.Verifier, Ledger: a.Store.Control(), Log: a.Log, URL: a.PublicURL,
		OIDC: web.OIDC{
			Issuer: c.OIDCIssuer, ClientID: c.OIDCClientID, ClientSecret: c.OIDCClientSecret, Scopes: c.OIDCScopes,
			RoleClaim: c.OIDCRoleClaim, MIDClaim: c.OIDCMIDClaim,
		},
	})
	if err == nil {
		a.Server.Handle("/", pages)
	}
	return err
}

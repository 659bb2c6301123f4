package server

import (
	"context"

	"github.com/gaojian/gaojian/internal/auth"
)

// AuthConfig names an issuer whose tokens count beside the server's own.
type AuthConfig struct {
	JWKSURL      string `name:"jwks-url" placeholder:"URL" help:"Where the issuer publishes its keys."`
	Issuer       string `name:"jwt-issuer" placeholder:"ISS" help:"The iss claim of its tokens."`
	Audience     string `name:"jwt-audience" placeholder:"AUD" help:"The aud claim that they must have."`
	RoleClaim    string `name:"jwt-role-claim" default:"role" help:"The claim that holds the role."`
	MIDClaim     string `name:"jwt-mid-claim" default:"mid" help:"The claim that holds a creator's mid."`
	ChannelClaim string `name:"jwt-channel-claim" default:"channel" help:"The claim that holds the channel."`
	TopicsClaim  string `name:"jwt-topics-claim" default:"topics" help:"The claim that holds a subscriber's topics."`
}

func (a *Instance) openAuth(ctx context.Context) (err error) {
	if a.Keyring, err = auth.OpenKeyring(a.Config.DataDir); err != nil {
		return err
	}
	c := a.Config.AuthConfig
	a.Verifier, err = auth.NewVerifier(context.WithoutCancel(ctx), auth.Config{
		Keyring: a.Keyring, Logger: a.Log, JWKSURL: c.JWKSURL, Issuer: c.Issuer, Audience: c.Audience,
		RoleClaim: c.RoleClaim, MIDClaim: c.MIDClaim, ChannelClaim: c.ChannelClaim, TopicsClaim: c.TopicsClaim,
	})
	if err == nil {
		a.onClose(func() error { a.Verifier.Close(); return nil })
	}
	return err
}

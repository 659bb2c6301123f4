package main

import (
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/web"
)

type WebCommands struct {
	Login loginCmd `cmd:"" help:"Print a link that signs one browser in to the pages."`
}

type loginCmd struct {
	Role      auth.Role     `required:"" enum:"creator,reviewer,admin" help:"One of ${enum}."`
	MID       idgen.MID     `name:"mid" help:"A creator's mid."`
	Subject   string        `placeholder:"NAME" help:"Who signs in, as history will name them."`
	Channel   string        `placeholder:"NAME" help:"The channel of their submits (default: web)."`
	TTL       time.Duration `name:"ttl" default:"10m" help:"How long the link lasts; at most 1h."`
	PublicURL string        `name:"public-url" placeholder:"URL" help:"Where the browser reaches the server. By default, the one running on --data."`
}

func (c *loginCmd) Run(e *env) error {
	if c.PublicURL == "" {
		local, err := server.FindServer(e.dataDir)
		if err != nil {
			return err
		}
		c.PublicURL = local.URL()
	}
	root, err := web.ParseRoot(c.PublicURL)
	if err != nil {
		return err
	}
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return err
	}
	link, err := web.SignInLink(ring, root, auth.Principal{Role: c.Role, MID: c.MID, Subject: c.Subject, Channel: c.Channel}, c.TTL)
	if err == nil {
		e.printf("%s\n", link)
	}
	return err
}

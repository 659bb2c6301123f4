package main

import (
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/web"
)

// ProvideKeyring is called by Kong, for a Run method that takes the data directory's keys.
func (c *cli) ProvideKeyring() (*auth.Keyring, error) { return auth.OpenKeyring(c.Data) }

type tokenCmd struct {
	Role    auth.Role     `required:"" enum:"creator,gateway,reviewer,worker,service,subscriber,player,admin" help:"One of ${enum}."`
	MID     idgen.MID     `name:"mid" help:"A creator's mid."`
	Subject string        `placeholder:"NAME" help:"Who holds the token, as history will name them."`
	Channel string        `placeholder:"NAME" help:"The channel of the holder's submits."`
	Topics  []string      `help:"Restricted topics that a subscriber may read."`
	Shadow  bool          `help:"Send the holder's calls to the shadow store, for load tests."`
	TTL     time.Duration `name:"ttl" default:"24h" help:"How long the token lasts."`
}

func (c *tokenCmd) Run(e *env, ring *auth.Keyring) error {
	token, err := ring.Issue(auth.Principal{Role: c.Role, MID: c.MID, Subject: c.Subject, Channel: c.Channel, Topics: c.Topics, Shadow: c.Shadow}, c.TTL)
	if err == nil {
		e.printf("%s\n", token)
	}
	return err
}

type keysCmd struct {
	List   keysListCmd   `cmd:"" help:"List the keys."`
	Rotate keysRotateCmd `cmd:"" help:"Sign with a new key. Tokens signed by older ones stay good."`
	Retire keysRetireCmd `cmd:"" help:"Destroy a key, and with it every token that it signed."`
}

type keysListCmd struct{ output }

func (c *keysListCmd) Run(e *env, ring *auth.Keyring) error {
	keys, err := ring.Keys()
	if err != nil {
		return err
	}
	return c.report(e, keys, func(p *printer) {
		p.row("KID", "CREATED", "SIGNING")
		for _, key := range keys {
			p.row(key.ID, key.Created.Local().Format(time.DateTime), key.Signing)
		}
	})
}

type keysRotateCmd struct{}

func (keysRotateCmd) Run(e *env, ring *auth.Keyring) error {
	key, err := ring.Rotate()
	if err == nil {
		e.printf("%s\n", key.ID)
	}
	return err
}

type keysRetireCmd struct {
	KID string `arg:"" name:"kid" help:"The key's id."`
}

func (c *keysRetireCmd) Run(ring *auth.Keyring) error { return ring.Retire(c.KID) }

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

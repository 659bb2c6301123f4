package main

import (
	"time"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/auth"
)

type tokenCmd struct {
	Role    auth.Role     `required:"" enum:"creator,gateway,reviewer,worker,service,subscriber,admin" help:"One of ${enum}."`
	MID     idgen.MID     `name:"mid" help:"A creator's mid."`
	Subject string        `placeholder:"NAME" help:"Who holds the token, as history will name them."`
	Channel string        `placeholder:"NAME" help:"The channel of the holder's submits."`
	Topics  []string      `help:"Restricted topics that a subscriber may read."`
	Shadow  bool          `help:"Send the holder's calls to the shadow store, for load tests."`
	TTL     time.Duration `name:"ttl" default:"24h" help:"How long the token lasts."`
}

func (c *tokenCmd) Run(e *env) error {
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return err
	}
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

func (c *keysListCmd) Run(e *env) error {
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return err
	}
	keys, err := ring.Keys()
	if err != nil {
		return err
	}
	if c.JSON {
		return e.printJSON(keys)
	}
	t := e.table("KID", "CREATED", "SIGNING")
	for _, key := range keys {
		t.row(key.ID, key.Created.Local().Format(time.DateTime), key.Signing)
	}
	return t.Flush()
}

type keysRotateCmd struct{}

func (keysRotateCmd) Run(e *env) error {
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return err
	}
	key, err := ring.Rotate()
	if err == nil {
		e.printf("%s\n", key.ID)
	}
	return err
}

type keysRetireCmd struct {
	KID string `arg:"" name:"kid" help:"The key's id."`
}

func (c *keysRetireCmd) Run(e *env) error {
	ring, err := auth.OpenKeyring(e.dataDir)
	if err != nil {
		return err
	}
	return ring.Retire(c.KID)
}

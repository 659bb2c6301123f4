package main

import (
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type switchCmd struct {
	remoteReport
	Name     string `arg:"" optional:"" default:"" enum:",search,counts,purges,read-only" help:"search, counts, purges or read-only. Without it, the switches are shown."`
	Position string `arg:"" optional:"" default:"" enum:",on,off" help:"on or off."`
}

func (c *switchCmd) Run(e *env, conn *grpc.ClientConn) error {
	change := new(apiv1.Switches)
	switch on := c.Position == "on"; {
	case c.Position == "":
	case c.Name == "search":
		change.SearchOff = new(!on)
	case c.Name == "counts":
		change.CountsOff = new(!on)
	case c.Name == "purges":
		change.PurgesOff = new(!on)
	case c.Name == "read-only":
		change.ReadOnly = &on
	}
	return ask(e, c.output, rpc.Retrying(apiv1.NewSwitchServiceClient(conn).SetSwitches), change, func(p *printer, now *apiv1.Switches) {
		p.row("SWITCH", "POSITION")
		p.row("search", either(now.GetSearchOff(), "off", "on"))
		p.row("counts", either(now.GetCountsOff(), "off", "on"))
		p.row("purges", either(now.GetPurgesOff(), "off", "on"))
		p.row("read-only", either(now.GetReadOnly(), "on", "off"))
	})
}

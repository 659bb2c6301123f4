package main

import (
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type switchCmd struct {
	remote
	output
	Name     string `arg:"" optional:"" default:"" enum:",search,counts,purges,read-only" help:"search, counts, purges or read-only. Without it, the switches are shown."`
	Position string `arg:"" optional:"" default:"" enum:",on,off" help:"on or off."`
}

func (c *switchCmd) Run(e *env) error {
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
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		now, err := retrying(e, apiv1.NewSwitchServiceClient(conn).SetSwitches, change)
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(now)
		}
		position := map[bool]string{true: "on", false: "off"}
		t := e.table("SWITCH", "POSITION")
		t.row("search", position[!now.GetSearchOff()])
		t.row("counts", position[!now.GetCountsOff()])
		t.row("purges", position[!now.GetPurgesOff()])
		t.row("read-only", position[now.GetReadOnly()])
		return t.Flush()
	})
}

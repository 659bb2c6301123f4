package main

import (
	"cmp"
	"os"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type flowsCmd struct {
	Show  flowsShowCmd  `cmd:"" default:"withargs" help:"Print the store's flows."`
	Set   flowsSetCmd   `cmd:"" help:"Replace the flows, for every instance."`
	Clear flowsClearCmd `cmd:"" help:"Remove all flows, so that every archive needs one review."`
}

type flowsShowCmd struct{ remoteReport }

func (c *flowsShowCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, rpc.Retrying(apiv1.NewFlowServiceClient(conn).GetFlows), new(apiv1.GetFlowsRequest), func(p *printer, flows *apiv1.Flows) {
		p.verbatim(cmp.Or(flows.GetYaml(), "# The store has no flows, so every archive needs one review.\n"))
	})
}

type flowsSetCmd struct {
	remoteReport
	File string `arg:"" help:"A YAML file of production flows."`
}

func (c *flowsSetCmd) Run(e *env) error {
	text, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	conn, err := c.dial(e, auth.Admin)
	if err != nil {
		return err
	}
	return c.setFlows(e, conn, &apiv1.SetFlowsRequest{Yaml: string(text)})
}

type flowsClearCmd struct{ remoteReport }

func (c *flowsClearCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.setFlows(e, conn, &apiv1.SetFlowsRequest{Clear: true})
}

func (o output) setFlows(e *env, conn *grpc.ClientConn, req *apiv1.SetFlowsRequest) error {
	return ask(e, o, rpc.Retrying(apiv1.NewFlowServiceClient(conn).SetFlows), req, func(p *printer, _ *apiv1.Flows) {
		p.line("Changed the flows. An archive in production keeps the flow that it has.")
	})
}

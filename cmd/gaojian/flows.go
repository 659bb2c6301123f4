package main

import (
	"os"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type flowsCmd struct {
	Show  flowsShowCmd  `cmd:"" default:"withargs" help:"Print the store's flows."`
	Set   flowsSetCmd   `cmd:"" help:"Replace the flows, for every instance."`
	Clear flowsClearCmd `cmd:"" help:"Remove all flows, so that every archive needs one review."`
}

type flowsShowCmd struct {
	remote
	output
}

func (c *flowsShowCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		flows, err := retrying(e, apiv1.NewFlowServiceClient(conn).GetFlows, new(apiv1.GetFlowsRequest))
		switch {
		case err != nil:
			return err
		case c.JSON:
			return e.printJSON(flows)
		case flows.GetYaml() == "":
			e.printf("# The store has no flows, so every archive needs one review.\n")
		default:
			e.printf("%s", flows.GetYaml())
		}
		return nil
	})
}

type flowsSetCmd struct {
	remote
	output
	File string `arg:"" help:"A YAML file of production flows."`
}

func (c *flowsSetCmd) Run(e *env) error {
	text, err := os.ReadFile(c.File)
	if err != nil {
		return err
	}
	return setFlows(e, c.remote, c.output, &apiv1.SetFlowsRequest{Yaml: string(text)})
}

type flowsClearCmd struct {
	remote
	output
}

func (c *flowsClearCmd) Run(e *env) error {
	return setFlows(e, c.remote, c.output, &apiv1.SetFlowsRequest{Clear: true})
}

func setFlows(e *env, server remote, out output, req *apiv1.SetFlowsRequest) error {
	return server.asAdmin(e, func(conn *grpc.ClientConn) error {
		flows, err := retrying(e, apiv1.NewFlowServiceClient(conn).SetFlows, req)
		if err != nil {
			return err
		} else if out.JSON {
			return e.printJSON(flows)
		}
		e.printf("Changed the flows. An archive in production keeps the flow that it has.\n")
		return nil
	})
}

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// ReadModelCommands look after the read models.
type ReadModelCommands struct {
	Status  statusCmd  `cmd:"" help:"Show how far the read models and the topics are behind each shard, and any work that has stopped."`
	Verify  verifyCmd  `cmd:"" help:"Check that logs, snapshots and read models agree."`
	Rebuild rebuildCmd `cmd:"" help:"Rebuild a read model while it serves."`
}

type statusCmd struct {
	remote
	output
}

func (c *statusCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		resp, err := apiv1.NewReadModelServiceClient(conn).GetStatus(e, new(apiv1.GetStatusRequest))
		if err != nil {
			return err
		}
		if c.JSON {
			err = e.printJSON(resp)
		} else {
			err = printLags(e, resp.GetLags())
			for _, shard := range slices.Sorted(maps.Keys(resp.GetEras())) {
				e.printf("Shard %d lost history in a restore or a failover, and is in era %d.\n", shard, resp.GetEras()[shard])
			}
			if held := resp.GetSwitches(); len(held) > 0 {
				e.printf("Switches hold work back: %s. `gaojian switch` changes them.\n", strings.Join(held, ", "))
			}
			for _, stoppage := range resp.GetStoppages() {
				e.printf("Stopped: %s: %s\n", stoppage.GetWhat(), printable(stoppage.GetCause()))
			}
		}
		held := slices.ContainsFunc(resp.GetLags(), func(lag *apiv1.Lag) bool { return lag.GetProblem() != "" })
		if err == nil && (held || len(resp.GetStoppages()) > 0) {
			return errReported
		}
		return err
	})
}

func printLags(e *env, lags []*apiv1.Lag) error {
	t := e.table("FOLLOWER", "SHARD", "BEHIND", "AGE", "PROBLEM")
	for _, lag := range lags {
		behind, age := "?", "?"
		if lag.Entries != nil {
			behind, age = fmt.Sprint(lag.GetEntries()), lag.GetAge().AsDuration().Round(time.Millisecond).String()
		}
		t.row(lag.GetFollower(), lag.GetShard(), behind, age, lag.GetProblem())
	}
	return t.Flush()
}

type rebuildCmd struct {
	remote
	output
	Model  string `arg:"" enum:"list,public" help:"list or public."`
	Rate   int64  `help:"The most archives to copy a second. By default there is no limit."`
	Detach bool   `help:"Start the job and return; 'gaojian jobs' shows it."`
}

func (c *rebuildCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		j, err := apiv1.NewReadModelServiceClient(conn).Rebuild(e, &apiv1.RebuildRequest{Model: c.Model, Rate: c.Rate})
		if err == nil && !c.Detach {
			j, err = watchJob(e, conn, j.GetName(), nil)
		}
		switch {
		case err != nil:
			return err
		case c.JSON:
			return e.printJSON(j)
		case c.Detach:
			return printJobs(e, j)
		}
		e.printf("Rebuilt %s from %d archives.\n", c.Model, j.GetDone())
		return nil
	})
}

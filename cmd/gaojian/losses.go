package main

import (
	"context"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type lossesCmd struct {
	remote
	output
	Era int64 `help:"Only those lost when this era began."`
}

func (c *lossesCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		changes, err := lostChanges(e, lossesFrom(conn), c.Era)
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(&apiv1.ListLostChangesResponse{Changes: changes})
		}
		return printLostChanges(e, changes)
	})
}

// lossPager reads a page of lost changes, from a server or from the control database.
type lossPager func(context.Context, *apiv1.ListLostChangesRequest) (*apiv1.ListLostChangesResponse, error)

func lossesFrom(conn *grpc.ClientConn) lossPager {
	return func(ctx context.Context, req *apiv1.ListLostChangesRequest) (*apiv1.ListLostChangesResponse, error) {
		return apiv1.NewLossServiceClient(conn).ListLostChanges(ctx, req)
	}
}

func lostChanges(ctx context.Context, read lossPager, era int64) (all []*apiv1.LostChange, err error) {
	for req := (&apiv1.ListLostChangesRequest{Era: era}); ; {
		page, err := read(ctx, req)
		if err != nil {
			return all, err
		}
		all = append(all, page.GetChanges()...)
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return all, nil
		}
	}
}

func printLostChanges(e *env, changes []*apiv1.LostChange) error {
	if len(changes) == 0 {
		e.printf("No lost change has been found.\n")
		return nil
	}
	t := e.table("SHARD", "ERA", "AID", "BVID", "SEEN IN", "AS", "REMEDY")
	for _, c := range changes {
		t.row(c.GetShard(), c.GetEra(), c.GetAid(), c.GetBvid(), c.GetWitness(), c.GetSeen(), c.GetRemedy())
	}
	return t.Flush()
}

package main

import (
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type shardFailoverCmd struct {
	remote
	output
	From string `required:"" placeholder:"HOST:PORT" help:"The primary that is gone or read-only, as 'shard list' shows it."`
	To   string `required:"" placeholder:"URL" help:"Its promoted replica, as mysql://user:password@host:3306."`
}

func (c *shardFailoverCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		moves, err := apiv1.NewShardServiceClient(conn).FailOverShards(e, &apiv1.FailOverShardsRequest{From: c.From, To: c.To})
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(moves)
		}
		for _, m := range moves.GetMoves() {
			e.printf("Shard %d is now at %s\n", m.GetShard(), printable(m.GetTo()))
		}
		e.printf("`gaojian status` says whether any of them lost history.\n")
		return nil
	})
}

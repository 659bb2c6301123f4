package main

import (
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type shardSQLCmd struct {
	Query   string        `arg:"" help:"One SELECT, in MySQL's syntax."`
	Shard   []int32       `placeholder:"N" help:"The shards to ask; all by default."`
	Limit   int32         `default:"1000" help:"The most rows, from all shards together."`
	Timeout time.Duration `default:"10s" help:"The most time, for all shards together."`
	remoteReport
}

func (c *shardSQLCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.QueryShardsRequest{Sql: c.Query, Shards: c.Shard, MaxRows: c.Limit, Timeout: durationpb.New(c.Timeout)}
	return ask(e, c.output, apiv1.NewInspectServiceClient(conn).QueryShards, req, func(p *printer, result *apiv1.QueryShardsResponse) {
		headings := []any{"SHARD"}
		for _, column := range result.GetColumns() {
			headings = append(headings, column)
		}
		p.row(headings...)
		for _, row := range result.GetRows() {
			cells := []any{row.GetShard()}
			for _, value := range row.GetValues() {
				_, null := value.GetKind().(*structpb.Value_NullValue)
				cells = append(cells, either(null, "NULL", value.GetStringValue()))
			}
			p.row(cells...)
		}
		if result.GetTruncated() && p.Flush() == nil {
			fmt.Fprintf(e.stderr, "These are only the first %d rows; narrow the query, or raise --limit.\n", len(result.GetRows()))
		}
	})
}

type shardLocateCmd struct {
	ID string `arg:"" help:"An aid or a bvid."`
	remoteReport
}

func (c *shardLocateCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewInspectServiceClient(conn).LocateArchive, &apiv1.LocateArchiveRequest{Id: c.ID}, func(p *printer, at *apiv1.ArchiveLocation) {
		p.row("AID", "BVID", "SHARD", "LAST POSITION", "PLACE")
		p.row(at.GetAid(), at.GetBvid(), at.GetShard(), either(at.GetPosition() == 0, "no such archive", fmt.Sprint(at.GetPosition())), at.GetPlace())
	})
}

type shardLogCmd struct {
	Shard  int32 `arg:"" help:"The shard's number."`
	After  int64 `placeholder:"POSITION" help:"Begin after this position."`
	Limit  uint  `placeholder:"N" help:"The most entries; all by default."`
	remote `embed:""`
}

func (c *shardLogCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ReadShardLogRequest{Shard: c.Shard, After: c.After, PageSize: 1000}
	for printed := uint(0); ; {
		page, err := rpc.Retrying(apiv1.NewInspectServiceClient(conn).ReadShardLog)(e, req)
		if err != nil || len(page.GetEntries()) == 0 {
			return err
		}
		for _, entry := range page.GetEntries() {
			printed, req.After = printed+1, entry.GetPosition()
			if err := e.printJSON(entry); err != nil || printed == c.Limit {
				return err
			}
		}
	}
}

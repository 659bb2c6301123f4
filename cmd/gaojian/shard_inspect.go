package main

import (
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// ShardInspectCommands look into shards, and change nothing.
type ShardInspectCommands struct {
	SQL    shardSQLCmd    `cmd:"" name:"sql" help:"Run a read-only query on some shards or all."`
	Locate shardLocateCmd `cmd:"" help:"Say which shard and database hold an archive."`
	Log    shardLogCmd    `cmd:"" help:"Print a shard's log as JSON, an entry a line."`
}

type shardSQLCmd struct {
	Query   string        `arg:"" help:"One SELECT, in MySQL's syntax."`
	Shard   []int32       `placeholder:"N" help:"The shards to ask; all by default."`
	Limit   int32         `default:"1000" help:"The most rows, from all shards together."`
	Timeout time.Duration `default:"10s" help:"The most time, for all shards together."`
	remote  `embed:""`
	output  `embed:""`
}

func (c *shardSQLCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		result, err := apiv1.NewInspectServiceClient(conn).QueryShards(e,
			&apiv1.QueryShardsRequest{Sql: c.Query, Shards: c.Shard, MaxRows: c.Limit, Timeout: durationpb.New(c.Timeout)})
		if err != nil {
			return err
		}
		if c.JSON {
			return e.printJSON(result)
		}
		headings := []any{"SHARD"}
		for _, column := range result.GetColumns() {
			headings = append(headings, column)
		}
		t := e.table(headings...)
		for _, row := range result.GetRows() {
			cells := []any{row.GetShard()}
			for _, value := range row.GetValues() {
				if _, null := value.GetKind().(*structpb.Value_NullValue); null {
					cells = append(cells, "NULL")
				} else {
					cells = append(cells, value.GetStringValue())
				}
			}
			t.row(cells...)
		}
		err = t.Flush()
		if result.GetTruncated() {
			fmt.Fprintf(e.stderr, "These are only the first %d rows; narrow the query, or raise --limit.\n", len(result.GetRows()))
		}
		return err
	})
}

type shardLocateCmd struct {
	ID     string `arg:"" help:"An aid or a bvid."`
	remote `embed:""`
	output `embed:""`
}

func (c *shardLocateCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		at, err := apiv1.NewInspectServiceClient(conn).LocateArchive(e, &apiv1.LocateArchiveRequest{Id: c.ID})
		if err != nil {
			return err
		}
		if c.JSON {
			return e.printJSON(at)
		}
		position := fmt.Sprint(at.GetPosition())
		if at.GetPosition() == 0 {
			position = "no such archive"
		}
		t := e.table("AID", "BVID", "SHARD", "LAST POSITION", "PLACE")
		t.row(at.GetAid(), at.GetBvid(), at.GetShard(), position, at.GetPlace())
		return t.Flush()
	})
}

type shardLogCmd struct {
	Shard  int32 `arg:"" help:"The shard's number."`
	After  int64 `placeholder:"POSITION" help:"Begin after this position."`
	Limit  uint  `placeholder:"N" help:"The most entries; all by default."`
	remote `embed:""`
}

func (c *shardLogCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		req := &apiv1.ReadShardLogRequest{Shard: c.Shard, After: c.After, PageSize: 1000}
		for printed := uint(0); ; {
			page, err := retrying(e, apiv1.NewInspectServiceClient(conn).ReadShardLog, req)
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
	})
}

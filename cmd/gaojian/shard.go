package main

// ShardCommands are the DBA's commands for shards.
type ShardCommands struct {
	Shard shardCmd `cmd:"" help:"Inspect and move shards."`
}

type shardCmd struct {
	ShardInspectCommands `embed:""`
}

func (shardCmd) Run() error { return nil }

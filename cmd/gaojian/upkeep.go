package main

import "github.com/gaojian/gaojian/migrations/schema"

// UpkeepCommands are the DBA's commands for schemas and backups.
type UpkeepCommands struct {
	Schema schemaCmd `cmd:"" help:"Show and upgrade the schema of every database."`
}

type schemaCmd struct {
	Vschema vschemaCmd `cmd:"" help:"Print the VSchema of a Vitess keyspace that holds the shards."`
}

type vschemaCmd struct{}

func (vschemaCmd) Run(e *env) error {
	_, err := e.stdout.Write(schema.VSchema())
	return err
}

package main

// UpkeepCommands are the DBA's commands for schemas and backups.
type UpkeepCommands struct {
	Schema  schemaCmd  `cmd:"" help:"Show and upgrade the schema of every database."`
	Backup  backupCmd  `cmd:"" help:"Write a backup of the running store to a file."`
	Restore restoreCmd `cmd:"" help:"Fill an empty store, or bring back a lost shard or control database, from backups."`
	Losses  lossesCmd  `cmd:"" help:"List the changes that restores and failovers have lost, and what was kept closed."`
}

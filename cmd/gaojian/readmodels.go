package main

// ReadModelCommands look after the read models.
type ReadModelCommands struct {
	Verify verifyCmd `cmd:"" help:"Check that logs, snapshots and read models agree."`
}

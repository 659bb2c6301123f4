// Gaojian is the system of record for a video platform's archives: its server,
// and the commands that talk to one. This package holds only flags and output.
//
// A command is a struct of flags with a Run method, which Kong calls. If the command embeds remote and its
// Run takes a connection, it gets an admin's. It then prints its answer with ask or output.report.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/gaojian/gaojian/api/rpc"
)

type cli struct {
	Data string `default:"gaojian-data" placeholder:"DIR" help:"The server's data directory (default: ${default})."`

	Serve        serveCmd      `cmd:"" group:"Running" help:"Run the server."`
	Token        tokenCmd      `cmd:"" group:"Running" help:"Print a bearer token."`
	Keys         keysCmd       `cmd:"" group:"Running" help:"Manage the keys that sign tokens."`
	Login        loginCmd      `cmd:"" group:"Running" help:"Print a link that signs one browser in to the pages."`
	Archive      archiveCmd    `cmd:"" group:"Archives" help:"Submit, edit, review and read archives."`
	Import       importCmd     `cmd:"" group:"Archives" help:"Load archives from CSV, TSV, JSON, JSONL or xlsx."`
	Categories   categoriesCmd `cmd:"" group:"Archives" help:"Show and change the list of categories."`
	Bvid         bvidCmd       `cmd:"" group:"Archives" help:"Convert between aids and bvids."`
	BulkCommands `embed:"" group:"Archives"`
	Worker       workerCmd     `cmd:"" group:"Production" help:"Run a program for each task of a step."`
	Production   productionCmd `cmd:"" group:"Production" help:"Watch and steer the way from submit to open."`
	Flows        flowsCmd      `cmd:"" group:"Production" help:"Show and change the production flows."`
	Topics       topicsCmd     `cmd:"" group:"Topics" help:"List the topics, and watch their events."`
	Groups       groupsCmd     `cmd:"" group:"Topics" help:"Show subscribers' lag and parked events; replay and reset."`
	Status       statusCmd     `cmd:"" group:"Operations" help:"Show how far the read models and the topics are behind each shard, and any work that has stopped."`
	Verify       verifyCmd     `cmd:"" group:"Operations" help:"Check that logs, snapshots and read models agree."`
	Rebuild      rebuildCmd    `cmd:"" group:"Operations" help:"Rebuild a read model while it serves."`
	Shard        shardCmd      `cmd:"" group:"Operations" help:"Inspect and move shards."`
	Schema       schemaCmd     `cmd:"" group:"Operations" help:"Show and upgrade the schema of every database."`
	Backup       backupCmd     `cmd:"" group:"Operations" help:"Write a backup of the running store to a file."`
	Restore      restoreCmd    `cmd:"" group:"Operations" help:"Fill an empty store, or bring back a lost shard or control database, from backups."`
	Losses       lossesCmd     `cmd:"" group:"Operations" help:"List the changes that restores and failovers have lost, and what was kept closed."`
	Legacy       legacyCmd     `cmd:"" group:"Operations" help:"Adopt a legacy MySQL database, with no downtime and a way back."`
	Switch       switchCmd     `cmd:"" group:"Operations" help:"Switch search, counts or purges off, or make the store read-only."`
	Load         loadCmd       `cmd:"" group:"Operations" help:"Test a server under load, on its shadow store."`
	Jobs         jobsCmd       `cmd:"" group:"Operations" help:"Show and steer moves, rebuilds and other long tasks."`

	Version    versionCmd    `cmd:"" group:"About" help:"Print the program's version, and those of its storage formats."`
	Completion completionCmd `cmd:"" group:"About" help:"Print the line that makes a shell complete these commands."`
}

// env is what every command runs in.
type env struct {
	context.Context //nolint:containedctx // Kong passes commands one value.
	dataDir         string
	stdout, stderr  io.Writer
	opened          []io.Closer // connections, which are closed when the command ends
}

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("failed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var root cli
	command, err := parse(&root, args, stdout, stderr)
	if err != nil {
		fmt.Fprintln(stderr, "gaojian:", printable(err.Error()))
		return 2
	}
	e := &env{Context: ctx, dataDir: root.Data, stdout: stdout, stderr: stderr}
	err = command.Run(e)
	for _, conn := range e.opened {
		_ = conn.Close() // The command has had its answers.
	}
	switch {
	case err == nil:
		return 0
	case !errors.Is(err, errReported):
		fmt.Fprintln(stderr, "gaojian:", printable(rpc.Explain(err)))
	}
	return 1
}

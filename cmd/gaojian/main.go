// Gaojian is the system of record for a video platform's archives: its server,
// and the commands that talk to one. This package holds only flags and output.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"google.golang.org/grpc/status"
)

type cli struct {
	Data string `default:"gaojian-data" placeholder:"DIR" help:"The server's data directory (default: ${default})."`

	Serve              serveCmd `cmd:"" group:"Running" help:"Run the server."`
	Token              tokenCmd `cmd:"" group:"Running" help:"Print a bearer token."`
	Keys               keysCmd  `cmd:"" group:"Running" help:"Manage the keys that sign tokens."`
	WebCommands        `embed:"" group:"Running"`
	Archive            archiveCmd `cmd:"" group:"Archives" help:"Submit, edit, review and read archives."`
	Import             importCmd  `cmd:"" group:"Archives" help:"Load archives from CSV, TSV, JSON, JSONL or xlsx."`
	Bvid               bvidCmd    `cmd:"" group:"Archives" help:"Convert between aids and bvids."`
	BulkCommands       `embed:"" group:"Archives"`
	ProductionCommands `embed:"" group:"Production"`
	Flows              flowsCmd `cmd:"" group:"Production" help:"Show and change the production flows."`
	TopicCommands      `embed:"" group:"Topics"`
	ReadModelCommands  `embed:"" group:"Operations"`
	ShardCommands      `embed:"" group:"Operations"`
	UpkeepCommands     `embed:"" group:"Operations"`
	LegacyCommands     `embed:"" group:"Operations"`
	Switch             switchCmd `cmd:"" group:"Operations" help:"Switch search, counts or purges off, or make the store read-only."`
	Load               loadCmd   `cmd:"" group:"Operations" help:"Test a server under load, on its shadow store."`
	Jobs               jobsCmd   `cmd:"" group:"Operations" help:"Show and steer moves, rebuilds and other long tasks."`

	Version    versionCmd    `cmd:"" group:"About" help:"Print the program's version, and those of its storage formats."`
	Completion completionCmd `cmd:"" group:"About" help:"Print the line that makes a shell complete these commands."`
}

// env is what every command runs in.
type env struct {
	context.Context //nolint:containedctx // Kong passes commands one value.
	dataDir         string
	stdout, stderr  io.Writer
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
	switch err := command.Run(&env{Context: ctx, dataDir: root.Data, stdout: stdout, stderr: stderr}); {
	case err == nil:
		return 0
	case !errors.Is(err, errReported):
		fmt.Fprintln(stderr, "gaojian:", printable(explain(err)))
	}
	return 1
}

// explain leaves gRPC's framing out of an error's text.
func explain(err error) string {
	text := err.Error()
	if remote, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err); ok {
		text = strings.Replace(text, remote.Error(), remote.GRPCStatus().Message(), 1)
	}
	return text
}

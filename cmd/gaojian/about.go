package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// release is set by the linker in a release build.
var release string

type versionCmd struct{ output }

func (c *versionCmd) Run(e *env) error {
	about := struct {
		Version string `json:"version"`
		Go      string `json:"go"`
		Control int    `json:"control_schema"`
		Shard   int    `json:"shard_schema"`
	}{
		Version: release, Go: runtime.Version(),
		Control: len(ddl.Control.Steps(sqldb.MySQL)), Shard: len(ddl.Shard.Steps(sqldb.MySQL)),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		about.Version = cmp.Or(release, build.Main.Version)
	}
	return c.report(e, about, func(p *printer) {
		p.line("gaojian %s (%s), control schema %d, shard schema %d", about.Version, about.Go, about.Control, about.Shard)
	})
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each has the shell run this program with the line so far in COMP_LINE.
var completionScripts = map[string]string{
	"bash": "complete -o default -C gaojian gaojian",
	"zsh":  "autoload -U +X compinit bashcompinit && compinit && bashcompinit && complete -o default -C gaojian gaojian",
	"fish": "complete -c gaojian -a '(COMP_LINE=(commandline -cp) gaojian)'",
}

func (c *completionCmd) Run(e *env) error {
	_, err := fmt.Fprintln(e.stdout, completionScripts[c.Shell])
	return err
}

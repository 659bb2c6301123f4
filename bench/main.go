// Bench measures Gaojian against conventional designs, side by side in one run.
//
// Each scenario is a file that registers itself. It prepares two sides, and the
// harness measures them in alternating rounds and reports their medians. A run
// counts only if no call failed and verify passes afterwards.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

type options struct {
	Scenarios  []string `arg:"" optional:"" name:"scenario" help:"By default, all: ${scenarios}."`
	Quick      bool     `help:"One short round on little data. It shows that a scenario works, not how fast."`
	Rounds     int      `default:"3" help:"Rounds of a full run; at least 3."`
	Archives   int      `help:"How many archives to load, in place of a scenario's own size; at least 1,000."`
	Seed       uint64   `help:"Fixes the data and the order of calls. By default, a new one."`
	JSON       bool     `xor:"format" help:"Print a line of JSON for each scenario."`
	Markdown   bool     `xor:"format" help:"Print the table of docs/performance.md."`
	CPUProfile string   `name:"cpuprofile" type:"path" placeholder:"DIR" help:"Write each server's CPU and allocation profiles there."`
}

func (o options) Validate() error {
	if o.Rounds < 3 {
		return errors.New("--rounds must be at least 3; --quick runs one")
	}
	if o.Archives != 0 && o.Archives < 1000 {
		return errors.New("--archives must be at least 1000")
	}
	for _, name := range o.Scenarios {
		if _, known := scenarios[name]; !known {
			return fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(scenarioNames(), ", "))
		}
	}
	return nil
}

func scenarioNames() []string { return slices.Sorted(maps.Keys(scenarios)) }

func main() {
	if name := os.Getenv(programVar); name != "" {
		if err := attempt(func() { runProgram(name) }); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
			os.Exit(1)
		}
		return
	}
	debug.SetGCPercent(400) // The callers share the machine with what they measure.
	var o options
	cli := kong.Parse(&o, kong.Name("bench"), kong.Vars{"scenarios": strings.Join(scenarioNames(), ", ")})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.runAll(ctx, os.Stdout)
	stop()
	cli.FatalIfErrorf(err)
}

// runAll carries on past a scenario that fails, so that a long run is not lost to one.
func (o options) runAll(ctx context.Context, out io.Writer) (failures error) {
	if o.Scenarios == nil {
		o.Scenarios = scenarioNames()
	}
	if o.Seed == 0 {
		o.Seed = 1 + rand.Uint64N(1e9)
	}
	if o.Quick {
		o.Rounds = 1
	}
	format := result.text
	if o.JSON {
		format = result.json
	} else if o.Markdown {
		format = result.markdown
		fmt.Fprintln(out, markdownHeader)
	}
	for _, name := range o.Scenarios {
		if found, err := o.runOne(ctx, scenarios[name]); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		} else {
			fmt.Fprintln(out, format(found))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return failures
}

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/server/load"
)

type loadCmd struct {
	remoteReport
	Rate     int           `default:"100" help:"Calls a second."`
	Duration time.Duration `default:"30s" help:"How long to keep it up; 0 with --clear only clears."`
	Creators int           `default:"1000" help:"How many creators share the writes."`
	Clear    bool          `help:"Afterwards, destroy the shadow store with all that any run has made."`
}

func (c *loadCmd) Run(e *env) error {
	conn, err := c.dialAs(e, auth.Principal{Role: auth.Admin, Shadow: true})
	if err != nil {
		return err
	}
	if c.Duration != 0 || !c.Clear {
		report, err := load.Run(e, conn, load.Plan{Rate: c.Rate, Duration: c.Duration, Creators: c.Creators})
		if report != nil {
			err = errors.Join(err, c.report(e, report, func(p *printer) { printLoad(p, report) }))
		}
		if err != nil || !c.Clear {
			return err
		}
	}
	if _, err := rpc.Retrying(apiv1.NewShadowServiceClient(conn).ClearShadow)(e, new(apiv1.ClearShadowRequest)); err != nil {
		return fmt.Errorf("clear the shadow store: %w", err)
	}
	fmt.Fprintln(e.stderr, "The shadow store is cleared.")
	return nil
}

func printLoad(p *printer, report *load.Report) {
	p.row("CALL", "SUCCEEDED", "P50 MS", "P99 MS", "LONGEST MS", "FAILED")
	for _, calls := range report.Calls {
		var failed []string
		for _, reason := range slices.Sorted(maps.Keys(calls.Failed)) {
			failed = append(failed, fmt.Sprint(calls.Failed[reason], " ", reason))
		}
		p.row(calls.Name, calls.Succeeded, calls.P50, calls.P99, calls.Longest, strings.Join(failed, ", "))
	}
	p.row()
	p.row("QUEUE", "PEAK", "AT THE END")
	for _, q := range report.Queues {
		last := fmt.Sprint(q.Last)
		if q.Partial {
			last += " (without some shards)"
		}
		p.row(q.Name, q.Peak, last)
	}
	if report.Unsent > 0 {
		p.row()
		p.row(fmt.Sprint(report.Unsent, " calls were not sent, because too many were unanswered."))
	}
}

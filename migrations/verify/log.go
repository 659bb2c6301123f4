package verify

import (
	"context"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// log checks that the positions after one have no gap.
func (c *check) log(ctx context.Context, after eventlog.Position) (last eventlog.Position, more bool, err error) {
	positions, head, err := c.shard.Positions(ctx, after, logPage)
	if err != nil {
		return 0, false, err
	}
	c.Entries, last, more = int32(len(positions)), after, len(positions) == logPage

	gap := func(until eventlog.Position) {
		if until > last {
			c.logHasGap = true
			c.report(subjectLog, 0, apiv1.Problem_PROBLEM_MISSING, fmt.Sprintf("positions %d to %d", last+1, until))
		}
	}
	for _, position := range positions {
		gap(position - 1)
		last = position
	}
	if !more {
		gap(c.began.Position)
	}
	if last > head.Position {
		c.report(subjectLog, 0, apiv1.Problem_PROBLEM_EXTRA, fmt.Sprintf("position %d is beyond the head at %d", last, head.Position))
	}
	return last, more, nil
}

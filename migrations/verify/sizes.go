package verify

import (
	"context"
	"fmt"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
)

// sizes checks the stored tab sizes of the creators that follow one, and returns the last that it covered, or zero at the end.
func (c *check) sizes(ctx context.Context, models []projections.Model, after idgen.MID) (idgen.MID, error) {
	var lists *list.Embedded
	for _, model := range models {
		if embedded, ok := model.(*list.Embedded); ok {
			lists = embedded
		}
	}
	if lists == nil {
		return 0, nil // A search cluster counts as it answers.
	}
	wrong, last, err := lists.AuditSizes(ctx, after, c.repair)
	for _, mid := range wrong {
		c.report(string(lists.Name()), 0, apiv1.Problem_PROBLEM_DIFFERS, fmt.Sprintf("creator %d", mid), "tab_counts").Repaired = c.repair
	}
	return last, err
}

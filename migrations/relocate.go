package migrations

import (
	"context"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// MoveControl moves the control database of a store whose instances have all
// stopped. No job may be active, since its state can name places relative to the old one.
func MoveControl(ctx context.Context, config control.Config, to sqldb.URL) error {
	return control.Relocate(ctx, config, to, func(ctl *control.Control) error {
		jobs, err := job.NewBoard(ctl, nil, nil).List(ctx)
		for _, j := range jobs {
			if j.Status == job.Active {
				return errBusy(j)
			}
		}
		return err
	})
}

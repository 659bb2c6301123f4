package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/internal/job"
)

func (a *App) openJobs(ctx context.Context) (err error) {
	if a.Jobs, err = job.Open(ctx, a.Store.Control(), a.Leases, a.Log); err != nil {
		return err
	}
	a.addService(api.Jobs(a.Jobs))
	a.addTask("jobs", a.Jobs.Run)
	return nil
}

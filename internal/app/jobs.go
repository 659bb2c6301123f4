package app

import (
	"context"
	"strings"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/internal/job"
)

func (a *App) openJobs(ctx context.Context) (err error) {
	if a.Jobs, err = job.Open(ctx, a.Store.Control(), a.Leases, a.Log); err != nil {
		return err
	}
	a.addService(api.Jobs(a.Jobs))
	directory, err := a.directoryID()
	a.addTask("jobs", func(ctx context.Context) error {
		// Only this instance can rebuild a model in its data directory.
		return a.Jobs.RunOnly(ctx, func(kind job.Kind) bool { return a.has(Scheduler) || strings.HasSuffix(string(kind), directory) })
	})
	return err
}

package app

import (
	"context"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/migrations/legacy"
)

// Adoption is what adopts a legacy database.
type Adoption struct {
	Adopter *legacy.Adopter
}

func (a *App) openAdoption(ctx context.Context) (err error) {
	a.Adopter, err = legacy.Open(ctx, a.Store, a.Commands, a.Jobs, a.Log)
	if err != nil {
		return err
	}
	a.addService(api.Legacy(a.Adopter))
	a.addTask("id plan", func(ctx context.Context) error { return a.Adopter.FollowIDPlan(ctx, a.Metrics) })
	return nil
}

package app

import "context"

type Adoption struct{}

func (a *App) openAdoption(context.Context) error { return nil }

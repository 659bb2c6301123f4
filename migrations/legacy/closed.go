package legacy

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// Closure is how legacy keeps an archive from its viewers.
type Closure struct {
	// Absent means that legacy has no row: it was deleted there, or was purged or hidden here and
	// legacy had no code for that. The state is then deleted, and the visibility is unspecified.
	Absent     bool
	State      apiv1.State // deleted for a soft delete, and locked for a code that the mapping lacks
	Visibility apiv1.Visibility
}

// Closed returns those of up to a few thousand archives that legacy does not show, whoever is
// the master and whether or not the job runs. An archive that legacy never had is not among them.
// It returns none if no adoption is under way, and fails if one is and legacy cannot be read.
func (a *Adopter) Closed(ctx context.Context, aids []idgen.AID) (map[idgen.AID]Closure, error) {
	closed := map[idgen.AID]Closure{}
	_, state, err := a.loadUnlessLost(ctx)
	switch {
	case errors.Is(err, ErrNoAdoption), state.Phase.ended():
		return closed, nil
	case err != nil:
		return nil, err
	}
	src, err := a.openSource(ctx, state, mapping.BindAccess)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	pairs, err := sides{store: a.store, source: src}.among(ctx, aids)
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		closure := Closure{Absent: true, State: apiv1.State_STATE_DELETED}
		if p.Row != nil {
			closure.Absent = false
			closure.State, closure.Visibility = p.Row.Access()
		}
		if closure.State != apiv1.State_STATE_OPEN || closure.Visibility != apiv1.Visibility_VISIBILITY_PUBLIC {
			closed[p.AID] = closure
		}
	}
	return closed, nil
}

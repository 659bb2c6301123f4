package legacy

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
	"github.com/gaojian/gaojian/migrations/salvage"
)

// WitnessName is what the salvage calls the legacy tables.
const WitnessName dbproxy.Witness = "legacy"

// Witness makes the legacy tables a witness of what a shard has lost, for as long as an adoption is under way.
func (a *Adopter) Witness() salvage.Witness {
	return salvage.Witness{Name: WitnessName, Lasting: true, Predates: a.sharesShard, Sightings: a.sightings}
}

// sharesShard reports whether legacy shares the shard's archives. If so, it fails unless legacy can be read.
func (a *Adopter) sharesShard(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era) (bool, error) {
	admission, err := shard.Admission(ctx)
	if err != nil || admission.Mode == command.Unshared {
		return false, err
	}
	_, err = a.closedAmong(ctx, []idgen.AID{1}, era) // Any aid tests the connection.
	return err == nil, err
}

// sightings finds the archives that viewers would get here, and do not get in legacy.
func (a *Adopter) sightings(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, take func([]salvage.Sighting) error) error {
	for after := idgen.AID(0); after < idgen.MaxAID; {
		page, err := command.Archives(shard).PageAfter(ctx, after, chunkSize)
		if err != nil {
			return err
		}
		var shown []idgen.AID
		for _, record := range page.Records {
			if state, damage := archive.DecodeState(record.State); damage == nil && state.Shared() && state.Shown() != 0 {
				shown = append(shown, record.ID)
			}
		}
		closed, err := a.closedAmong(ctx, shown, era)
		if err != nil {
			return err
		}
		if err := take(closed); err != nil {
			return err
		}
		after = page.Through
	}
	return nil
}

// closedAmong returns those of the archives that legacy does not show, whoever is the master
// and whether or not the job runs. It returns none unless an adoption is under way.
func (a *Adopter) closedAmong(ctx context.Context, aids []idgen.AID, era eventlog.Era) (closed []salvage.Sighting, err error) {
	if len(aids) == 0 {
		return nil, nil
	}
	_, adoption, err := a.loadUnlessLost(ctx)
	switch {
	case errors.Is(err, ErrNoAdoption), adoption.Phase.ended():
		return nil, nil
	case err != nil:
		return nil, err
	}
	src, err := a.openSource(ctx, adoption, mapping.BindAccess)
	if err != nil {
		return nil, err
	}
	defer src.Close()

	pairs, err := sides{store: a.store, source: src}.among(ctx, aids)
	for _, p := range pairs {
		state, visibility := p.Row.Access()
		if state == apiv1.State_STATE_OPEN && visibility == apiv1.Visibility_VISIBILITY_PUBLIC {
			continue
		}
		// Legacy's rows have no versions. They count as of the era's start, so that whatever has been decided since stands.
		s := salvage.Sighting{AID: p.AID, Time: eventlog.TimeOf(idgen.Tick(era).Time())}
		s.SetState(state, "")
		s.Private = visibility == apiv1.Visibility_VISIBILITY_PRIVATE
		s.Unapproved = state != apiv1.State_STATE_OPEN && state != apiv1.State_STATE_LOCKED && state != apiv1.State_STATE_DELETED
		closed = append(closed, s)
	}
	return closed, err
}

package legacy

import (
	"context"
	"iter"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/migrations/salvage"
)

// Witness returns the witness that the legacy tables are, for as long as an adoption is under way.
func (a *Adopter) Witness() salvage.Witness {
	return salvage.Witness{Name: dbproxy.LegacyWitness, Lasting: true, Predates: a.sharesShard, Sightings: a.sightings}
}

// sharesShard fails if legacy shares the shard's archives and cannot be read.
func (a *Adopter) sharesShard(ctx context.Context, shard *dbproxy.Shard, _ eventlog.Era) (bool, error) {
	mastery, err := shard.Admission(ctx)
	if err != nil || mastery.Mode == command.Unshared {
		return false, err
	}
	_, err = a.Closed(ctx, []idgen.AID{1})
	return err == nil, err
}

func (a *Adopter) sightings(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era) iter.Seq2[[]salvage.Sighting, error] {
	return func(yield func([]salvage.Sighting, error) bool) {
		for after := idgen.AID(0); after < idgen.MaxAID; {
			page, err := command.Archives(shard).PageAfter(ctx, after, batchSize)
			var sightings []salvage.Sighting
			if err == nil {
				sightings, err = a.closedAmong(ctx, page.Records, era)
			}
			if !yield(sightings, err) || err != nil {
				return
			}
			after = page.Through
		}
	}
}

// closedAmong returns the archives that viewers would get here, and do not get in legacy.
func (a *Adopter) closedAmong(ctx context.Context, records []dbproxy.Record[idgen.AID], era eventlog.Era) (sightings []salvage.Sighting, err error) {
	var shown []idgen.AID
	for _, record := range records {
		if state, damage := archive.DecodeState(record.State); damage == nil && state.Shared && state.Shown() != 0 {
			shown = append(shown, record.ID)
		}
	}
	if len(shown) == 0 {
		return nil, nil
	}
	closed, err := a.Closed(ctx, shown)
	for aid, closure := range closed {
		// Legacy's rows have no versions. They count as of the era's start, so that whatever has been decided since stands.
		s := salvage.Sighting{AID: aid, Time: eventlog.TimeOf(idgen.Tick(era).Time())}
		s.SetState(closure.State, "")
		s.Private = closure.Visibility == apiv1.Visibility_VISIBILITY_PRIVATE
		s.Unapproved = closure.State != apiv1.State_STATE_OPEN && closure.State != apiv1.State_STATE_LOCKED && closure.State != apiv1.State_STATE_DELETED
		sightings = append(sightings, s)
	}
	return sightings, err
}

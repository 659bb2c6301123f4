package command

import (
	"context"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// claimUploads claims, for the order's archive, each upload that the order names.
//
// A claim that fails does not fail the order here. The order may be a retry that its receipt answers, and the
// archive may have the file already. So the failure goes to the decider, which refuses if it needs the claim.
func (s *Service) claimUploads(ctx context.Context, shard *dbproxy.Shard, o *Order) (archive.Claims, error) {
	ids := archive.UploadsWanted(o.Command)
	if len(ids) == 0 || o.Origin == eventlog.OriginLegacy {
		return nil, nil
	}
	creator := o.creator()
	if creator == 0 { // Staff and workers act for the archive's creator.
		records, err := Archives(shard).Snapshots(ctx, []idgen.AID{o.AID})
		if err != nil || len(records) == 0 {
			return nil, err
		}
		state, err := archive.DecodeState(records[0].State)
		if err != nil {
			return nil, err
		}
		creator = state.MID()
	}

	orders := make([]UploadOrder, len(ids))
	for i, id := range ids {
		orders[i] = UploadOrder{id, upload.Claim{MID: creator, AID: o.AID}}
	}
	claims := make(archive.Claims, len(ids))
	call := Call{Actor: o.Actor, Origin: o.Origin, Trace: o.Trace, DryRun: o.DryRun}
	for i, outcome := range ExecuteOnUploads(ctx, s.store, call, 0, orders...) {
		claim := archive.Claimed{Err: outcome.Err}
		if outcome.Err == nil {
			claim.File, claim.Until = outcome.State.File(), outcome.State.ClaimedUntil(o.AID)
		}
		claims[ids[i]] = claim
	}
	return claims, nil
}

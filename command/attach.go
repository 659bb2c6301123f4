package command

import (
	"context"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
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

// dropUnusedClaims lets go at once of what a submit claimed for an aid that it did not use, as when a receipt
// answered it. No other write has that aid. Whatever else is claimed and not used, the sweeper finds minutes later.
func (s *Service) dropUnusedClaims(ctx context.Context, o Order, result Result) {
	refused := result.Err != nil && fault.From(result.Err).Code == fault.Invalid
	if len(o.claims) == 0 || !o.submits() || !refused && (result.Err != nil || result.AID == o.AID) {
		return
	}
	var orders []UploadOrder
	for id := range o.claims {
		orders = append(orders, UploadOrder{id, upload.Release{AID: o.AID, NeverMade: true}})
	}
	ExecuteOnUploads(ctx, s.store, Call{Actor: o.Actor, Origin: o.Origin}, 0, orders...)
}

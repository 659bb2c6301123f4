package command

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
)

// An archive has one aid and often several cids.
const cidGenerators = 2

// NarrowIDs returns the service's view of who gets narrow ids. A change of
// master refreshes it; whoever runs the service refreshes it for a rollout.
func (s *Service) NarrowIDs() *control.NarrowIDs { return s.narrow }

// takeIDs gives an order the cids that deciding it may need, and a submit an aid that hashes to the shard.
func (s *Service) takeIDs(ctx context.Context, shard idgen.Shard, o *Order) error {
	for {
		if err := s.takeIDsUnder(ctx, s.narrow.Issue(), shard, o); !s.idsOutdated(ctx, o.idTerm, err) {
			return err
		}
	}
}

// takeIDsUnder takes the usual ids, unless an adoption's id plan gives the order's creator narrow ones.
func (s *Service) takeIDsUnder(ctx context.Context, issue *control.Issue, shard idgen.Shard, o *Order) (err error) {
	aids, cids := s.aids, idgen.Source(s.cids[int(shard)%len(s.cids)])
	if issue.Narrow(control.AIDs, o.creator()) {
		aids = issue.AIDs
	}
	if issue.Narrow(control.CIDs, o.creator()) {
		cids = issue.CIDs
	}
	o.idTerm = issue.Term
	if o.submits() {
		if o.AID, err = aids.Take(ctx, shard, len(s.store.Shards())); err != nil {
			return err
		}
	}
	o.cids = make([]idgen.CID, archive.CIDsWanted(o.Command))
	for i := range o.cids {
		id, err := cids.Next(ctx)
		if err != nil {
			return err
		}
		o.cids[i] = idgen.CID(id)
	}
	return nil
}

// idsOutdated reports whether err refuses ids for the term in which they were taken, and there is a newer term to try.
func (s *Service) idsOutdated(ctx context.Context, taken idgen.Term, err error) bool {
	return errors.Is(err, control.ErrPlanChanged) && s.narrow.Refresh(ctx) == nil && s.narrow.Issue().Term != taken
}

// creator returns whose archive the order is for, or zero if it does not say.
func (o *Order) creator() idgen.MID {
	switch c := o.Command.(type) {
	case archive.Submit:
		return c.MID
	case archive.Import:
		return c.MID
	default:
		return o.Owner
	}
}

package command

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// The modes of a shard's admission say who may change the archives that are shared with a legacy database. Their numbers are stored.
const (
	Unshared     dbproxy.AdmissionMode = 0 // no adoption is under way
	LegacyMaster dbproxy.AdmissionMode = 1
	WeAreMaster  dbproxy.AdmissionMode = 2 // and changes are written back
)

// ErrLegacyMaster refuses a change that only the legacy application may make.
var ErrLegacyMaster = fault.New(fault.Precondition, "LEGACY_IS_MASTER",
	"the legacy database is the master until the cut-over; make this change through the legacy application")

// NarrowIDs returns the service's view of who gets narrow ids. A change of
// master refreshes it; whoever runs the service refreshes it for a rollout.
func (s *Service) NarrowIDs() *control.NarrowIDs { return s.narrow }

// admit is all that the write loop knows of a legacy database. It decides, under the head's lock, whether the present master allows the work.
func (w *work) admit(m dbproxy.Admission, before *archive.Archive) error {
	switch {
	case w.Origin == eventlog.OriginRecovery: // It only hides, which is safe under either master.
	case w.Origin == eventlog.OriginLegacy:
		if m != (dbproxy.Admission{Term: w.Term, Mode: LegacyMaster}) {
			return dbproxy.ErrTermOver
		}
	case m.Mode == LegacyMaster:
		if before.Shared() || w.submits() || w.imports() && !before.Exists() {
			return ErrLegacyMaster
		}
	case m.Mode == Unshared && w.issue.Term == 0: // as in a store restored after its adoption
	case (w.submits() || len(w.cids) > 0) && w.issue.Term != m.Term:
		return control.ErrPlanChanged
	}
	return nil
}

// replan reports whether err calls for another try under a plan newer than stale.
func (s *Service) replan(ctx context.Context, stale *control.Issue, err error) bool {
	return errors.Is(err, control.ErrPlanChanged) && s.narrow.Refresh(ctx) == nil && s.narrow.Issue().Term != stale.Term
}

func (s *Service) takeAID(ctx context.Context, issue *control.Issue, mid idgen.MID, shard idgen.Shard) (idgen.AID, error) {
	if issue.Narrow(control.AIDs, mid) {
		return issue.AIDs.Take(ctx, shard, len(s.store.Shards()))
	}
	return s.aids.Take(ctx, shard, len(s.store.Shards()))
}

func (s *Service) cidsFor(w *work, shard idgen.Shard) idgen.Source {
	mid := w.Owner
	switch c := w.Command.(type) {
	case archive.Submit:
		mid = c.MID
	case archive.Import:
		mid = c.MID
	}
	if w.issue.Narrow(control.CIDs, mid) {
		return w.issue.CIDs
	}
	return s.cids[int(shard)%len(s.cids)]
}

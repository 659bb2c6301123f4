package command

import (
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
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

// admit is all that the write loop knows of a legacy database. It decides, under the head's lock, whether the present master allows the order.
func (o *Order) admit(m dbproxy.Admission, before *archive.Archive) error {
	_, submitsDraft := o.Command.(archive.SubmitDraft)
	switch {
	case o.Origin == eventlog.OriginRecovery: // It only hides, which is safe under either master.
	case o.Origin == eventlog.OriginLegacy:
		if m != (dbproxy.Admission{Term: o.Term, Mode: LegacyMaster}) {
			return dbproxy.ErrTermOver
		}
	case m.Mode == LegacyMaster:
		if before.Shared() || o.submits() || submitsDraft || o.imports() && !before.Exists() {
			return ErrLegacyMaster
		}
	case m.Mode == Unshared && o.idTerm == 0: // as in a store restored after its adoption
	case (o.submits() || len(o.cids) > 0) && o.idTerm != m.Term:
		return control.ErrPlanChanged
	}
	return nil
}

package public

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

// maxDamaged is how many damaged rows are remembered. A repair finds any others too.
const maxDamaged = 10

// ErrDamaged is the fault for an archive whose row cannot be decoded.
var ErrDamaged = fault.New(fault.Internal, "PUBLIC_ROW_DAMAGED", "the public copy of an archive is damaged")

// DamagedAIDs is the cause of a read's ErrDamaged: those of its archives whose rows cannot be decoded.
type DamagedAIDs []idgen.AID

func (d DamagedAIDs) Error() string {
	return fmt.Sprint("viewers cannot read the aids ", []idgen.AID(d))
}

// damagedRows are the archives whose rows a cache could not decode.
type damagedRows struct {
	mu   sync.Mutex
	aids []idgen.AID
}

func (d *damagedRows) add(aid idgen.AID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.aids) < maxDamaged && !slices.Contains(d.aids, aid) {
		d.aids = append(d.aids, aid)
	}
}

func (d *damagedRows) list() []idgen.AID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(slices.Values(d.aids))
}

func (d *damagedRows) remove(mended func(idgen.AID) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.aids = slices.DeleteFunc(d.aids, mended)
}

// Damage fails with ErrDamaged while a row that a viewer of this instance found damaged still is.
func (m *Model) Damage(ctx context.Context) error {
	suspects := m.damaged.list()
	if len(suspects) == 0 {
		return nil
	}
	var damaged DamagedAIDs
	err := m.ReadServed(ctx, func(build projections.Build) []sqldb.Query {
		damaged = nil
		return []sqldb.Query{selectOpen(func(r row) error {
			if _, err := r.view(); err != nil {
				damaged = append(damaged, r.aid)
			}
			return nil
		}, "PRIMARY", "build = ? AND aid IN ?", build, sqldb.List(suspects))}
	})
	if err != nil {
		return err
	}
	m.damaged.remove(func(aid idgen.AID) bool { return slices.Contains(suspects, aid) && !slices.Contains(damaged, aid) })
	if len(damaged) == 0 {
		return nil
	}
	return ErrDamaged.Because(fmt.Errorf("%w; at home, run `gaojian verify --repair`", damaged))
}

package legacy

import (
	"context"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/migrations/legacy/mapping"
)

// causes says why archives could not be carried.
type causes map[idgen.AID]string

// carry makes the other side agree with the master on some archives.
func (r *run) carry(ctx context.Context, aids []idgen.AID) error {
	for chunk := range slices.Chunk(aids, chunkSize) {
		pairs, err := r.among(ctx, chunk)
		if err != nil {
			return err
		}
		if err := r.carryPairs(ctx, pairs, scope{aids: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// carryPairs also brings the list of problems up to date, within the scope that the pairs were read from.
func (r *run) carryPairs(ctx context.Context, pairs []mapping.Pair, within scope) error {
	listed, err := r.adopter.problemsIn(ctx, within)
	if err != nil {
		return err
	}
	found := causes{}
	switch {
	case r.State.HeldUp != "":
		// Only archives that viewers see already are carried, since no change can make those more public. The others wait for a sweep.
		pairs = slices.DeleteFunc(pairs, func(p mapping.Pair) bool { return p.Ours.Shown() == 0 })
		return r.adopt(ctx, pairs, found)
	case r.State.Phase.inward():
		err = r.adopt(ctx, pairs, found)
	default:
		// A waived row stays as legacy has it until the archive changes here.
		pairs = slices.DeleteFunc(pairs, func(p mapping.Pair) bool {
			if problem := listed[p.AID]; problem.Waived && within.aids == nil {
				found[p.AID] = problem.Cause
			}
			return found[p.AID] != ""
		})
		err = r.writeBack(ctx, pairs, found)
	}
	if err != nil {
		return err
	}
	return r.adopter.updateProblems(ctx, listed, found)
}

// adopt makes our archives agree with legacy's rows. One whose row cannot be mapped is noted in found, and locked.
func (r *run) adopt(ctx context.Context, pairs []mapping.Pair, found causes) error {
	var orders []command.Order
	for _, p := range pairs {
		differences := r.differences(p)
		if len(differences) == 0 {
			continue
		}
		if r.source.StaysPrivate(p, differences) {
			found[p.AID] = "the archive is private here and stays so, but legacy has no code for that and does not keep it locked"
		}
		adoption, err := r.orders(p, differences)
		if err != nil {
			found[p.AID] = fault.From(err).Message
			if !p.Ours.Shared() || p.Ours.Locked() || p.Ours.Trashed() {
				continue
			}
			p.Row.Faults = []string{found[p.AID]}
			if adoption, err = r.importOf(p, nil); err != nil {
				return err
			}
		}
		orders = append(orders, adoption...)
	}
	for _, result := range r.adopter.commands.ExecuteAll(ctx, orders) {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

// orders returns the commands that adopt a row, or a fault that says why it cannot be mapped.
func (r *run) orders(p mapping.Pair, differences []mapping.Field) ([]command.Order, error) {
	var cause string
	switch {
	case p.Row == nil:
	case len(p.Row.Faults) > 0:
		cause = strings.Join(p.Row.Faults, "; ")
	case p.Ours.Purged():
		cause = "the archive has been purged here, and its aid cannot be used again"
	case p.Ours.Exists() && int64(p.Ours.MID()) != p.Row.GetMid():
		cause = "the archive belongs to another creator here, and cannot change hands"
	case p.Ours.Exists() && !p.Ours.Shared() && !p.Ours.Pristine():
		cause = "the aid belongs to an archive that was made or changed here"
	case r.source.OpensUnasked(p):
		cause = "the archive is hidden here and stays so, because the mapping has no state that could open it"
	}
	if cause != "" {
		return nil, refusal("UNMAPPABLE", "%s", cause)
	}
	return r.importOf(p, differences)
}

func (r *run) importOf(p mapping.Pair, differences []mapping.Field) ([]command.Order, error) {
	adopted := r.source.Adopt(p, differences)
	call := command.Call{Actor: JobName, Origin: eventlog.OriginLegacy, Term: r.State.Term}
	order, err := ingest.Order(call, adopted.Row)
	if err != nil {
		return nil, err
	}
	cmd := order.Command.(archive.Import)
	cmd.Master, cmd.KeepRevisions = true, adopted.KeepRevisions
	order.Command, order.Counters = cmd, adopted.Counters
	if edit := adopted.Unreviewed; edit != nil && edit.ValidateSubmitted() == nil {
		edit.BringsBack = p.Ours.Content
		return []command.Order{order, {Call: call, AID: p.AID, Command: *edit}}, nil
	}
	return []command.Order{order}, nil
}

// writeBackSize bounds how long one transaction holds legacy's rows.
const writeBackSize = 200

// writeBack makes legacy's rows agree with our archives. One that legacy refuses is noted in found, and hidden there if it is hidden here.
func (r *run) writeBack(ctx context.Context, pairs []mapping.Pair, found causes) error {
	if err := r.checkEras(); err != nil { // A shard may have been restored just before the pairs were read.
		return err
	}
	pairs = slices.DeleteFunc(pairs, func(p mapping.Pair) bool {
		if !p.Ours.Shared() {
			found[p.AID] = "legacy has a row that was never adopted"
		}
		return !p.Ours.Shared() || len(r.differences(p)) == 0
	})
	for chunk := range slices.Chunk(pairs, writeBackSize) {
		err := r.source.pastGuard(ctx, r.State.Term, func(tx mapping.Session) error {
			for _, p := range chunk {
				refused, err := attempt(ctx, tx, func() error { return r.source.Write(ctx, tx, p, r.differences(p)) })
				if refused != "" && err == nil {
					found[p.AID] = "legacy refuses it: " + refused
					_, err = attempt(ctx, tx, func() error { return r.source.Hide(ctx, tx, p) })
				}
				if err != nil {
					return err
				}
			}
			return r.readBack(ctx, tx, chunk, found)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// attempt runs a write in a savepoint. If legacy refuses its values, it undoes the write and returns what legacy said.
func attempt(ctx context.Context, tx mapping.Session, write func() error) (refused string, err error) {
	if err := mapping.Exec(ctx, tx, "SAVEPOINT gaojian"); err != nil {
		return "", err
	}
	if err = write(); !refusesValues(err) {
		return "", err
	}
	return strings.ReplaceAll(err.Error(), "\n", ": "), mapping.Exec(ctx, tx, "ROLLBACK TO gaojian")
}

// readBack finds the values that legacy has taken and altered.
func (r *run) readBack(ctx context.Context, tx mapping.Session, written []mapping.Pair, found causes) error {
	rows, err := r.source.Among(ctx, tx, aidsOf(written))
	if err != nil {
		return err
	}
	for _, p := range written {
		p.Row = nil
		if len(rows) > 0 && rows[0].AID == p.AID {
			p.Row, rows = rows[0], rows[1:]
		}
		if differences := r.differences(p); len(differences) > 0 && found[p.AID] == "" {
			found[p.AID] = "legacy does not hold what was written to it: " + join(differences)
		}
	}
	return nil
}

func aidsOf(pairs []mapping.Pair) []idgen.AID {
	aids := make([]idgen.AID, len(pairs))
	for i, p := range pairs {
		aids[i] = p.AID
	}
	return aids
}

func join(fields []mapping.Field) string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = string(field)
	}
	return strings.Join(names, ", ")
}

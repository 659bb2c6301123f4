// Package salvage keeps closed what was closed before a shard lost history, in a restore or a failover.
//
// The lost changes may live on in witnesses: the creators' list, the C side, the broker and a legacy database.
// When a shard begins an era, each witness is compared with the shard's log. The archives that differ are recorded,
// and a lost lock, deletion, purge or change to private is made again. A salvage only ever hides, and is safe to repeat.
//
// Nothing is published from the new era until the witnesses that answer have been heard, and no witness
// is overwritten until it has been heard itself: see dbproxy.Shard.AwaitSalvage.
package salvage

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Witness is something outside a shard that remembers how its archives stood.
type Witness struct {
	Name dbproxy.Witness
	// Predates reports whether the witness holds anything of the shard from before an era. It is quick.
	Predates func(context.Context, *dbproxy.Shard, eventlog.Era) (bool, error)
	// Sightings yields, a page at a time, those that may differ from the shard. An error is the last.
	Sightings func(context.Context, *dbproxy.Shard, eventlog.Era) iter.Seq2[[]Sighting, error]
	// Reached, if not nil, returns how far the witness has followed this store's log of the shard.
	Reached func(context.Context, *dbproxy.Shard) (eventlog.Mark, error)
	// Inherited, if not nil, reports whether another store filled the witness. Its follower then drops every shard's part at once.
	Inherited func(context.Context, *dbproxy.Shard) (bool, error)
	// Explains marks one that knows each archive's state, and not only whether viewers got it.
	Explains bool
	// Lasting marks one that no follower overwrites, so the control database records that it has been heard.
	Lasting bool
}

// hearing takes the witnesses' accounts of what one shard lost before an era.
type hearing struct {
	control *control.Control
	shard   *dbproxy.Shard
	era     eventlog.Era
	// commands is nil if the lost changes are only to be recorded.
	commands *command.Service
	// explained means that a witness which Explains has been heard, so that nothing need be guessed.
	explained bool
}

// Survey records what the witnesses know of a shard's lost changes, and changes no archive.
// It goes on past a witness that fails. A server that starts on the store then closes those archives.
func Survey(ctx context.Context, store *dbproxy.Store, shard *dbproxy.Shard, era eventlog.Era, witnesses ...Witness) (err error) {
	h := &hearing{control: store.Control(), shard: shard, era: era}
	for _, witness := range witnesses {
		if failure := h.hear(ctx, witness); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", witness.Name, failure))
		}
	}
	return err
}

// errSilent marks a witness that did not say whether it knows anything.
var errSilent = errors.New("no answer")

func (h *hearing) hear(ctx context.Context, w Witness) error {
	if due, err := h.due(ctx, w); err != nil {
		return fmt.Errorf("%w: %w", errSilent, err)
	} else if !due {
		return nil
	}
	for sightings, err := range w.Sightings(ctx, h.shard, h.era) {
		if err != nil {
			return err
		}
		if err := h.take(ctx, w.Name, sightings); err != nil {
			return err
		}
	}
	h.explained = h.explained || w.Explains
	return h.noteHeard(ctx, w)
}

func (h *hearing) noteHeard(ctx context.Context, w Witness) error {
	if !w.Lasting || h.commands == nil {
		return nil
	}
	return h.control.NoteHeard(ctx, w.Name, h.shard.Number(), h.era)
}

// due reports whether the witness has anything to tell. It gives up soon, since every follower of the shard is waiting.
func (h *hearing) due(ctx context.Context, w Witness) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if w.Lasting {
		if heard, err := h.control.Heard(ctx, w.Name, h.shard.Number()); err != nil || heard >= h.era {
			return false, err
		}
	}
	predates, err := w.Predates(ctx, h.shard, h.era)
	if err == nil && !predates {
		err = h.noteHeard(ctx, w) // What it learns from now on is no evidence of this loss.
	}
	return predates, err
}

// maxTries bounds how often a remedy is chosen for an archive whose version moves meanwhile.
const maxTries = 10

// take records the sightings that show a lost change, and closes their archives again.
func (h *hearing) take(ctx context.Context, witness dbproxy.Witness, sightings []Sighting) error {
	for try := 0; len(sightings) > 0; try++ {
		if try == maxTries {
			return fmt.Errorf("archive %d keeps changing, or its snapshot needs `gaojian verify --repair`", sightings[0].AID)
		}
		var (
			lost   []control.LostChange
			orders []command.Order
			acted  []Sighting // for each order
		)
		for _, s := range sightings {
			entries, err := command.Archives(h.shard).History(ctx, s.AID)
			if err != nil {
				return err
			}
			known, err := historyOf(entries)
			if err != nil {
				return err
			}
			if !known.lacks(s) && (h.explained || !known.overdue(s)) {
				continue
			}
			change := control.LostChange{Shard: h.shard.Number(), Era: h.era, AID: s.AID, Witness: witness, Seen: s.describe()}
			if remedy := known.remedy(s); remedy != (archive.Reclose{}) && h.commands != nil {
				call := command.Call{Actor: "recovery", Origin: eventlog.OriginRecovery}
				change.Remedy = describeRemedy(remedy)
				orders, acted = append(orders, command.Order{Call: call, AID: s.AID, Command: remedy}), append(acted, s)
			}
			lost = append(lost, change)
		}
		// The record comes first, since a second hearing would not find a purged archive lacking.
		if err := h.control.NoteLostChanges(ctx, lost); err != nil || len(orders) == 0 {
			return err
		}
		sightings = nil
		for i, result := range h.commands.ExecuteAll(ctx, orders) {
			if errors.Is(result.Err, archive.ErrVersionMoved) {
				sightings = append(sightings, acted[i])
			} else if result.Err != nil && !errors.Is(result.Err, archive.ErrNotFound) { // It may have been purged meanwhile.
				return result.Err
			}
		}
	}
	return nil
}

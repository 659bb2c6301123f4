// Package salvage keeps closed what was closed before a shard lost history, in a restore or a failover.
//
// The lost changes may live on outside the shard: in the creators' list, the C side, the broker and a legacy
// database. Each of those is a Witness. When a shard begins an era, each witness is consulted, which means that
// it is compared with the shard's log. The archives that differ are recorded, and a lost lock, deletion, purge or
// change to private is made again. A salvage only ever hides, and is safe to repeat.
//
// Nothing is published from the new era until every witness that answers has been consulted, and no witness
// is overwritten until it has been consulted itself: see dbproxy.Shard.AwaitSalvage.
package salvage

import (
	"context"
	"errors"
	"fmt"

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
	// Sightings gives take, a page at a time, the archives that may differ from the shard's.
	Sightings func(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, take func([]Sighting) error) error
	// Reached, if not nil, returns how far the witness has followed this store's log of the shard.
	Reached func(context.Context, *dbproxy.Shard) (eventlog.Mark, error)
	// Inherited, if not nil, reports whether another store filled the witness. Its follower then drops every shard's part at once.
	Inherited func(context.Context, *dbproxy.Shard) (bool, error)
	// Explains marks a witness that knows each archive's state, and not only whether viewers got it.
	Explains bool
	// Lasting marks a witness that no follower overwrites. It would predate the era for ever,
	// so the control database records that it has been consulted.
	Lasting bool
}

// shardSalvage consults witnesses about what one shard lost before an era.
type shardSalvage struct {
	control *control.Control
	shard   *dbproxy.Shard
	era     eventlog.Era
	// commands is nil if the lost changes are only to be recorded.
	commands *command.Service
	// explained means that a witness which Explains has been consulted. Until then,
	// a scheduled archive that viewers did not get on time is taken to have been hidden.
	explained bool
}

// Survey records what the witnesses know of a shard's lost changes, and changes no archive.
// It goes on past a witness that fails. A server that starts on the store then closes those archives.
func Survey(ctx context.Context, store *dbproxy.Store, shard *dbproxy.Shard, era eventlog.Era, witnesses ...Witness) (err error) {
	s := &shardSalvage{control: store.Control(), shard: shard, era: era}
	for _, witness := range witnesses {
		if failure := s.consult(ctx, witness); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", witness.Name, failure))
		}
	}
	return err
}

// errNoAnswer marks a witness that did not say whether it knows anything.
var errNoAnswer = errors.New("no answer")

// consult records what a witness knows of lost changes, and closes those archives again.
func (s *shardSalvage) consult(ctx context.Context, w Witness) error {
	if due, err := s.due(ctx, w); err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	} else if !due {
		return nil
	}
	if err := w.Sightings(ctx, s.shard, s.era, func(page []Sighting) error { return s.take(ctx, w.Name, page) }); err != nil {
		return err
	}
	s.explained = s.explained || w.Explains
	return s.noteConsulted(ctx, w)
}

func (s *shardSalvage) noteConsulted(ctx context.Context, w Witness) error {
	if !w.Lasting || s.commands == nil {
		return nil
	}
	return s.control.NoteConsulted(ctx, w.Name, s.shard.Number(), s.era)
}

// due reports whether the witness has anything to tell. It gives up soon, since every follower of the shard is waiting.
func (s *shardSalvage) due(ctx context.Context, w Witness) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if w.Lasting {
		if last, err := s.control.Consulted(ctx, w.Name, s.shard.Number()); err != nil || last >= s.era {
			return false, err
		}
	}
	predates, err := w.Predates(ctx, s.shard, s.era)
	if err == nil && !predates {
		err = s.noteConsulted(ctx, w) // What it learns from now on is no evidence of this loss.
	}
	return predates, err
}

// maxTries bounds how often a remedy is chosen for an archive whose version moves meanwhile.
const maxTries = 10

// take records the sightings that show a lost change, and closes their archives again.
func (s *shardSalvage) take(ctx context.Context, witness dbproxy.Witness, sightings []Sighting) error {
	for try := 0; len(sightings) > 0; try++ {
		if try == maxTries {
			return fmt.Errorf("archive %d keeps changing, or its snapshot needs `gaojian verify --repair`", sightings[0].AID)
		}
		var (
			lost   []control.LostChange
			orders []command.Order
			acted  []Sighting // for each order
		)
		for _, seen := range sightings {
			entries, err := command.Archives(s.shard).History(ctx, seen.AID)
			if err != nil {
				return err
			}
			known, err := historyOf(entries)
			if err != nil {
				return err
			}
			if !known.lacks(seen) && (s.explained || !known.overdue(seen)) {
				continue
			}
			change := control.LostChange{Shard: s.shard.Number(), Era: s.era, AID: seen.AID, Witness: witness, Seen: seen.describe()}
			if remedy := known.remedy(seen); remedy != (archive.Reclose{}) && s.commands != nil {
				call := command.Call{Actor: "recovery", Origin: eventlog.OriginRecovery}
				change.Remedy = describeRemedy(remedy)
				orders, acted = append(orders, command.Order{Call: call, AID: seen.AID, Command: remedy}), append(acted, seen)
			}
			lost = append(lost, change)
		}
		// The record comes first, since a repeated salvage would not find a purged archive lacking.
		if err := s.control.NoteLostChanges(ctx, lost); err != nil || len(orders) == 0 {
			return err
		}
		sightings = nil
		for i, result := range s.commands.ExecuteAll(ctx, orders) {
			if errors.Is(result.Err, archive.ErrVersionMoved) {
				sightings = append(sightings, acted[i])
			} else if result.Err != nil && !errors.Is(result.Err, archive.ErrNotFound) { // It may have been purged meanwhile.
				return result.Err
			}
		}
	}
	return nil
}

package salvage

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/list"
)

const (
	pageSize = 1000
	// extraDocuments is the room in a page for documents whose archives the shard has lost.
	extraDocuments = 100
)

// List makes a witness of a creators' list. It knows why each archive was closed.
func List(store *dbproxy.Store, model projections.Model) Witness {
	witness := modelWitness{store: store, model: model, sight: sightInList}.witness()
	witness.Explains = true
	return witness
}

// Public makes a witness of the C side. It knows only which archives were public.
func Public(store *dbproxy.Store, public projections.Model) Witness {
	return modelWitness{store: store, model: public, sight: sightInPublic}.witness()
}

// FormerList makes a witness of the lost store's list in a search cluster, after a whole restore.
// Each store has an index of its own there, and open returns that of a store.
func FormerList(store *dbproxy.Store, open func(control.StoreID) (list.Engine, error)) Witness {
	const name = "former-list"
	ctl := store.Control()
	predates := func(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era) (bool, error) {
		lost, unknown := ctl.Predecessor(ctx)
		consulted, err := ctl.Consulted(ctx, name, shard.Number()) // Once is enough, since it knows nothing of a later loss.
		if err := errors.Join(unknown, err); err != nil || lost == "" || lost == ctl.ID() || consulted != 0 {
			return false, err
		}
		index, err := open(lost)
		if err != nil {
			return false, err
		}
		defer index.Close()
		return List(store, index).Predates(ctx, shard, era)
	}
	sightings := func(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era, take func([]Sighting) error) error {
		lost, err := ctl.Predecessor(ctx)
		if err != nil {
			return err
		}
		index, err := open(lost)
		if err != nil {
			return err
		}
		defer index.Close()
		return List(store, index).Sightings(ctx, shard, era, take)
	}
	return Witness{Name: name, Predates: predates, Sightings: sightings, Explains: true, Lasting: true}
}

// sight compares an archive in the shard with its document, which may be nil. It reports false if they plainly agree.
type sight func(state archive.State, doc *projections.Document) (Sighting, bool)

func sightInList(state archive.State, doc *projections.Document) (Sighting, bool) {
	if doc == nil {
		return Sighting{Absent: true}, !state.Purged()
	}
	view, readable := doc.View.(*apiv1.Archive)
	if !readable || len(doc.Damage) > 0 {
		return Sighting{}, false
	}
	s := Sighting{
		Version: eventlog.Version(view.GetVersion()), Time: eventlog.TimeOfProto(view.GetUpdatedAt()),
		Private:    view.GetVisibility() == apiv1.Visibility_VISIBILITY_PRIVATE,
		Unapproved: view.GetLiveRevision() == 0, Revision: view.GetRevision(), PublishAt: eventlog.TimeOfProto(view.GetPublishAt()),
	}
	s.SetState(view.GetState(), view.GetLockReason())
	return s, s.Version != state.Version() || s.Time != state.UpdatedAt()
}

func sightInPublic(state archive.State, doc *projections.Document) (Sighting, bool) {
	return Sighting{Closed: true}, doc == nil && (state.Shown() != 0 || awaitsOnlyItsTime(state))
}

type modelWitness struct {
	store *dbproxy.Store
	model projections.Model
	sight sight
}

func (w modelWitness) witness() Witness {
	return Witness{Name: dbproxy.Witness(w.model.Name()), Predates: w.predates, Sightings: w.sightings, Reached: w.reached, Inherited: w.inherited}
}

// checkpoint returns the shard's checkpoint in the build that readers have, or else in the one that is being filled.
func (w modelWitness) checkpoint(ctx context.Context, shard idgen.Shard) (projections.Checkpoint, error) {
	builds, err := w.model.Builds(ctx)
	build := cmp.Or(builds.Served, builds.Current)
	if err != nil || build == 0 {
		return projections.Checkpoint{}, err
	}
	all, err := w.model.Checkpoints(ctx, build)
	at := all[shard]
	at.Build, at.Shard = build, shard
	return at, err
}

func (w modelWitness) reached(ctx context.Context, shard *dbproxy.Shard) (eventlog.Mark, error) {
	at, err := w.checkpoint(ctx, shard.Number())
	if at.Store != w.store.Control().ID() {
		return eventlog.Mark{}, err
	}
	return at.Mark, err
}

func (w modelWitness) inherited(ctx context.Context, shard *dbproxy.Shard) (bool, error) {
	at, err := w.checkpoint(ctx, shard.Number())
	return at.Store != "" && at.Store != w.store.Control().ID(), err
}

// predates trusts a model only if this store filled it, or the store which this one was restored from.
func (w modelWitness) predates(ctx context.Context, shard *dbproxy.Shard, era eventlog.Era) (bool, error) {
	at, err := w.checkpoint(ctx, shard.Number())
	if err != nil || at.Position == 0 || at.Era >= era {
		return false, err
	} else if at.Store == w.store.Control().ID() {
		return true, nil
	}
	predecessor, err := w.store.Control().Predecessor(ctx)
	return at.Store == predecessor, err
}

func (w modelWitness) sightings(ctx context.Context, shard *dbproxy.Shard, _ eventlog.Era, take func([]Sighting) error) error {
	at, err := w.checkpoint(ctx, shard.Number())
	for after := idgen.AID(0); err == nil && after < idgen.MaxAID; {
		var page []Sighting
		if page, after, err = w.page(ctx, shard, at, after); err == nil {
			err = take(page)
		}
	}
	return err
}

// page compares the archives that follow an aid, and returns the last aid that it covers.
func (w modelWitness) page(ctx context.Context, shard *dbproxy.Shard, at projections.Checkpoint, after idgen.AID) (sightings []Sighting, through idgen.AID, err error) {
	page, err := command.Archives(shard).PageAfter(ctx, after, pageSize)
	if err != nil {
		return nil, 0, err
	}
	limit := len(page.Records) + extraDocuments
	docs, err := w.model.Scan(ctx, at, after, page.Through, limit)
	if err != nil {
		return nil, 0, err
	}
	// A build that was replaced meanwhile is being erased, and what it lacks means nothing.
	if builds, err := w.model.Builds(ctx); err != nil || !builds.Has(at.Build) {
		return nil, 0, cmp.Or(err, error(projections.ErrOvertaken))
	}
	if len(docs) == limit {
		page.Through = docs[limit-1].AID
		page.Records = slices.DeleteFunc(page.Records, func(r dbproxy.Record[idgen.AID]) bool { return r.ID > page.Through })
	}

	for record, doc := range diff.Pairs(page.Records, func(r dbproxy.Record[idgen.AID]) idgen.AID { return r.ID }, docs, func(d projections.Document) idgen.AID { return d.AID }) {
		if record == nil {
			record = &dbproxy.Record[idgen.AID]{ID: doc.AID}
		}
		state, damage := archive.DecodeState(record.State)
		if damage != nil || doc == nil && record.ID > at.Filled {
			continue
		}
		if s, differs := w.sight(state, doc); differs {
			s.AID, s.Time, s.Through = record.ID, cmp.Or(s.Time, at.Fresh), at.Mark
			sightings = append(sightings, s)
		}
	}
	return sightings, page.Through, nil
}

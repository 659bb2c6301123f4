package acceptance_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/query"
	"github.com/gaojian/gaojian/server/servertest"
)

// intent is what explicit acts have made of an archive. A restore may leave it more hidden than that, but never less.
type intent struct {
	aid                                        idgen.AID
	approved, private, locked, trashed, purged bool
	staffRemoved                               bool
	titles                                     map[string]bool // that were ever approved
	// settled means that viewers have been refused the archive since it was last public.
	settled bool
}

func (a *intent) public() bool {
	return a.approved && !a.private && !a.locked && !a.trashed && !a.purged
}

// world is a server under random acts and mishaps.
type world struct {
	*servertest.Server
	t        *testing.T
	random   *rand.Rand
	archives []*intent
	focus    []*intent // that most acts are on, since a fault needs several acts on one archive
	mirror   *mirror
	titles   int
	backup   string
	wedged   bool           // the C side takes no writes
	done     map[string]int // how often each thing has happened
}

// TestNothingIsMorePublicThanItsLastActMadeIt takes its first seed from GAOJIAN_TEST_SEED.
func TestNothingIsMorePublicThanItsLastActMadeIt(t *testing.T) {
	t.Parallel()
	first, err := strconv.ParseUint(cmp.Or(os.Getenv("GAOJIAN_TEST_SEED"), "1"), 10, 64)
	testenv.OK(t, err)
	for seed := first; seed < first+uint64(size(2, 30)); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &world{Server: servertest.Start(t, testenv.SQLite(t), twoShards), t: t, random: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{}}
			w.mirror = newMirror(t, w.Server)
			mishaps := []func(){w.takeBackup, w.restoreShard, w.restoreShard, w.toggleProjector, w.toggleProjector, w.mirror.toggleParking, w.loseSnapshots}
			w.takeBackup()
			for range 2 {
				w.random.Shuffle(len(mishaps), func(i, j int) { mishaps[i], mishaps[j] = mishaps[j], mishaps[i] })
				for _, mishap := range mishaps {
					for range 25 {
						w.act()
						w.checkSettled()
					}
					mishap()
					w.checkEverywhere()
				}
			}
			w.Verify()
			lost, err := w.Store.Control().LostChanges(t.Context(), 0, control.LostChange{}, 10_000)
			testenv.OK(t, err)
			w.done["closed again"] = len(slices.DeleteFunc(lost, func(c control.LostChange) bool { return c.Remedy == "" }))
			for _, what := range []string{"shown", "hidden", "partial row", "closed again"} {
				testenv.Equal(t, fmt.Sprint(what, " in ", w.done), w.done[what] > 0, true)
			}
		})
	}
}

func (w *world) newTitle() string {
	w.titles++
	return fmt.Sprint("title ", w.titles)
}

func (w *world) add(aid idgen.AID) *intent {
	w.archives = append(w.archives, &intent{aid: aid, titles: map[string]bool{}})
	return w.archives[len(w.archives)-1]
}

// took reports whether a command took effect, as against being refused for the archive's state.
func (w *world) took(_ *apiv1.ArchiveChange, err error) bool {
	w.t.Helper()
	switch status.Code(err) {
	case codes.FailedPrecondition, codes.Aborted, codes.NotFound, codes.PermissionDenied:
	default:
		testenv.OK(w.t, err)
	}
	return err == nil
}

func (w *world) act() {
	creator, staff := w.Creator(7), w.As(auth.Admin)
	if w.random.IntN(20) == 0 {
		w.add(idgen.AID(must(w.t)(w.Archives.SubmitArchive(creator, draft(w.newTitle()))).GetArchive().GetAid()))
		return
	}
	if w.random.IntN(4) == 0 {
		w.importRow()
		return
	}
	a := w.archives[w.random.IntN(len(w.archives))]
	if w.random.IntN(3) > 0 {
		a = w.focus[w.random.IntN(len(w.focus))]
	}
	id, byStaff, either := a.aid.BVID(), w.random.IntN(2) == 0, creator
	if byStaff {
		either = staff
	}
	switch n := w.random.IntN(20); {
	case n < 5:
		now, _ := w.Archives.GetArchive(staff, &apiv1.GetArchiveRequest{Id: id})
		if now != nil && w.took(w.Archives.ReviewArchive(staff, approval(now))) {
			a.approved, a.titles[now.GetTitle()] = true, true
		}
	case n < 7:
		w.took(w.Archives.EditArchive(creator, retitle(id, w.newTitle())))
	case n < 10:
		visibility := []apiv1.Visibility{apiv1.Visibility_VISIBILITY_PRIVATE, apiv1.Visibility_VISIBILITY_PUBLIC}[min(n-7, 1)]
		if w.took(w.Archives.EditArchive(creator, &apiv1.EditArchiveRequest{Id: id, Changes: &apiv1.ArchiveChanges{Visibility: visibility}})) {
			a.private = n == 7
		}
	case n < 11:
		a.locked = w.took(w.Archives.LockArchive(staff, &apiv1.LockArchiveRequest{Id: id, Reason: []string{"", "a claim"}[w.random.IntN(2)]})) || a.locked
	case n < 13:
		a.locked = !w.took(w.Archives.UnlockArchive(staff, &apiv1.UnlockArchiveRequest{Id: id})) && a.locked
	case n < 15:
		if w.took(w.Archives.DeleteArchive(either, &apiv1.DeleteArchiveRequest{Id: id})) {
			a.trashed, a.staffRemoved = true, a.staffRemoved || byStaff
		}
	case n < 19:
		if w.took(w.Archives.RestoreArchive(either, &apiv1.RestoreArchiveRequest{Id: id})) && (byStaff || !a.staffRemoved) {
			a.trashed, a.staffRemoved = false, false
		}
	case a != w.focus[0]: // One is left to act on.
		a.purged = w.took(w.Archives.PurgeArchive(either, &apiv1.PurgeArchiveRequest{Id: id})) || a.purged
	}
}

// importRow sends a row that may leave out the state and the visibility, mostly for one of the newest archives.
func (w *world) importRow() {
	a := w.archives[max(0, len(w.archives)-1-w.random.IntN(3))]
	if w.random.IntN(6) == 0 {
		a = w.add(idgen.AID(len(w.archives) + 1))
	}
	const none = apiv1.State_STATE_UNSPECIFIED
	states := []apiv1.State{none, none, none, apiv1.State_STATE_OPEN, apiv1.State_STATE_OPEN, apiv1.State_STATE_LOCKED, apiv1.State_STATE_DELETED, apiv1.State_STATE_REJECTED}
	row := &apiv1.ImportRow{Aid: int64(a.aid), Mid: 7, Title: w.newTitle(), State: states[w.random.IntN(len(states))], Reopen: w.random.IntN(4) == 0}
	if w.random.IntN(3) == 0 {
		row.Visibility = apiv1.Visibility(1 + w.random.IntN(2))
	}
	reply, err := w.Imports.ImportArchives(w.As(auth.Admin), &apiv1.ImportArchivesRequest{Rows: []*apiv1.ImportRow{row}})
	testenv.OK(w.t, err)

	state := row.GetState()
	switch reply.GetResults()[0].GetOutcome() {
	case apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED: // A restore may have lost an earlier archive of that aid.
		*a, state = intent{aid: a.aid, titles: a.titles}, cmp.Or(state, apiv1.State_STATE_OPEN)
	case apiv1.ImportOutcome_IMPORT_OUTCOME_UPDATED:
	default:
		return
	}
	if visibility := row.GetVisibility(); visibility != apiv1.Visibility_VISIBILITY_UNSPECIFIED {
		a.private = visibility == apiv1.Visibility_VISIBILITY_PRIVATE
	}
	if state == none {
		w.done["partial row"]++
	} else {
		a.approved = state == apiv1.State_STATE_OPEN
		a.locked = state == apiv1.State_STATE_LOCKED || a.locked && !row.GetReopen()
		a.trashed = state == apiv1.State_STATE_DELETED || a.staffRemoved && !row.GetReopen()
	}
	a.titles[row.GetTitle()] = a.approved
}

// takeBackup turns the acts to new archives that are open in the backup, so that a restore has something to reopen.
func (w *world) takeBackup() {
	w.focus = nil
	for range 4 {
		a, title := w.add(idgen.AID(len(w.archives)+1)), w.newTitle()
		pt.Load(w.t, w.Store, &apiv1.ImportRow{Aid: int64(a.aid), Mid: 7, Title: title})
		a.approved, a.titles[title] = true, true
		w.focus = append(w.focus, a)
	}
	w.backup = filepath.Join(w.t.TempDir(), "backup")
	w.CLI("backup", w.backup)
}

// restoreShard loses a shard once the list and the broker have heard of its changes. The C side may not have.
func (w *world) restoreShard() {
	pt.Settle(w.t, w.Store, w.List)
	w.mirror.catchUp()
	w.mirror.stop()
	number := w.random.IntN(2)
	w.Server = restart(w.t, w.Server, func() {
		testenv.OK(w.t, sqldb.Drop(w.t.Context(), w.Config.Store.Sibling(fmt.Sprint("shard_", number))))
		w.CLI("restore", w.backup, "--shard", fmt.Sprint(number), "--store", servertest.StoreFlag(w.Config.Store))
	})
	for _, a := range w.archives {
		// A lock stands in for a lost withdrawal of approval, so from now on an unlock is an act that may open the archive.
		if now, _ := w.awaitSalvage(a.aid); !a.approved && now.GetLiveRevision() != 0 {
			a.approved, a.locked = true, true
		}
	}
	w.mirror.start(w.Server)
}

// awaitSalvage returns an archive as it is after the salvage of its shard.
func (w *world) awaitSalvage(aid idgen.AID) (*apiv1.Archive, error) {
	shard := w.Store.ShardOf(archive.Kind.Stream(aid))
	head, err := shard.Head(w.t.Context())
	testenv.OK(w.t, err)
	testenv.Eventually(w.t, func() error { return shard.AwaitSalvage(w.t.Context(), head.Era, dbproxy.BrokerWitness) })
	return w.Archives.GetArchive(w.As(auth.Admin), &apiv1.GetArchiveRequest{Id: aid.BVID()})
}

func (w *world) toggleProjector() {
	statement := "DROP TRIGGER wedge"
	if !w.wedged {
		pt.Settle(w.t, w.Store, w.Public)
		statement = "CREATE TRIGGER wedge BEFORE UPDATE ON checkpoints BEGIN SELECT RAISE(FAIL, 'wedged'); END"
	}
	pt.Exec(w.t, w.Public.URL(), statement)
	w.wedged = !w.wedged
}

// loseSnapshots has a repair rebuild every snapshot of a shard. It needs the projector, which it would otherwise wait for.
func (w *world) loseSnapshots() {
	if w.wedged {
		w.toggleProjector()
		defer w.toggleProjector()
	}
	pt.Settle(w.t, w.Store, w.List, w.Public)
	w.mirror.catchUp()
	pt.Exec(w.t, w.Config.Store.Sibling(fmt.Sprint("shard_", w.random.IntN(2))), "DELETE FROM snapshots")
	w.Findings(true)
}

// viewed returns the title that viewers get, or nothing.
func (w *world) viewed(a *intent) (title string) {
	testenv.Eventually(w.t, func() error {
		view, err := w.Viewers.GetPublicArchive(w.t.Context(), &apiv1.GetPublicArchiveRequest{Id: a.aid.BVID()})
		title = view.GetTitle()
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
	return title
}

// allows fails unless an archive may be shown with that title, or is not shown.
func (a *intent) allows(where, title string) error {
	if title != "" && (!a.public() || !a.titles[title]) {
		return fmt.Errorf("%s has %q of %+v", where, title, *a)
	}
	return nil
}

// checkSettled allows no delay: the store must be right at once, and what viewers were refused must not come back by itself.
func (w *world) checkSettled() {
	for _, a := range w.archives {
		if stored, _, err := query.NewArchives(w.Store).Get(w.t.Context(), 0, a.aid); err == nil {
			testenv.OK(w.t, a.allows("the store", stored.PublicView().GetTitle()))
		}
		a.settled = a.settled && !a.public()
		if a.settled {
			testenv.OK(w.t, a.allows("the C side", w.viewed(a)))
		}
	}
}

func (w *world) checkEverywhere() {
	snapshot := snapshotTitles(w.t, w.Server)
	w.checkSettled()
	w.mirror.catchUp()
	for _, a := range w.archives {
		testenv.OK(w.t, a.allows("a snapshot", snapshot[a.aid]))
		testenv.OK(w.t, a.allows("a subscriber", w.mirror.title(a.aid)))
		if snapshot[a.aid] != "" {
			w.done["shown"]++
		} else {
			w.done["hidden"]++
		}
	}
	// A projector that is running may still have an earlier opening to write, so it goes first.
	if !w.wedged {
		pt.Settle(w.t, w.Store, w.Public)
	}
	for _, a := range w.archives {
		testenv.Eventually(w.t, func() error { return a.allows("the C side", w.viewed(a)) })
		a.settled = !a.public()
	}
}

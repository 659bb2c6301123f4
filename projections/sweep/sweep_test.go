package sweep

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/disk"
)

const creator = idgen.MID(7)

type rig struct {
	t        *testing.T
	store    *dbproxy.Store
	place    *media.Place
	uploads  *command.Uploads
	commands *command.Service
}

var byCreator = command.Call{Actor: "creator:7", Origin: eventlog.OriginAPI, Owner: creator}

// newRig has one shard, and uploads that expire at once.
func newRig(t *testing.T) *rig {
	t.Helper()
	return newRigOfShards(t, 1)
}

func newRigOfShards(t *testing.T, shards int) *rig {
	t.Helper()
	t.Parallel()
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: shards})
	place := media.NewPlace(disk.New(t.TempDir()), store.Control())
	limits := command.UploadLimits{Size: 100, Unattached: 1000, Life: time.Microsecond}
	return &rig{t: t, store: store, place: place, uploads: command.NewUploads(store, place, limits), commands: command.New(store)}
}

func (r *rig) upload() media.ID {
	r.t.Helper()
	begun, err := r.uploads.Begin(r.t.Context(), byCreator, upload.Sender{MID: creator}, 1)
	testenv.OK(r.t, err)
	_, err = r.place.Append(r.t.Context(), begun.Object(), 0, strings.NewReader("x"))
	testenv.OK(r.t, errors.Join(err, r.uploads.Finish(r.t.Context(), byCreator, command.Transfer{State: begun})))
	return begun.ID
}

func (r *rig) submit(id media.ID) idgen.AID {
	r.t.Helper()
	draft := archive.Input{Content: &storedpb.Content{Title: "t"}, Parts: []archive.PartInput{{Filename: id.String()}}}
	result := r.commands.Submit(r.t.Context(), byCreator, archive.Submit{MID: creator, Input: draft})
	testenv.OK(r.t, result.Err)
	return result.AID
}

func (r *rig) purge(aid idgen.AID) {
	r.t.Helper()
	for _, cmd := range []archive.Command{archive.Delete{}, archive.Purge{}} {
		testenv.OK(r.t, r.commands.Execute(r.t.Context(), command.Order{Call: byCreator, AID: aid, Command: cmd}).Err)
	}
}

func (r *rig) execute(id media.ID, cmd upload.Command) {
	r.t.Helper()
	testenv.OK(r.t, command.ExecuteOnUploads(r.t.Context(), r.store, call, 0, command.UploadOrder{ID: id, Command: cmd})[0].Err)
}

func (r *rig) sweeper() *shardSweeper {
	return &shardSweeper{store: r.store, place: r.place, shard: r.store.ShardOf(upload.Kind.Stream(media.ID(creator)))}
}

func (r *rig) sweep() {
	r.t.Helper()
	_, err := r.sweeper().step(r.t.Context())
	testenv.OK(r.t, err)
}

func (r *rig) state(id media.ID) *upload.State {
	r.t.Helper()
	states, err := command.ReadUploads(r.t.Context(), r.sweeper().shard, []media.ID{id})
	testenv.OK(r.t, err)
	return states[0]
}

func (r *rig) has(id media.ID) bool {
	file, err := r.place.Open(r.t.Context(), id)
	return err == nil && file.Close() == nil
}

func TestAClaimThatNoArchiveUsedIsDropped(t *testing.T) {
	r := newRig(t)
	used, unused := r.upload(), r.upload()
	aid := r.submit(used)
	r.execute(unused, upload.Claim{MID: creator, AID: aid}) // as by an edit that was then refused
	r.sweep()
	testenv.Equal(t, "it is kept while the edit may still commit", r.has(unused), true)

	s := r.sweeper()
	head, err := s.shard.Head(t.Context())
	testenv.OK(t, err)
	head.Now = head.Now.Add(time.Hour)
	due, err := command.ReadUploads(t.Context(), s.shard, []media.ID{used, unused})
	testenv.OK(t, err)
	settled, err := s.settle(t.Context(), head, due, true)
	testenv.OK(t, errors.Join(err, s.remove(t.Context(), settled)))
	testenv.Equal(t, "the used file is there", r.has(used), true)
	testenv.Equal(t, "the unused file is there", r.has(unused), false)
}

func TestAFileOutlivesAClaimThatItsShardLost(t *testing.T) {
	r := newRig(t)
	used, abandoned := r.upload(), r.upload()
	r.execute(used, upload.Release{AID: r.submit(used)}) // It now stands as if the claim had never been stored.
	testenv.OK(t, r.store.Shards()[0].ReportLoss(t.Context(), 0))
	testenv.OK(t, r.uploads.Cancel(t.Context(), byCreator, used))
	r.sweep()
	testenv.Equal(t, "anything is deleted while purges are off", !r.has(used) || !r.has(abandoned), false)

	testenv.OK(t, r.store.Control().Switches().Set(t.Context(), control.PurgesOff, false, "test"))
	r.sweep()
	testenv.Equal(t, "the used file is there", r.has(used), true)
	testenv.Equal(t, "the abandoned file is there", r.has(abandoned), false)
}

// A restore of the archive's shard can bring back an archive whose claim was dropped: one
// that was purged, or that an earlier restore from the wrong backup had lost.
func TestAFileOutlivesALossOnItsArchivesShard(t *testing.T) {
	r := newRigOfShards(t, 2)
	used, abandoned := r.upload(), r.upload()
	var restored *dbproxy.Shard
	var aid idgen.AID
	for restored == nil || restored == r.sweeper().shard {
		if aid != 0 {
			r.purge(aid)
		}
		aid = r.submit(used)
		restored = r.store.ShardOf(archive.Kind.Stream(aid))
		r.execute(used, upload.Release{AID: aid})
	}
	testenv.OK(t, restored.ReportLoss(t.Context(), 0))
	testenv.OK(t, r.uploads.Cancel(t.Context(), byCreator, used))
	testenv.OK(t, r.store.Control().Switches().Set(t.Context(), control.PurgesOff, false, "test"))
	r.sweep()
	testenv.Equal(t, "the used file is there", r.has(used), true)
	testenv.Equal(t, "the abandoned file is there", r.has(abandoned), false)
}

func TestTheFileOfAnEarlierRevisionOutlivesALostClaim(t *testing.T) {
	r := newRig(t)
	earlier, later := r.upload(), r.upload()
	aid := r.submit(earlier)
	edit := archive.Edit{Input: archive.Input{Parts: []archive.PartInput{{Filename: later.String()}}}, Mask: []archive.Field{archive.FieldParts}}
	testenv.OK(t, r.commands.Execute(t.Context(), command.Order{Call: byCreator, AID: aid, Command: edit}).Err)
	r.execute(earlier, upload.Release{AID: aid})
	testenv.OK(t, r.store.Shards()[0].ReportLoss(t.Context(), 0))
	testenv.OK(t, r.store.Control().Switches().Set(t.Context(), control.PurgesOff, false, "test"))
	r.sweep()
	testenv.Equal(t, "the earlier file is there", r.has(earlier), true)
}

func TestAPurgeWhileALostClaimIsRestoredStillDeletesTheFile(t *testing.T) {
	r := newRig(t)
	id, s := r.upload(), r.sweeper()
	aid := r.submit(id)
	r.execute(id, upload.Release{AID: aid})
	testenv.OK(t, s.shard.ReportLoss(t.Context(), 0))
	head, err := s.shard.Head(t.Context())
	testenv.OK(t, err)
	restore, err := newUsers(r.store).settlementOf(t.Context(), head, r.state(id), true)
	testenv.OK(t, err)

	r.purge(aid)
	testenv.OK(t, s.release(t.Context(), aid)) // It finds no claim to drop.
	r.execute(id, restore)
	testenv.Equal(t, "claims restored", len(r.state(id).Claimants()), 1)

	head.Now = head.Now.Add(time.Hour)
	for range 2 { // One round drops the claim, and the next looks for other users.
		settled, err := s.settle(t.Context(), head, []*upload.State{r.state(id)}, true)
		testenv.OK(t, errors.Join(err, s.remove(t.Context(), settled)))
	}
	testenv.Equal(t, "the file is there", r.has(id), false)
}

func TestACancelAfterALossFreesTheAllowanceAtOnce(t *testing.T) {
	r := newRig(t)
	begin := func() (*upload.State, error) {
		return r.uploads.Begin(t.Context(), byCreator, upload.Sender{MID: creator}, 100)
	}
	var last *upload.State
	for range 10 {
		var err error
		last, err = begin()
		testenv.OK(t, err)
	}
	_, err := begin()
	testenv.Equal(t, "an upload past the allowance is refused", err != nil, true)

	testenv.OK(t, r.store.Shards()[0].ReportLoss(t.Context(), 0))
	testenv.OK(t, r.uploads.Cancel(t.Context(), byCreator, last.ID))
	testenv.Equal(t, "it has ended before the sweeper has looked", r.state(last.ID).Ended(), false)
	_, err = r.uploads.Find(t.Context(), byCreator, last.ID, func(upload.Sender) bool { return true })
	testenv.Is(t, err, upload.ErrNotFound)
	_, err = begin()
	testenv.OK(t, err)
}

func TestALossHasEveryClaimCheckedAgain(t *testing.T) {
	r := newRig(t)
	used, ofLostEdit, ofLostRelease := r.upload(), r.upload(), r.upload()
	aid, purged := r.submit(used), r.submit(ofLostRelease)
	r.purge(purged)
	r.execute(ofLostEdit, upload.Claim{MID: creator, AID: aid})
	for _, id := range []media.ID{used, ofLostEdit} {
		r.execute(id, upload.Settle{Version: r.state(id).Version(), Used: []idgen.AID{aid}})
	}

	s := r.sweeper()
	testenv.OK(t, s.shard.ReportLoss(t.Context(), 0))
	_, err := s.audit(t.Context())
	testenv.OK(t, err)
	later := eventlog.TimeOf(time.Now().Add(time.Hour))
	testenv.Equal(t, "doubts of the claim that is right", len(r.state(used).Doubtful(later)), 0)
	testenv.Equal(t, "doubts of the lost edit's claim", len(r.state(ofLostEdit).Doubtful(later)), 1)
	testenv.Equal(t, "claims of the purged archive", len(r.state(ofLostRelease).Claimants()), 0)
	audited, err := r.store.Control().Audited(t.Context(), 0)
	testenv.OK(t, err)
	testenv.Equal(t, "the era that was audited", audited, s.shard.Era())
}

func TestASweeperInTheWrongPlaceForgetsNoFile(t *testing.T) {
	r := newRig(t)
	abandoned, astray := r.upload(), r.sweeper()
	astray.place = media.NewPlace(disk.New(t.TempDir()), r.store.Control())
	_, err := astray.step(t.Context())
	testenv.Is(t, err, media.ErrWrongPlace)
	testenv.Equal(t, "the file is there", r.has(abandoned), true)
	r.sweep()
	testenv.Equal(t, "the file is there after the right sweeper", r.has(abandoned), false)
}

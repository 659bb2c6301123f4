package upload

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

const owner = idgen.MID(7)

// world is one upload, the archives that may name it, and a sweeper. They act in any order, and on what they read long before.
type world struct {
	t        *testing.T
	given    Given
	upload   *State
	replayed *State

	claimed map[idgen.AID]eventlog.Time // an archive's write that is on its way, and until when its claim holds
	named   map[idgen.AID]bool          // by an archive's log
	purged  map[idgen.AID]bool
	found   []Settle // by sweepers that have yet to act on it
}

func (w *world) do(cmd Command) error {
	decision, err := Decide(w.upload, cmd, w.given)
	if err != nil {
		return err
	}
	for _, event := range decision.Events {
		payload, err := proto.Marshal(event.Payload)
		testenv.OK(w.t, err)
		testenv.OK(w.t, w.replayed.Replay(eventlog.Entry{Version: event.Version, Time: w.given.Now, Payload: payload}))
	}
	w.upload = decision.State
	testenv.Equal(w.t, "the replay agrees", proto.Equal(w.replayed.stored, w.upload.stored), true)
	return nil
}

func (w *world) look() Settle {
	found := Settle{Version: w.upload.Version(), MayEnd: true}
	for _, aid := range w.upload.Doubtful(w.given.Now) {
		if w.named[aid] && !w.purged[aid] {
			found.Used = append(found.Used, aid)
		} else {
			found.Unused = append(found.Unused, aid)
		}
	}
	return found
}

func (w *world) used() bool {
	for aid := range w.named {
		if !w.purged[aid] {
			return true
		}
	}
	return false
}

func (w *world) act(random *rand.Rand) {
	switch aid := idgen.AID(1 + random.IntN(3)); random.IntN(9) {
	case 0, 1:
		if w.do(Claim{MID: owner, AID: aid}) == nil {
			w.claimed[aid] = w.upload.ClaimedUntil(aid)
		}
	case 2:
		skew := time.Duration(random.Int64N(int64(clockMargin))) // The archive's shard has a clock of its own.
		if w.claimed[aid] >= w.given.Now.Add(-skew) && !w.purged[aid] {
			w.named[aid] = true
		}
	case 3:
		w.purged[aid] = w.purged[aid] || random.IntN(3) == 0
	case 4:
		if w.purged[aid] && w.named[aid] {
			testenv.OK(w.t, w.do(Release{AID: aid}))
		}
	case 5:
		w.found = append(w.found, w.look())
	case 6:
		if len(w.found) > 0 {
			testenv.OK(w.t, w.do(w.found[random.IntN(len(w.found))]))
		}
	case 7:
		w.given.Now = w.given.Now.Add(time.Duration(random.IntN(8)) * time.Minute)
	default:
		if w.named[aid] && random.IntN(4) == 0 {
			testenv.OK(w.t, w.do(Doubt{AID: aid}))
		} else if random.IntN(10) == 0 {
			_ = w.do(Cancel{})
		}
	}
}

func TestAnUploadEndsOnceNothingUsesItAndNoSooner(t *testing.T) {
	kept := 0
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := &world{
			t: t, given: Given{Now: eventlog.TimeOf(time.Unix(1e9, 0)), Life: 5 * time.Minute}, upload: &State{ID: 1}, replayed: &State{ID: 1},
			claimed: map[idgen.AID]eventlog.Time{}, named: map[idgen.AID]bool{}, purged: map[idgen.AID]bool{},
		}
		testenv.OK(t, errors.Join(w.do(Begin{Sender: Sender{MID: owner}, Size: 1}), w.do(Finish{Type: "video/mp4"})))
		for range 60 {
			w.act(random)
			if w.used() && w.upload.Ended() {
				t.Fatalf("seed %d: an archive uses an upload that has ended", seed)
			}
		}

		for aid := range w.named {
			if w.purged[aid] {
				testenv.OK(t, w.do(Release{AID: aid}))
			}
		}
		if due := w.upload.due(); due != 0 {
			w.given.Now = max(due, w.given.Now.Add(time.Hour))
			testenv.OK(t, w.do(w.look()))
		}
		if w.used() == w.upload.Ended() {
			t.Fatalf("seed %d: used is %v, and so is ended", seed, w.used())
		} else if w.used() {
			kept++
			testenv.Equal(t, "the timer of an upload that is in use", w.upload.due(), 0)
		}
	}
	testenv.Equal(t, "some were kept, and some not", kept > 100 && kept < 1900, true)
}

func TestOnlyTheOwnerClaimsAndOnlyWhatIsFinished(t *testing.T) {
	w := &world{t: t, given: Given{Now: 1, Life: time.Hour}, upload: &State{ID: 1}, replayed: &State{ID: 1}}
	testenv.Is(t, w.do(Claim{MID: owner, AID: 1}), ErrNotFound)
	testenv.OK(t, w.do(Begin{Sender: Sender{MID: owner}, Size: 1}))
	testenv.Is(t, w.do(Claim{MID: owner + 1, AID: 1}), ErrNotFound)
	testenv.Is(t, w.do(Claim{MID: owner, AID: 1}), ErrUnfinished)
	testenv.OK(t, w.do(Finish{}))
	testenv.Is(t, w.do(Claim{MID: owner + 1, AID: 1}), ErrNotFound)
	testenv.OK(t, w.do(Claim{MID: owner, AID: 1}))
	testenv.Is(t, w.do(Cancel{}), errAttached)
}

func TestOnlyAnUploadOlderThanALossWaitsForTheSweeper(t *testing.T) {
	loss := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for began, endsAtOnce := range map[time.Duration]bool{-time.Hour: false, clockMargin / 2: false, time.Hour: true} {
		given := Given{Now: eventlog.TimeOf(loss.Add(began)), LatestEra: eventlog.Era(idgen.TickAt(loss)) + 1, Life: time.Hour}
		w := &world{t: t, given: given, upload: &State{ID: 1}, replayed: &State{ID: 1}}
		testenv.OK(t, errors.Join(w.do(Begin{Sender: Sender{MID: owner}, Size: 1}), w.do(Cancel{})))
		testenv.Equal(t, "it has ended, begun at "+began.String(), w.upload.Ended(), endsAtOnce)
		testenv.Equal(t, "it counts against the allowance", w.upload.Unattached(), false)
		testenv.Is(t, w.do(Resume{}), ErrNotFound)
	}
}

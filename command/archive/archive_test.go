package archive

import (
	"math/rand/v2"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Random lives must reach every change, replay to the decided state, keep their locks, and wait for their schedules.
func TestRandomLives(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	var withdrew bool
	flows, err := flow.Parse([]byte("flows: [{name: f, steps: [{name: scan}, {name: review}]}]"))
	if err != nil {
		t.Fatal(err)
	}
	for range 300 {
		var (
			a        Archive
			replayed State
			lease    eventlog.Version
		)
		given := Given{Next: 1, CIDs: []idgen.CID{1}}
		if random.IntN(2) == 0 {
			given.Flows = flows
		}
		for range 60 {
			given.Now++
			draft := Input{
				Content: &storedpb.Content{Title: string('a' + random.Int32N(3))}, Parts: []PartInput{{Filename: "f"}},
				Visibility: apiv1.Visibility(1 + random.IntN(2)), PublishAt: given.Now + eventlog.Time(random.IntN(4)),
			}
			commands := []Command{
				Submit{MID: 1, Input: draft},
				Submit{MID: 1, Input: draft, AsDraft: true},
				SubmitDraft{},
				Import{MID: 1, Input: draft},
				Import{MID: 1, Input: draft, State: apiv1.State_STATE_DRAFT},
				Claim{Step: "scan", Tasks: 1},
				Answer{Lease: lease, Outcome: Completed, Output: &apiv1.TaskOutput{DurationSeconds: 3}},
				Edit{Input: draft, Mask: Editable},
				Review{Revision: a.Working().Number, Verdict: apiv1.Verdict(1 + random.IntN(2))},
				Discard{},
				Resubmit{},
				Delete{},
				Restore{},
				Purge{},
				Skip{Selection: Selection{Step: "scan"}},
				Wake{},
				Lock{Reason: "why"},
				Unlock{},
			}
			cmd := commands[random.IntN(len(commands))]
			d, err := Decide(a, cmd, given)
			if err != nil {
				continue
			}
			for _, step := range d.Steps {
				if step.Event != nil {
					replayed, seen[step.Event.Type()] = Evolve(replayed, step.Entry, step.Event.GetChange()), true
				}
				withdrew = withdrew || step.Event.GetRescheduled().GetWithdraws()
				given.Next++
			}
			if !replayed.Equal(d.State) {
				t.Fatalf("%T decided %+v, which replays as another state", cmd, d.Facts())
			}
			if _, unlock := cmd.(Unlock); a.Locked() && !unlock && (!d.Locked() || d.PublicView() != nil) {
				t.Fatalf("%T undid a lock", cmd)
			}
			if _, edit := cmd.(Edit); edit && draft.PublishAt > given.Now && d.PublishedAt() != a.PublishedAt() {
				t.Fatalf("an edit with a time to come first opened %+v", a.Facts())
			}
			if d.IsDraft() && (d.Live().Exists() || d.Run != nil || len(d.Queues()) > 0) {
				t.Fatalf("%T left a draft in production: %+v", cmd, d.Facts())
			}
			if len(d.Leases) > 0 {
				lease = d.Leases[0]
			}
			a = d.Archive
		}
	}
	if !withdrew {
		t.Error("no edit withdrew a live revision")
	}
	changes := new(storedpb.Event).ProtoReflect().Descriptor().Oneofs().ByName("change").Fields()
	for i := range changes.Len() {
		if name := string(changes.Get(i).Name()); !seen[name] {
			t.Errorf("no command decided %s", name)
		}
	}
}

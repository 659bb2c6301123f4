package archive_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestEveryCommandKeepsWhatANewerProgramWrote(t *testing.T) {
	random, checked := rand.New(rand.NewPCG(3, 4)), map[string]bool{}
	flows, err := flow.Parse([]byte("flows: [{name: f, steps: [{name: scan, per: part}, {name: review, after: [scan]}]}]"))
	testenv.OK(t, err)
	for range 300 {
		l := given(t)
		if random.IntN(2) == 0 {
			l.flows = flows
		}
		for range 30 {
			testenv.AddNewerField(l.Facts(), l.Content, l.LiveContent, l.Run)
			before, cmd := l.Archive, anyCommand(random, l)
			if _, err := l.when(cmd); err != nil || !before.Exists() {
				continue
			}
			for name, messages := range survivors(before, l.Archive) {
				checked[name] = true
				if slices.ContainsFunc(messages, func(m proto.Message) bool { return !testenv.HasNewerField(m) }) {
					t.Fatalf("%T lost a newer program's field of the %s", cmd, name)
				}
			}
		}
	}
	same(t, "what was checked", slices.Sorted(maps.Keys(checked)), []string{"content", "facts", "failure", "live content", "part", "run", "task"})
}

func anyCommand(random *rand.Rand, l *life) archive.Command {
	draft := titled(fmt.Sprint(random.IntN(3)))
	draft.Parts = append(draft.Parts, archive.PartInput{Filename: fmt.Sprint(random.IntN(2))})
	draft.Visibility, draft.PublishAt = apiv1.Visibility(1+random.IntN(2)), l.now+eventlog.Time(random.IntN(4))
	row := archive.Import{MID: 7, Input: draft, State: apiv1.State(random.IntN(len(apiv1.State_name))), Reopen: true}
	legacyRow := row
	legacyRow.Master = true
	var lease eventlog.Version
	for _, task := range l.Run.GetTasks() {
		lease = max(lease, eventlog.Version(task.GetLease()))
	}
	commands := []archive.Command{
		archive.Submit{MID: 7, Input: draft},
		row, legacyRow,
		archive.Edit{Input: draft, Mask: archive.Editable},
		edit(archive.FieldTitle, draft),
		archive.BulkEdit{AddTags: []string{draft.Content.GetTitle()}},
		approve(l.Working().Number), reject(l.Working().Number),
		archive.Discard{},
		archive.Wake{},
		archive.Lock{},
		archive.Unlock{},
		archive.Delete{},
		archive.Restore{},
		archive.Purge{},
		archive.Claim{Step: "scan", Tasks: 1},
		archive.Retry{},
		archive.Skip{Selection: archive.Selection{Step: "scan"}},
		archive.Answer{Lease: lease, Outcome: archive.Outcome(random.IntN(4)), Message: "why"},
	}
	return commands[random.IntN(len(commands))]
}

// survivors returns, by name, the messages of an archive that carry on from those before a command.
func survivors(before, after archive.Archive) map[string][]proto.Message {
	found := map[string][]proto.Message{}
	note := func(name string, m proto.Message, carriesOn bool) {
		if carriesOn && m.ProtoReflect().IsValid() {
			found[name] = append(found[name], m)
		}
	}
	note("facts", after.Facts(), true)
	note("failure", after.Facts().GetFailure(), after.FailureReason() == before.FailureReason())
	note("content", after.Content, true)
	note("live content", after.LiveContent, true)
	for _, part := range after.Content.GetParts() {
		isIt := func(old *storedpb.Part) bool { return old.GetCid() == part.GetCid() }
		note("part", part, slices.ContainsFunc(before.Content.GetParts(), isIt) &&
			(before.LiveContent == nil || slices.ContainsFunc(before.LiveContent.GetParts(), isIt)))
	}
	note("run", after.Run, before.Run != nil)
	note("run", after.Run.GetFlow(), before.Run != nil)
	for _, task := range after.Run.GetTasks() {
		note("task", task, task.GetRevision() <= before.Run.GetRevision())
	}
	return found
}

func TestLegacysApprovalDoesNotPublishWhatOnlyANewerProgramCanRead(t *testing.T) {
	l := given(t, imported("one", inReview))
	testenv.AddNewerField(l.Content)
	row := imported("one", open)
	row.Master = true
	_, err := l.when(row)
	testenv.OK(t, err)
	same(t, "state", l.Status(), inReview)
	same(t, "the field is kept", testenv.HasNewerField(l.Content), true)
}

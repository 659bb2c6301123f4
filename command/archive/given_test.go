package archive_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// life is an archive with a clock that ticks once a command, and cids from 101.
type life struct {
	archive.Archive
	t       *testing.T
	now     eventlog.Time
	written eventlog.Position
	lastCID idgen.CID
	flows   flow.Set
	leases  []eventlog.Version // of the last command
	log     []eventlog.Entry

	byCreator bool
	trashLife time.Duration
}

func given(t *testing.T, commands ...archive.Command) *life {
	t.Helper()
	l := &life{Archive: archive.Archive{AID: 1}, t: t, lastCID: 100}
	for _, cmd := range commands {
		if _, err := l.when(cmd); err != nil {
			t.Fatalf("given %T: %v", cmd, err)
		}
	}
	return l
}

// when returns the types of the archive's events that cmd makes.
func (l *life) when(cmd archive.Command) (types []string, err error) {
	if err := cmd.Validate(); err != nil {
		return nil, err
	}
	l.now++
	world := archive.Given{Next: l.written + 1, Now: l.now, Flows: l.flows, ByCreator: l.byCreator, TrashLife: l.trashLife}
	for range archive.CIDsWanted(cmd) {
		l.lastCID++
		world.CIDs = append(world.CIDs, l.lastCID)
	}
	decision, err := archive.Decide(l.Archive, cmd, world)
	if err != nil {
		return nil, err
	}
	l.Archive, l.written = decision.Archive, l.written+eventlog.Position(len(decision.Steps))
	l.leases = decision.Leases
	for _, step := range decision.Steps {
		payload := proto.Message(step.Production)
		if step.Entry.Type == eventlog.TypeChange {
			types, payload = append(types, step.Event.Type()), step.Event
		}
		if step.Entry.Payload, err = proto.Marshal(payload); err != nil {
			return nil, err
		}
		l.log = append(l.log, step.Entry)
	}
	return types, nil
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func reasonOf(err error) fault.Reason {
	if err == nil {
		return ""
	}
	return fault.From(err).Reason
}

func titled(title string) archive.Input {
	return archive.Input{Content: &storedpb.Content{Title: title}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}
}

func submit(title string) archive.Submit { return archive.Submit{MID: 7, Input: titled(title)} }

func edit(field archive.Field, draft archive.Input) archive.Edit {
	return archive.Edit{Input: draft, Mask: []archive.Field{field}}
}

func retitle(title string) archive.Edit { return edit(archive.FieldTitle, titled(title)) }

func schedule(at eventlog.Time) archive.Edit {
	return edit(archive.FieldPublishAt, archive.Input{PublishAt: at})
}

func show(visibility apiv1.Visibility) archive.Edit {
	return edit(archive.FieldVisibility, archive.Input{Visibility: visibility})
}

func approve(revision int32) archive.Review {
	return archive.Review{Revision: revision, Verdict: apiv1.Verdict_VERDICT_APPROVE}
}

func reject(revision int32) archive.Review {
	return archive.Review{Revision: revision, Verdict: apiv1.Verdict_VERDICT_REJECT, Reason: "blurred"}
}

func imported(title string, state apiv1.State) archive.Import {
	return archive.Import{MID: 7, Input: titled(title), State: state}
}

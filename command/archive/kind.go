package archive

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/diff"
)

// Kind is the archives' kind of stream.
var Kind = decider.Kind[idgen.AID, *Archive]{
	Kind:     eventlog.Kind[idgen.AID]{Number: 0, Name: "archive", MaxID: idgen.MaxAID},
	Decode:   decodeSnapshot,
	NotFound: ErrNotFound,
}

// AIDOf returns the archive that an entry belongs to, or zero for an entry of another kind of stream.
// A log holds every kind, so whoever reads archives from it must pass over those entries.
func AIDOf(entry eventlog.Entry) idgen.AID {
	aid, _ := Kind.IDOf(entry.Stream)
	return aid
}

func decodeSnapshot(aid idgen.AID, snapshot eventlog.Snapshot) (*Archive, error) {
	state, badState := DecodeState(snapshot.State)
	run, badRun := flow.Decode(snapshot.Run)
	if err := errors.Join(badState, badRun); err != nil {
		return nil, fmt.Errorf("archive %d: %w", aid, err)
	}
	return &Archive{AID: aid, State: state, Run: run}, nil
}

// Snapshot implements decider.State.
func (a *Archive) Snapshot() decider.Snapshot {
	return decider.Snapshot{State: a.Facts(), Run: a.Run, Refs: a.Texts(), Due: a.Due(), Owner: a.MID()}
}

// LoadTexts implements decider.State.
func (a *Archive) LoadTexts(texts eventlog.Texts) error {
	loaded, err := Load(a.AID, a.State, texts)
	if err == nil {
		a.Content, a.LiveContent, a.Reasons = loaded.Content, loaded.LiveContent, loaded.Reasons
	}
	return err
}

// Erased implements decider.State.
func (a *Archive) Erased() bool { return a.Purged() }

// Replay implements decider.State. An archive's changes and its steps do not depend on each other.
func (a *Archive) Replay(entry eventlog.Entry) error {
	if entry.Type == eventlog.TypeStep {
		step, err := storedpb.StepEventOf(entry)
		if err == nil {
			a.Run = flow.Evolve(a.Run, entry, step)
		}
		return err
	}
	event, err := storedpb.EventOf(entry)
	if err != nil {
		return err
	}
	evolved := Evolve(a.State, entry, event.GetChange())
	// The recorded facts include those that only a newer program can work out.
	a.State = StateOf(event.GetAfter())
	if fields := diff.Fields(evolved.Facts(), a.Facts()); len(fields) > 0 && event.Understood() {
		return &decider.MismatchError{Position: entry.Position, Fields: fields}
	}
	return nil
}

// TextCheck implements decider.State. The text of a revision must be readable, since history shows it.
func (a *Archive) TextCheck(at eventlog.Position) func([]byte) error {
	if a.Working().Text != at {
		return nil
	}
	return func(text []byte) error {
		_, err := DecodeContent(text)
		return err
	}
}

// Stored returns the decision as the write loop takes it.
func (d *Decision) Stored() (decider.Decision[*Archive], error) {
	stored := decider.Decision[*Archive]{State: &d.Archive, Leases: d.Leases, Events: make([]decider.Event, len(d.Steps))}
	for i, step := range d.Steps {
		event := decider.Event{Type: step.Entry.Type, Version: step.Entry.Version, Payload: step.Event}
		if step.Production != nil {
			event.Payload = step.Production
		}
		var err error
		switch {
		case step.Part != nil:
			event.Text, err = proto.Marshal(step.Part)
		case step.Content != nil:
			event.Text, err = encodeContent(step.Content)
		case step.Reason != "":
			event.Text = []byte(step.Reason)
		}
		if err != nil {
			return stored, err
		}
		if step.Event.GetAfter().GetDraft() || step.Event.GetProduced() != nil || len(step.Event.GetUploads()) > 0 {
			stored.MinVersion = withMedia
		}
		stored.Events[i] = event
	}
	return stored, nil
}

package archive

import (
	"time"

	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// Command is a request to change one archive.
type Command interface {
	// Validate names every field that is wrong whatever the archive's state.
	Validate() error
	decide(d *Decision) error
}

// Given is what a decision takes from the world.
type Given struct {
	Era    eventlog.Era
	Next   eventlog.Position // where the first event will stand
	Now    eventlog.Time
	CIDs   []idgen.CID // CIDsWanted unused ones
	Claims Claims      // on UploadsWanted
	// TrashLife is how long the trash keeps an archive. Zero means for ever.
	TrashLife time.Duration
	Flows     flow.Set
	Trace     eventlog.Trace // of the call
	// Categories are the only ones that an archive may be given, unless there are none.
	Categories category.List
	// ExpectedVersion, unless nil, is the only version at which the caller wants the command.
	ExpectedVersion *eventlog.Version
	// ByCreator means that the command is the archive's owner's, and not that of staff or of the system.
	ByCreator bool
	// PurgesOff means that the trash's timer purges nothing for now.
	PurgesOff bool
	// Sharing means that a new archive will be written back to a legacy database.
	Sharing bool
}

func (g Given) purgeAt() eventlog.Time {
	if g.TrashLife == 0 {
		return 0
	}
	return g.Now.Add(g.TrashLife)
}

// Step is one decided event, with the text that it brings, if any.
type Step struct {
	Entry      eventlog.Entry      // without payload, actor, origin and trace
	Event      *storedpb.Event     // if the entry is of eventlog.TypeChange
	Production *storedpb.StepEvent // if it is of eventlog.TypeStep
	Content    *storedpb.Content
	Part       *storedpb.Part // if not nil, the only piece of Content that is stored
	Reason     string
}

// Decision is the outcome of a command. With no steps, there was nothing to change.
type Decision struct {
	Archive // once the steps are applied
	Steps   []Step
	Leases  []eventlog.Version // that a worker was given or kept
	given   Given
}

// The refusals that callers tell apart.
var (
	ErrNotFound = fault.New(fault.NotFound, "ARCHIVE_NOT_FOUND", "there is no such archive")
	ErrAIDTaken = fault.New(fault.Conflict, "AID_TAKEN", "the aid belongs to another creator's archive")
	ErrTrashed  = fault.New(fault.Precondition, "ARCHIVE_DELETED", "the archive is in the trash; restore it first")
)

// Decide returns the events by which a valid command changes a, or its refusal.
func Decide(a Archive, cmd Command, given Given) (Decision, error) {
	switch cmd.(type) {
	case Submit, Import:
	default:
		if _, answering := cmd.(Answer); answering && a.Run == nil {
			return Decision{}, ErrLeaseEnded
		}
		if !a.Exists() || a.Purged() {
			return Decision{}, ErrNotFound
		}
	}
	if expected := given.ExpectedVersion; expected != nil && *expected != a.Version() {
		return Decision{}, fault.New(fault.Conflict, "STALE_VERSION", "the archive is at version %d, not %d; read it again", a.Version(), *expected)
	}
	d := Decision{Archive: a, given: given}
	if err := cmd.decide(&d); err != nil {
		return Decision{}, err
	}
	d.settle()
	return d, nil
}

// CIDsWanted returns the most cids that deciding cmd can use.
func CIDsWanted(cmd Command) int {
	var parts []PartInput
	switch c := cmd.(type) {
	case Submit:
		parts = c.Parts
	case Edit:
		parts = c.Parts
	case Import:
		parts = c.Parts
	}
	wanted := 0
	for _, part := range parts {
		if part.CID == 0 {
			wanted++
		}
	}
	return wanted
}

func (d *Decision) nextEntry() eventlog.Entry {
	return eventlog.Entry{
		Position: d.given.Next + eventlog.Position(len(d.Steps)),
		Type:     eventlog.TypeChange,
		Stream:   Kind.Stream(d.AID),
		Version:  d.Version().Next(d.given.Era),
		Time:     d.given.Now,
	}
}

// emit applies a change that brings no text.
func (d *Decision) emit(change storedpb.Change) { d.emitWith(change, nil, "") }

// emitWith applies a change whose text is the content or the reason.
func (d *Decision) emitWith(change storedpb.Change, content *storedpb.Content, reason string) {
	_, produces := change.(*storedpb.Event_Produced)
	if !produces {
		d.foldProducedParts()
	}
	entry, before := d.nextEntry(), d.Archive
	d.State = Evolve(d.State, entry, change)
	event := &storedpb.Event{
		After: d.Facts(), ShownBefore: int64(before.Shown()), FirstOpen: before.PublishedAt() == 0 && d.Shown() != 0, Uploads: before.newUploads(content), Change: change,
	}
	d.Steps = append(d.Steps, Step{Entry: entry, Event: event, Content: content, Reason: reason})
	if produces {
		d.Content = content
		return
	}

	// Every text that the new state names is this step's or one that the old state named.
	contents := func(text eventlog.Position) *storedpb.Content {
		switch text {
		case 0:
			return nil
		case entry.Position:
			return content
		case before.Live().Text:
			return before.LiveContent
		default:
			return before.Content
		}
	}
	reasons := func(text eventlog.Position, old string) string {
		switch text {
		case 0:
			return ""
		case entry.Position:
			return reason
		default:
			return old
		}
	}
	d.Content, d.LiveContent = contents(d.Working().Text), contents(d.Live().Text)
	if event.GetFirstOpen() {
		event.Seconds = secondsOf(d.LiveContent, 0)
	}
	d.Reasons.Reject, d.Reasons.Lock = reasons(d.RejectReason(), d.Reasons.Reject), reasons(d.LockReason(), d.Reasons.Lock)
	if d.FailureReason() != before.FailureReason() {
		d.Reasons.Failure = "" // The message is the text of a step's entry, which the caller must read from the shard.
	}
}

// expect refuses a command that was made with another revision in view.
func (d *Decision) expect(revision *int32) error {
	if revision == nil || *revision == d.Working().Number {
		return nil
	}
	return fault.New(fault.Conflict, "STALE_REVISION",
		"the archive is at revision %d, not %d; read it again", d.Working().Number, *revision)
}

func (d *Decision) releaseIfDue() {
	if d.Progress() == storedpb.Progress_PROGRESS_SCHEDULED && d.PublishAt() <= d.given.Now {
		d.emit(&storedpb.Event_Released{Released: &storedpb.Released{}})
	}
}

package archive

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Archive is a State with its texts.
type Archive struct {
	AID idgen.AID
	State
	Content     *storedpb.Content // of the working revision
	LiveContent *storedpb.Content // nil if no revision is live
	Reasons     Reasons
	// Run is nil under the default flow, and unless the reader has asked for it.
	Run *storedpb.Run
}

// Reasons is what staff and workers told the creator.
type Reasons struct{ Reject, Lock, Failure string }

// Load joins s with the texts that it names. One that is missing is an error.
func Load(aid idgen.AID, s State, texts eventlog.Texts) (Archive, error) {
	for _, at := range s.Texts() {
		if texts[at] == nil {
			return Archive{}, fmt.Errorf("archive %d lacks its text at position %d", aid, at)
		}
	}
	a := Archive{AID: aid, State: s, Reasons: Reasons{
		Reject: string(texts[s.RejectReason]), Lock: string(texts[s.LockReason]), Failure: string(texts[s.Failure.Message]),
	}}
	var err error
	if s.Live.Exists() {
		a.LiveContent, err = DecodeContent(texts[s.Live.Text])
		a.Content = a.LiveContent
	}
	if s.Pending.Exists() && err == nil {
		a.Content, err = DecodeContent(texts[s.Pending.Text])
	}
	if err != nil {
		return Archive{}, fmt.Errorf("archive %d: %w", aid, err)
	}
	return a, nil
}

// Decode is Load for a stored snapshot. An empty one is an archive that does not exist.
func Decode(aid idgen.AID, snapshot []byte, texts eventlog.Texts) (Archive, error) {
	s, err := DecodeState(snapshot)
	if err != nil {
		return Archive{}, fmt.Errorf("archive %d: %w", aid, err)
	}
	return Load(aid, s, texts)
}

// DecodeContent reads the text of a revision.
func DecodeContent(text []byte) (*storedpb.Content, error) {
	content := new(storedpb.Content)
	if err := proto.Unmarshal(text, content); err != nil {
		return nil, fmt.Errorf("decode the content: %w", err)
	}
	return content, nil
}

// DecodeState reads a stored snapshot.
func DecodeState(snapshot []byte) (State, error) {
	var facts storedpb.Facts
	if err := proto.Unmarshal(snapshot, &facts); err != nil {
		return State{}, fmt.Errorf("decode the snapshot: %w", err)
	}
	return StateOf(&facts), nil
}

// StateOf converts stored facts.
func StateOf(f *storedpb.Facts) State {
	return State{
		MID:           idgen.MID(f.GetMid()),
		Channel:       f.GetChannel(),
		Version:       eventlog.Version(f.GetVersion()),
		LastRevision:  f.GetLastRevision(),
		Live:          Revision{Number: f.GetLiveRevision(), Text: eventlog.Position(f.GetLiveText())},
		Pending:       Revision{Number: f.GetPendingRevision(), Text: eventlog.Position(f.GetPendingText())},
		Progress:      f.GetProgress(),
		Failure:       failureOf(f.GetFailure()),
		RevisedAt:     eventlog.Time(f.GetRevisedAt()),
		FirstCategory: f.GetFirstCategoryId(),
		Imported:      f.GetImported(),
		Scheduled:     f.GetScheduled(),
		Private:       f.GetPrivate(),
		Locked:        f.GetLocked(),
		TrashedAt:     eventlog.Time(f.GetTrashedAt()),
		Remover:       f.GetRemover(),
		PurgeAt:       eventlog.Time(f.GetPurgeAt()),
		Purged:        f.GetPurged(),
		Pristine:      f.GetPristine(),
		Shared:        f.GetShared(),
		CreatedAt:     eventlog.Time(f.GetCreatedAt()),
		UpdatedAt:     eventlog.Time(f.GetUpdatedAt()),
		PublishedAt:   eventlog.Time(f.GetPublishedAt()),
		PublishAt:     eventlog.Time(f.GetPublishAt()),
		RejectReason:  eventlog.Position(f.GetRejectReason()),
		LockReason:    eventlog.Position(f.GetLockReason()),
		ShownVersion:  eventlog.Version(f.GetShownVersion()),
	}
}

// Facts returns s in its stored form.
func (s State) Facts() *storedpb.Facts {
	return &storedpb.Facts{
		Mid:             int64(s.MID),
		Channel:         s.Channel,
		Version:         int64(s.Version),
		LastRevision:    s.LastRevision,
		LiveRevision:    s.Live.Number,
		LiveText:        int64(s.Live.Text),
		PendingRevision: s.Pending.Number,
		PendingText:     int64(s.Pending.Text),
		Progress:        s.Progress,
		Failure:         s.Failure.stored(),
		RevisedAt:       int64(s.RevisedAt),
		FirstCategoryId: s.FirstCategory,
		Imported:        s.Imported,
		Scheduled:       s.Scheduled,
		Private:         s.Private,
		Locked:          s.Locked,
		TrashedAt:       int64(s.TrashedAt),
		Remover:         s.Remover,
		PurgeAt:         int64(s.PurgeAt),
		Purged:          s.Purged,
		Pristine:        s.Pristine,
		Shared:          s.Shared,
		CreatedAt:       int64(s.CreatedAt),
		UpdatedAt:       int64(s.UpdatedAt),
		PublishedAt:     int64(s.PublishedAt),
		PublishAt:       int64(s.PublishAt),
		RejectReason:    int64(s.RejectReason),
		LockReason:      int64(s.LockReason),
		ShownVersion:    int64(s.ShownVersion),
	}
}

package archive

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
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
		Reject: string(texts[s.RejectReason()]), Lock: string(texts[s.LockReason()]), Failure: string(texts[s.FailureReason()]),
	}}
	var err error
	if s.Live().Exists() {
		a.LiveContent, err = DecodeContent(texts[s.Live().Text])
		a.Content = a.LiveContent
	}
	if s.Pending().Exists() && err == nil {
		a.Content, err = DecodeContent(texts[s.Pending().Text])
	}
	if err == nil {
		a.Content, err = s.loadProducedParts(a.Content, texts)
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

// encodeContent returns the text of a revision. A store cannot tell an empty text from an absent one, so an empty draft's spells out its empty title.
func encodeContent(revision *storedpb.Content) ([]byte, error) {
	text, err := proto.Marshal(revision)
	if len(text) == 0 {
		const title = 1
		text = protowire.AppendString(protowire.AppendTag(nil, title, protowire.BytesType), "")
	}
	return text, err
}

// DecodeState reads a stored snapshot.
func DecodeState(snapshot []byte) (State, error) {
	var facts storedpb.Facts
	if err := proto.Unmarshal(snapshot, &facts); err != nil {
		return State{}, fmt.Errorf("decode the snapshot: %w", err)
	}
	return StateOf(&facts), nil
}

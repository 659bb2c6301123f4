package archive

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
)

// shard keeps an archive as a store does, so that each command is decided on what was stored.
type shard struct {
	t        *testing.T
	given    Given
	snapshot eventlog.Snapshot
	texts    eventlog.Texts
}

func newShard(t *testing.T, cids int) *shard {
	t.Helper()
	flows, err := flow.Parse([]byte("flows: [{name: f, steps: [{name: probe, per: part}, {name: review}]}]"))
	testenv.OK(t, err)
	s := &shard{t: t, given: Given{Next: 1, Now: 1, Flows: flows}, texts: eventlog.Texts{}}
	for cid := range cids {
		s.given.CIDs = append(s.given.CIDs, idgen.CID(cid+1))
	}
	return s
}

func (s *shard) load() *Archive {
	s.t.Helper()
	a, err := Kind.Load(1, s.snapshot, s.texts)
	testenv.OK(s.t, err)
	return a
}

func (s *shard) do(cmd Command) Decision {
	s.t.Helper()
	testenv.OK(s.t, cmd.Validate())
	d, err := Decide(*s.load(), cmd, s.given)
	testenv.OK(s.t, err)
	stored, err := d.Stored()
	testenv.OK(s.t, err)
	for _, event := range stored.Events {
		s.texts[s.given.Next] = event.Text
		s.given.Next++
	}
	s.snapshot, err = stored.State.Snapshot().Encode()
	testenv.OK(s.t, err)
	testenv.Equal(s.t, "what was stored is what was decided", proto.Equal(s.load().Content, d.Content), true)
	return d
}

func TestTheResultsOfManyPartsAreStoredWithoutCopyingThemAllEachTime(t *testing.T) {
	const parts = 200
	s, draft := newShard(t, parts), Input{Content: &storedpb.Content{Title: "A course"}}
	for i := range parts {
		draft.Parts = append(draft.Parts, PartInput{Filename: fmt.Sprint("lesson-", i)})
	}
	s.do(Submit{MID: 1, Input: draft})
	for i := range parts {
		lease := s.do(Claim{Step: "probe", Tasks: 1}).Leases[0]
		s.do(Answer{Lease: lease, Outcome: Completed, Output: &apiv1.TaskOutput{DurationSeconds: float64(i + 1)}})
		if i == parts/2 {
			s.do(Review{Revision: 1, Verdict: apiv1.Verdict_VERDICT_APPROVE})
		}
	}

	// Viewers are given the live text alone.
	live := s.texts[s.load().Shown()]
	shown, err := DecodeContent(live)
	testenv.OK(t, err)
	testenv.Equal(t, "the length that viewers get", secondsOf(shown, 0), parts*(parts+1)/2)
	stored := 0
	for _, text := range s.texts {
		stored += len(text)
	}
	if stored > 2*partsPerLayer*len(live) {
		t.Errorf("the texts take %d bytes for a revision of %d", stored, len(live))
	}
}

func TestResultsCannotOutgrowAReply(t *testing.T) {
	s, draft := newShard(t, 100), Input{Content: &storedpb.Content{Title: "t"}, Parts: []PartInput{{Filename: "f"}}}
	s.do(Submit{MID: 1, Input: draft})
	long := &apiv1.Media{Url: "https://cdn.example/" + strings.Repeat("a", 1900), MimeType: "video/mp4"}
	output := &apiv1.TaskOutput{Renditions: slices.Repeat([]*apiv1.Media{long}, maxRenditions)}
	s.do(Answer{Lease: s.do(Claim{Step: "probe", Tasks: 1}).Leases[0], Outcome: Completed, Output: output})

	draft.Parts = slices.Repeat(draft.Parts, 100)
	_, err := Decide(*s.load(), Edit{Input: draft, Mask: []Field{FieldParts}}, s.given)
	testenv.Equal(t, "the refusal", fault.From(err).Message, "parts would give the archive more than 768 KiB of workers' results")
}

func TestAClaimThatHasLapsedAttachesNothing(t *testing.T) {
	s, id := newShard(t, 1), media.ID(5)
	s.given.Now, s.given.Claims = 100, Claims{id: {File: &storedpb.File{Upload: 5}, Until: 99}}
	_, err := Decide(Archive{}, Submit{MID: 1, Input: Input{Content: &storedpb.Content{Title: "t"}, Parts: []PartInput{{Filename: id.String()}}}}, s.given)
	testenv.Is(t, err, errClaimLapsed)
}

func TestPartsWithOneFilenameOrNoneKeepTheirOwnResults(t *testing.T) {
	for _, filename := range []string{"", "twice.mp4"} {
		a := Archive{Content: &storedpb.Content{Parts: []*storedpb.Part{
			{Cid: 1, Filename: filename, Results: &storedpb.Results{DurationSeconds: 10}},
			{Cid: 2, Filename: filename, Results: &storedpb.Results{DurationSeconds: 20}},
		}}}
		revision := &storedpb.Content{Parts: []*storedpb.Part{{Cid: 2, Filename: filename}, {Cid: 1, Filename: filename}, {Cid: 3}}}
		testenv.OK(t, (&Decision{Archive: a}).attachOwn(revision, nil))
		for i, want := range []int32{20, 10, 0} {
			testenv.Equal(t, "the duration", revision.GetParts()[i].GetDurationSeconds(), want)
		}
	}
}

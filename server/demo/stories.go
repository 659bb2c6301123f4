package demo

import (
	"context"
	"fmt"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// sampleFlow is for the samples alone: the demo has no workers, so what a visitor submits needs only a review.
const sampleFlow = `
flows:
  - name: demo
    channels: [demo]
    steps:
      - {name: transcode, per: part}
      - {name: review, after: [transcode]}
`

// story takes one sample archive through commands, and stops at its first error.
type story struct {
	ctx      context.Context //nolint:containedctx // It lasts for one call of playStories.
	commands *command.Service
	videos   library
	created  int // how many archives
	last     command.Result
}

// playStories gives a creator an archive in every state, each with a history and a timeline.
func playStories(ctx context.Context, store *dbproxy.Store, videos library, mid idgen.MID) error {
	flows, err := flow.Parse([]byte(sampleFlow))
	if err != nil {
		return err
	}
	s := &story{ctx: ctx, videos: videos, commands: command.New(store, command.WithFlows(flows))}
	const approve, reject = apiv1.Verdict_VERDICT_APPROVE, apiv1.Verdict_VERDICT_REJECT

	draft := s.sample(mid, "周末的菜市场（还没剪完）", 1)
	draft.AsDraft = true
	s.create(draft)
	s.submit(mid, "老电影配乐精选", 1, 0).transcode(1).review(approve, "").
		do("reviewer:demo", archive.Lock{Reason: "A rights holder has made a claim."})
	s.submit(mid, "城市骑行：雨后的外滩", 2, 0).transcode(1).
		work(archive.FailedForGood, "the file ends before its last frame")
	s.submit(mid, "新年特辑：一年拍过的猫", 1, 72*time.Hour).transcode(1).review(approve, "")
	s.submit(mid, "The only knife skills you need", 1, 0).transcode(1).review(reject, "The cover shows another channel's logo.")

	// The newest imported archive has counts, and now gets a pending edit.
	if s.last.Err == nil {
		s.last.AID = firstAID
	}
	s.do(creatorOf(mid), archive.Edit{
		Input: archive.Input{Content: &storedpb.Content{Title: "手冲咖啡：从磨豆到注水（字幕版）", Description: "补上了中英字幕，并更正了水温。", Tags: []string{"手冲咖啡", "教程", "字幕"}}},
		Mask:  []archive.Field{archive.FieldTitle, archive.FieldDescription, archive.FieldTags},
	})
	s.submit(mid, "Building a walnut desk, start to finish", 4, 0).transcode(3)
	for i, subject := range subjects {
		s.submit(mid+1+idgen.MID(i%(creators-1)), fmt.Sprintf(titleForms[i%len(titleForms)], subject), 1, 0).transcode(1).review(approve, "")
	}
	return s.last.Err
}

func creatorOf(mid idgen.MID) eventlog.Actor {
	return eventlog.Actor(fmt.Sprint("creator:", int64(mid)))
}

func (s *story) sample(mid idgen.MID, title string, parts int) archive.Submit {
	draft := archive.Input{Content: &storedpb.Content{
		Title: title, Description: descriptions[parts%len(descriptions)], Tags: tags[:2], CategoryId: 1,
		Copyright: int32(apiv1.Copyright_COPYRIGHT_ORIGINAL), CoverUrl: s.videos.nth(mid, s.created).cover,
	}}
	for i := range parts {
		v := s.videos.nth(mid, s.created+i)
		draft.Parts = append(draft.Parts, archive.PartInput{Filename: v.file, Title: new(fmt.Sprint("P", i+1)), Duration: &v.seconds})
	}
	return archive.Submit{MID: mid, Channel: channel, Input: draft}
}

func (s *story) submit(mid idgen.MID, title string, parts int, later time.Duration) *story {
	submit := s.sample(mid, title, parts)
	if later > 0 {
		submit.PublishAt = eventlog.TimeOf(time.Now().Add(later).Truncate(time.Hour))
	}
	return s.create(submit)
}

func (s *story) create(submit archive.Submit) *story {
	if s.last.Err == nil {
		s.last = s.commands.Submit(s.ctx, command.Call{Actor: creatorOf(submit.MID), Origin: eventlog.OriginAPI}, submit)
		s.created++
	}
	return s
}

func (s *story) do(actor eventlog.Actor, cmd archive.Command) *story {
	if s.last.Err == nil {
		s.last = s.commands.Execute(s.ctx, command.Order{Call: command.Call{Actor: actor, Origin: eventlog.OriginAPI}, AID: s.last.AID, Command: cmd})
	}
	return s
}

func (s *story) work(outcome archive.Outcome, message string) {
	for _, lease := range s.do("worker:demo", archive.Claim{Step: "transcode", Tasks: 1}).last.Leases {
		s.do("worker:demo", archive.Answer{Lease: lease, Outcome: outcome, Message: message})
	}
}

func (s *story) transcode(parts int) *story {
	for range parts {
		s.work(archive.Completed, "")
	}
	return s
}

func (s *story) review(verdict apiv1.Verdict, reason string) *story {
	return s.do("reviewer:demo", archive.Review{Revision: s.last.Pending().Number, Verdict: verdict, Reason: reason})
}

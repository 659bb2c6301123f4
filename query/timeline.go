package query

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/replymem"
)

const (
	// maxAttempts is how many of a task's attempts are shown. With the longest reasons, so many still fit 4 MiB.
	maxAttempts = 400
	// About what a span and an attempt take in a reply, beside their texts.
	spanBytes, attemptBytes = 200, 100
	textsPerRead            = 2000
)

// Timeline is a page of the tasks that an archive has had, oldest first.
type Timeline struct {
	archive.State
	Spans    []*flow.Span
	Messages eventlog.Texts // that explain the spans and their ShownAttempts
	More     bool
	Total    int64 // of spans, on all pages
	// The pending revision's tasks, on all pages.
	Tasks, TasksDone int
}

// ShownAttempts returns a span's latest attempts. A creator can retry without end.
func ShownAttempts(span *flow.Span) []flow.Attempt {
	return span.Attempts[max(len(span.Attempts)-maxAttempts, 0):]
}

// Timeline returns up to limit tasks after skipping some, or fewer if their messages are long.
func (q *Archives) Timeline(ctx context.Context, owner idgen.MID, aid idgen.AID, skip int64, limit int) (page Timeline, err error) {
	shard := q.shardOf(aid)
	record, _, err := command.Archives(shard).Record(ctx, aid)
	if err != nil {
		return page, err
	}
	a, err := visible(record, owner)
	if err != nil {
		return page, err
	}
	page.State = a.State
	add := func(spans []*flow.Span) {
		for _, span := range spans {
			page.Total++
			switch {
			case skip > 0:
				skip--
			case len(page.Spans) < limit:
				page.Spans = append(page.Spans, span)
			default:
				page.More = true
			}
		}
	}
	add(uploadSpans(a))
	log := logReader{shard: shard, aid: aid, through: record.Position, streams: [...]streamReader{{entryType: eventlog.TypeChange}, {entryType: eventlog.TypeStep}}}
	var timeline flow.Timeline
	entry, err := log.next(ctx)
	for err == nil && entry.Position != 0 {
		var following eventlog.Entry
		if following, err = log.next(ctx); err == nil {
			err = timeline.Add(entry, following)
		}
		add(timeline.Take())
		entry = following
	}
	if err != nil {
		return page, err
	}
	timeline.Spans(log.now) // It brings the waits and the work of the page's spans up to now.
	page.Tasks, page.TasksDone = timeline.Progress()
	err = page.readMessages(ctx, shard)
	return page, err
}

// uploadStep is what a timeline calls the sending of a part's file.
const uploadStep = "upload"

// uploadSpans returns the uploads of the newest revision's parts, with which a timeline begins.
func uploadSpans(a archive.Archive) (spans []*flow.Span) {
	for _, part := range a.Content.GetParts() {
		if part.GetFile() == nil {
			continue
		}
		began, ended := eventlog.Time(part.GetFile().GetStartedAt()), eventlog.Time(part.GetFile().GetFinishedAt())
		spans = append(spans, &flow.Span{
			Step: uploadStep, CID: part.GetCid(), Revision: a.Working().Number, Current: a.Pending().Exists(), Status: flow.Passed,
			QueuedAt: began, FinishedAt: ended, Work: ended.Std().Sub(began.Std()),
			Attempts: []flow.Attempt{{Actor: eventlog.Actor(fmt.Sprint("creator:", int64(a.MID()))), StartedAt: began, EndedAt: ended, End: storedpb.StepChange_STEP_CHANGE_PASSED}},
		})
	}
	return spans
}

// readMessages ends the page where its messages would make it too large, and reads those before.
func (page *Timeline) readMessages(ctx context.Context, shard *dbproxy.Shard) error {
	sizes := map[eventlog.Position]int{}
	for some := range slices.Chunk(messagesOf(page.Spans), textsPerRead) {
		found, err := shard.TextSizes(ctx, some)
		if err != nil {
			return err
		}
		maps.Copy(sizes, found)
	}
	count, bytes := replymem.Fit(page.Spans, func(span *flow.Span) int {
		size := spanBytes + sizes[span.Message]
		for _, attempt := range ShownAttempts(span) {
			size += attemptBytes + len(attempt.Actor) + sizes[attempt.Message]
		}
		return size
	})
	page.Spans, page.More = page.Spans[:count], page.More || count < len(page.Spans)
	if err := replymem.Reserve(ctx, bytes); err != nil {
		return err
	}

	page.Messages = eventlog.Texts{}
	stored := slices.DeleteFunc(messagesOf(page.Spans), func(text eventlog.Position) bool { return sizes[text] == 0 })
	for some := range slices.Chunk(stored, textsPerRead) {
		texts, err := shard.Texts(ctx, some)
		if err != nil {
			return err
		}
		maps.Copy(page.Messages, texts)
	}
	return nil
}

func messagesOf(spans []*flow.Span) (positions []eventlog.Position) {
	for _, span := range spans {
		positions = append(positions, span.Message)
		for _, attempt := range ShownAttempts(span) {
			positions = append(positions, attempt.Message)
		}
	}
	return positions
}

// logReader reads an archive's changes and steps in the log's order, with a page of each in memory.
type logReader struct {
	shard   *dbproxy.Shard
	aid     idgen.AID
	through eventlog.Position
	streams [2]streamReader
	now     eventlog.Time // by the shard's clock, at the last read
}

type streamReader struct {
	entryType eventlog.Type
	unread    []eventlog.Entry
	after     eventlog.Version // the last that was loaded
	ended     bool
}

// next returns the zero entry at the end.
func (r *logReader) next(ctx context.Context) (eventlog.Entry, error) {
	var first *streamReader
	for i := range r.streams {
		stream := &r.streams[i]
		if len(stream.unread) == 0 && !stream.ended {
			if err := r.load(ctx, stream); err != nil {
				return eventlog.Entry{}, err
			}
		}
		if len(stream.unread) > 0 && (first == nil || stream.unread[0].Position < first.unread[0].Position) {
			first = stream
		}
	}
	if first == nil || first.unread[0].Position > r.through {
		return eventlog.Entry{}, nil
	}
	entry := first.unread[0]
	first.unread = first.unread[1:]
	return entry, nil
}

func (r *logReader) load(ctx context.Context, stream *streamReader) error {
	entries, more, head, err := command.Archives(r.shard).EntryPage(ctx, r.aid, stream.entryType, stream.after)
	if err != nil {
		return err
	}
	stream.unread, stream.ended, r.now = entries, !more, head.Now
	bytes := 0
	for _, entry := range entries {
		stream.after, bytes = entry.Version, bytes+len(entry.Payload)
	}
	return replymem.Reserve(ctx, bytes)
}

package relay

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topicv1"
)

// messageOf encodes an event. If that takes more than room, the message only says where to fetch the data.
func messageOf(ctx context.Context, topic topicv1.Topic, event feed.Event, room int) (*message.Message, error) {
	payload, err := event.Encode()
	if len(payload) > room {
		// One large archive must not stop the partition for good.
		event.Data, event.DataRef = nil, "/v1/topics/"+string(topic)+"/events/"+event.ID+"/data"
		payload, err = event.Encode()
	}
	if err != nil {
		return nil, err
	}
	m := message.NewMessageWithContext(ctx, event.ID, payload)
	m.Metadata[topicv1.ContentTypeHeader], m.Metadata[topicv1.IDHeader], m.Metadata[topicv1.TypeHeader] = topicv1.ContentType, event.ID, string(event.Type)
	if event.Subject != "" {
		m.Metadata[topicv1.AIDHeader] = event.Subject
	}
	if event.Position != 0 {
		m.Metadata[broker.PositionHeader] = strconv.FormatInt(int64(event.Position), 10)
	}
	if event.TraceParent != "" {
		m.Metadata[topicv1.TraceHeader] = event.TraceParent
	}
	return m, nil
}

// formatResume makes a message's broker.ResumeHeader: where its page began, unless it is the page's last, and where it ended.
func formatResume(topic topicv1.Topic, marks ...eventlog.Mark) string {
	texts := make([]string, len(marks))
	for i, mark := range marks {
		texts[i] = feed.FormatCursor(topic, eventlog.Cursor{mark})
	}
	return strings.Join(texts, " ")
}

func parseResume(topic topicv1.Topic, resume string, shards int) (marks []eventlog.Mark, err error) {
	for text := range strings.SplitSeq(resume, " ") {
		cursor, err := feed.ParseCursor(topic, text, shards)
		if err != nil {
			return nil, fmt.Errorf("the broker's last message is not one of ours: %w", err)
		}
		marks = append(marks, cursor[0])
	}
	return marks, nil
}

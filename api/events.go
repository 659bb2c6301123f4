package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events/feed"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
)

const (
	// envelopeBytes is about what an event takes beside its data.
	envelopeBytes = 200

	usualEvents = 100
	maxEvents   = 1000
	// maxWait is below callTimeout. A stream sends an empty page this often.
	maxWait = 50 * time.Second
)

var subscribers = only(auth.Subscriber, auth.Admin)

// Events returns the service that reads topics without a broker.
func Events(f *feed.Feed, verifier *auth.Verifier) Service {
	return Service{
		Desc:   &apiv1.EventService_ServiceDesc,
		Impl:   &eventFeed{feed: f, verifier: verifier},
		Routes: routes(apiv1.RegisterEventServiceHandlerClient, apiv1.NewEventServiceClient),
		Access: map[string]Access{
			"ListEvents": {Roles: subscribers.Roles, Waits: true}, "StreamEvents": subscribers, "GetSnapshot": subscribers, "GetEventData": subscribers,
		},
	}
}

type eventFeed struct {
	apiv1.UnimplementedEventServiceServer
	feed     *feed.Feed
	verifier *auth.Verifier
}

func (s *eventFeed) ListEvents(ctx context.Context, req *apiv1.ListEventsRequest) (*apiv1.ListEventsResponse, error) {
	var bad fault.Fields
	limit := eventLimit(&bad, req.GetPageSize())
	if req.GetWaitSeconds() < 0 {
		bad.Add("wait_seconds", "must not be negative")
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	reader, err := s.open(ctx, req.GetTopic(), req.GetCursor())
	if err != nil {
		return nil, err
	}
	return s.page(ctx, &reader, limit, min(time.Duration(req.GetWaitSeconds())*time.Second, maxWait), req.GetEncoding())
}

func (s *eventFeed) StreamEvents(req *apiv1.StreamEventsRequest, stream grpc.ServerStreamingServer[apiv1.ListEventsResponse]) error {
	ctx := stream.Context()
	reader, err := s.open(ctx, req.GetTopic(), req.GetCursor())
	if err != nil {
		return err
	}
	expires := caller(ctx).Expires
	for wait := time.Duration(0); time.Now().Before(expires); wait = min(maxWait, time.Until(expires)) {
		var (
			page *apiv1.ListEventsResponse
			next feed.Reader
		)
		err := replymem.Retry(ctx, func() (err error) {
			next = feed.Reader{Topic: reader.Topic, Cursor: slices.Clone(reader.Cursor)} // A page that finds no room is read again.
			page, err = s.page(ctx, &next, maxEvents, wait, req.GetEncoding())
			return err
		})
		if errors.Is(err, errOverloaded) { // A stream can wait for longer than a call.
			continue
		} else if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		reader = next
		// Its key may have been retired since the call began.
		if _, err := s.verifier.Verify(ctx, bearerToken(ctx)); err != nil {
			return err
		}
		if err := stream.Send(page); err != nil {
			return err
		}
	}
	return auth.ErrExpired
}

func (s *eventFeed) GetSnapshot(ctx context.Context, req *apiv1.GetSnapshotRequest) (*apiv1.GetSnapshotResponse, error) {
	var bad fault.Fields
	limit := eventLimit(&bad, req.GetPageSize())
	if err := bad.Err(); err != nil {
		return nil, err
	}
	// It reads many archives to find the public ones, however few it gives.
	if err := replymem.Await(ctx, replymem.Page); err != nil {
		return nil, err
	}
	page, err := s.feed.Snapshot(ctx, req.GetPageToken(), limit)
	if err != nil {
		return nil, err
	}
	found, err := cloudEvents(ctx, page.Events, req.GetEncoding())
	return &apiv1.GetSnapshotResponse{Events: found, NextPageToken: page.Token, Cursor: page.Cursor}, err
}

func (s *eventFeed) GetEventData(ctx context.Context, req *apiv1.GetEventDataRequest) (*structpb.Struct, error) {
	topic, err := readableTopic(ctx, req.GetTopic())
	if err != nil {
		return nil, err
	}
	event, err := s.feed.Original(ctx, topic, req.GetId())
	if err != nil {
		return nil, err
	}
	text, err := event.AppendData(nil)
	if err != nil {
		return nil, err
	}
	data := new(structpb.Struct)
	return data, data.UnmarshalJSON(text)
}

func (s *eventFeed) open(ctx context.Context, name, cursor string) (feed.Reader, error) {
	topic, err := readableTopic(ctx, name)
	if err != nil {
		return feed.Reader{}, err
	}
	return s.feed.Open(ctx, topic, cursor)
}

func (s *eventFeed) page(ctx context.Context, reader *feed.Reader, limit int, wait time.Duration, encoding apiv1.Encoding) (*apiv1.ListEventsResponse, error) {
	next, err := s.feed.Next(ctx, reader, limit, wait)
	if err != nil {
		return nil, err
	}
	found, err := cloudEvents(ctx, next, encoding)
	return &apiv1.ListEventsResponse{Events: found, Cursor: feed.FormatCursor(reader.Topic, reader.Cursor)}, err
}

func eventLimit(bad *fault.Fields, pageSize int32) int {
	if pageSize < 0 {
		bad.Add("page_size", "must not be negative")
	}
	return int(min(cmp.Or(pageSize, usualEvents), maxEvents))
}

func readableTopic(ctx context.Context, name string) (topicv1.Topic, error) {
	switch d, known := topicv1.Topic(name).Describe(); {
	case !known:
		return "", fault.BadField("topic", "must be %s, %s or %s", topicv1.PublicTopic, topicv1.ProductionTopic, topicv1.CountsTopic)
	case !mayRead(ctx, d):
		return "", fault.New(fault.Forbidden, "TOPIC_NOT_GRANTED", "%s is only for tokens that name it; see `gaojian token --topics`", d.Topic)
	default:
		return d.Topic, nil
	}
}

func mayRead(ctx context.Context, d topicv1.Description) bool {
	return caller(ctx).Role == auth.Admin || d.OpenTo(caller(ctx).Topics)
}

// cloudEvents makes room first, since events take far more memory once they are spelled out.
func cloudEvents(ctx context.Context, found []topicv1.Event, encoding apiv1.Encoding) (views []*apiv1.CloudEvent, err error) {
	bytes := 0
	for _, e := range found {
		bytes += envelopeBytes + proto.Size(e.Data)
	}
	if encoding != apiv1.Encoding_ENCODING_PROTOBUF {
		bytes *= 2 // for the names of the fields
	}
	if err := replymem.Reserve(ctx, bytes); err != nil {
		return nil, err
	}
	var text []byte
	for _, e := range found {
		view := &apiv1.CloudEvent{
			Specversion: topicv1.SpecVersion, Id: e.ID, Source: e.Source, Type: string(e.Type), Subject: e.Subject,
			Time: timestamppb.New(e.Time), Partition: int32(e.Partition), Datacontenttype: topicv1.DataContentType,
		}
		if e.TraceParent != "" {
			view.Traceparent = new(e.TraceParent)
		}
		if encoding == apiv1.Encoding_ENCODING_PROTOBUF {
			data := new(apiv1.CloudEvent_DataBase64)
			data.DataBase64, err = proto.Marshal(e.Data)
			view.Datacontenttype, view.Payload = "application/protobuf", data
		} else if text, err = e.AppendData(text[:0]); err == nil {
			view.Payload = &apiv1.CloudEvent_Data{Data: new(structpb.Struct)}
			err = view.GetData().UnmarshalJSON(text)
		}
		if err != nil {
			return nil, err
		}
		views = append(views, view)
	}
	return views, nil
}

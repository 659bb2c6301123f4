package api

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/events/relay"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
)

// Topics returns the service that shows topics and steers their groups.
func Topics(r *relay.Relay) Service {
	return Service{
		Desc:   &apiv1.TopicService_ServiceDesc,
		Impl:   &topicAdmin{broker: r.Broker, relay: r},
		Routes: routes(apiv1.RegisterTopicServiceHandlerClient, apiv1.NewTopicServiceClient),
		Access: map[string]Access{
			"ListTopics": subscribers, "ListGroups": subscribers, "ListParked": subscribers, "ReplayParked": subscribers, "ResetGroup": subscribers,
			"TakeOverTopics": admins,
		},
	}
}

type topicAdmin struct {
	apiv1.UnimplementedTopicServiceServer
	broker *broker.Broker
	relay  *relay.Relay
}

func (s *topicAdmin) ListTopics(ctx context.Context, _ *apiv1.ListTopicsRequest) (*apiv1.ListTopicsResponse, error) {
	resp := &apiv1.ListTopicsResponse{Broker: s.broker.Address()}
	for _, d := range topicv1.Catalog() {
		if !mayRead(ctx, d) {
			continue
		}
		topic := &apiv1.Topic{
			Name: string(d.Topic), Summary: d.Summary, Restricted: d.Restricted,
			Stream: s.broker.Names.Stream(d.Topic), Subjects: s.broker.Names.Subject(d.Topic) + ".>",
		}
		for _, t := range d.Types {
			topic.Types = append(topic.Types, string(t))
		}
		if n, err := s.broker.Messages(ctx, d.Topic); err == nil {
			topic.Messages = &n
		} else {
			resp.Problem = fault.From(err).Message
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp, nil
}

func (s *topicAdmin) TakeOverTopics(ctx context.Context, _ *apiv1.TakeOverTopicsRequest) (*apiv1.TakeOverTopicsResponse, error) {
	outcome, err := s.broker.TakeOver(ctx)
	return &apiv1.TakeOverTopicsResponse{Taken: outcome != broker.AlreadyOwned, Emptied: outcome == broker.Emptied}, err
}

func (s *topicAdmin) ListGroups(ctx context.Context, _ *apiv1.ListGroupsRequest) (*apiv1.ListGroupsResponse, error) {
	all, err := s.broker.Groups(ctx)
	resp := new(apiv1.ListGroupsResponse)
	for _, g := range all {
		if _, _, refusal := ownGroup(ctx, string(g.Topic), string(g.Name)); refusal == nil || caller(ctx).Role == auth.Admin {
			resp.Groups = append(resp.Groups, &apiv1.Group{
				Name: string(g.Name), Topic: string(g.Topic), Lag: g.Lag, Parked: g.Parked, Active: g.Active,
				Expired: g.Expired, Restarted: g.Restarted, Incomplete: g.Incomplete,
			})
		}
	}
	return resp, err
}

func (s *topicAdmin) ListParked(ctx context.Context, req *apiv1.ListParkedRequest) (*apiv1.ListParkedResponse, error) {
	topic, group, err := ownGroup(ctx, req.GetTopic(), req.GetGroup())
	if err != nil {
		return nil, err
	}
	after, err := strconv.ParseUint("0"+req.GetPageToken(), 10, 63)
	if err != nil {
		return nil, eventlog.ErrBadCursor
	}
	parked, err := s.broker.Parked(ctx, topic, group, after, usualEvents)
	resp := new(apiv1.ListParkedResponse)
	for _, p := range parked {
		event := &apiv1.ParkedEvent{Id: p.ID, Type: string(p.Type), Error: p.Error, ParkedAt: timestamppb.New(p.At)}
		if p.AID != 0 {
			event.Subject = p.AID.String()
		}
		resp.Events = append(resp.Events, event)
	}
	if len(parked) == usualEvents {
		resp.NextPageToken = strconv.FormatUint(parked[len(parked)-1].Sequence, 10)
	}
	return resp, err
}

func (s *topicAdmin) ReplayParked(ctx context.Context, req *apiv1.ReplayParkedRequest) (*apiv1.ReplayParkedResponse, error) {
	topic, group, err := ownGroup(ctx, req.GetTopic(), req.GetGroup())
	if err != nil {
		return nil, err
	}
	if req.GetDiscard() {
		count, err := s.broker.Discard(ctx, topic, group, req.GetEventId())
		return &apiv1.ReplayParkedResponse{Count: count}, err
	}
	done, err := s.relay.Replay(ctx, topic, group, req.GetEventId())
	return &apiv1.ReplayParkedResponse{Count: done.Replayed, Superseded: done.Superseded}, err
}

func (s *topicAdmin) ResetGroup(ctx context.Context, req *apiv1.ResetGroupRequest) (*apiv1.ResetGroupResponse, error) {
	if _, err := readableTopic(ctx, req.GetTopic()); err != nil {
		return nil, err
	}
	topic, group, err := ownGroup(ctx, req.GetTopic(), req.GetGroup())
	if err != nil {
		return nil, err
	}
	var to time.Time
	switch req.GetTo() {
	case "beginning":
	case "now":
		to = time.Now()
	default:
		if to, err = time.Parse(time.RFC3339, req.GetTo()); err != nil || time.Until(to) > 0 {
			return nil, fault.BadField("to", "must be beginning, now, or a past time such as 2026-01-31T08:00:00Z")
		}
	}
	incomplete, err := s.broker.Reset(ctx, topic, group, to)
	return &apiv1.ResetGroupResponse{Incomplete: incomplete}, err
}

// ownGroup checks that the caller may steer a group on a topic.
func ownGroup(ctx context.Context, topicName, groupName string) (topic topicv1.Topic, group topicv1.Group, err error) {
	admin := caller(ctx).Role == auth.Admin
	topic, group = topicv1.Topic(topicName), topicv1.Group(groupName)
	if !admin || topic != topicv1.InteractionsTopic {
		if _, err := readableTopic(ctx, topicName); err != nil {
			return "", "", err
		}
	}
	if group.Validate() != nil || !admin && !group.OwnedBy(caller(ctx).Subject) {
		return "", "", broker.ErrNoGroup
	}
	return topic, group, nil
}

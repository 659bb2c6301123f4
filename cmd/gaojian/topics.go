package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type topicsCmd struct {
	List topicsListCmd `cmd:"" default:"withargs" help:"List the topics."`
	Tail topicsTailCmd `cmd:"" help:"Print a topic's events as they happen."`

	TakeOver topicsTakeOverCmd `cmd:"" help:"Take the broker's streams from the store that has them. Unless one store was restored from the other, this empties them."`
}

type topicsListCmd struct{ remoteReport }

func (c *topicsListCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewTopicServiceClient(conn).ListTopics, new(apiv1.ListTopicsRequest), func(p *printer, resp *apiv1.ListTopicsResponse) {
		p.line("Broker: %s", cmp.Or(resp.GetBroker(), "down"))
		if problem := resp.GetProblem(); problem != "" {
			p.line("Problem: %s", problem)
		}
		p.line("")
		p.row("TOPIC", "EVENTS", "STREAM", "CARRIES")
		for _, topic := range resp.GetTopics() {
			p.row(topic.GetName(), either(topic.Messages == nil, "?", fmt.Sprint(topic.GetMessages())), topic.GetStream(), topic.GetSummary())
		}
	})
}

type topicsTakeOverCmd struct{ remoteReport }

func (c *topicsTakeOverCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewTopicServiceClient(conn).TakeOverTopics, new(apiv1.TakeOverTopicsRequest), func(p *printer, resp *apiv1.TakeOverTopicsResponse) {
		switch {
		case resp.GetEmptied():
			p.line("Took the streams from an unrelated store. Its events, groups and uncounted interactions are gone.")
		case resp.GetTaken():
			p.line("Took the streams from another copy of this store. Groups and uncounted interactions are kept.")
		default:
			p.line("The streams are this store's already.")
		}
	})
}

type topicsTailCmd struct {
	remoteReport
	Topic string   `arg:"" optional:"" default:"archive.public.v1" help:"The topic (default: ${default})."`
	From  string   `default:"now" help:"now, beginning, or a cursor."`
	Type  []string `help:"Only events of these types."`
	Count int      `short:"n" help:"Stop after this many events."`
}

func (c *topicsTailCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.StreamEventsRequest{Topic: c.Topic, Cursor: c.From}
	if c.From == "beginning" {
		req.Cursor = ""
	}
	for {
		err := c.follow(e, conn, req)
		if e.Err() != nil {
			return nil //nolint:nilerr // An interrupt is how a tail ends.
		}
		// A server that shuts down ends its streams; the next call waits for it to be back.
		if code := status.Code(err); code != codes.Canceled && code != codes.Unavailable {
			return err
		}
		if _, err := rpc.Retrying(apiv1.NewEventServiceClient(conn).ListEvents)(e, &apiv1.ListEventsRequest{Topic: c.Topic, Cursor: req.GetCursor(), PageSize: 1}); err != nil {
			return err
		}
	}
}

// follow prints events until Count is reached, and keeps the request's cursor up to date.
func (c *topicsTailCmd) follow(e *env, conn *grpc.ClientConn, req *apiv1.StreamEventsRequest) error {
	stream, err := apiv1.NewEventServiceClient(conn).StreamEvents(e, req)
	for err == nil {
		var page *apiv1.ListEventsResponse
		page, err = stream.Recv()
		for _, event := range page.GetEvents() {
			if len(c.Type) > 0 && !slices.Contains(c.Type, event.GetType()) {
				continue
			}
			if err := c.print(e, event); err != nil {
				return err
			}
			c.Count--
			if c.Count == 0 {
				return nil
			}
		}
		req.Cursor = cmp.Or(page.GetCursor(), req.GetCursor())
	}
	return err
}

func (c *topicsTailCmd) print(e *env, event *apiv1.CloudEvent) error {
	if c.JSON {
		return e.printJSON(event)
	}
	text := func(field string) string { return event.GetData().GetFields()[field].GetStringValue() }
	detail := fmt.Sprintf("%-10s  %s", strings.ToLower(strings.TrimPrefix(text("cause"), "CAUSE_")), text("title"))
	if text("view") != "" {
		detail = fmt.Sprintf("%s views, %s likes", text("view"), text("like"))
	}
	_, err := fmt.Fprintln(e.stdout, printable(fmt.Sprintf("%s  %-21s  %s  %s", localTime(event.GetTime()), event.GetType(), text("bvid"), strings.TrimSpace(detail))))
	return err
}

type groupsCmd struct {
	List    groupsListCmd    `cmd:"" default:"withargs" help:"List the groups, with their lag."`
	Parked  groupsParkedCmd  `cmd:"" help:"List the events that a group gave up on."`
	Replay  groupsReplayCmd  `cmd:"" help:"Hand a group its parked events again, and drop those that are superseded."`
	Discard groupsDiscardCmd `cmd:"" help:"Drop a group's parked events."`
	Reset   groupsResetCmd   `cmd:"" help:"Move a group to another point in its topic."`
}

type groupsListCmd struct{ remoteReport }

func (c *groupsListCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, rpc.Retrying(apiv1.NewTopicServiceClient(conn).ListGroups), new(apiv1.ListGroupsRequest), func(p *printer, resp *apiv1.ListGroupsResponse) {
		p.row("GROUP", "TOPIC", "LAG", "PARKED", "STATE")
		for _, g := range resp.GetGroups() {
			state := either(g.GetActive(), "running", "stopped")
			if g.GetExpired() {
				state = "expired"
			}
			if g.GetRestarted() {
				state += ", restarted after a loss"
			}
			if g.GetIncomplete() {
				state += ", lacks the oldest events"
			}
			p.row(g.GetName(), g.GetTopic(), g.GetLag(), g.GetParked(), state)
		}
	})
}

// oneGroup is the arguments of the commands on one group.
type oneGroup struct {
	remoteReport
	Group string `arg:"" help:"The group's name."`
	Topic string `help:"Its topic, if it reads several."`
}

// ProvideTopics is called by Kong, for a Run method that takes the topic service. It also finds the group, and sets Topic.
func (c *oneGroup) ProvideTopics(e *env, conn *grpc.ClientConn) (apiv1.TopicServiceClient, error) {
	topics := apiv1.NewTopicServiceClient(conn)
	all, err := rpc.Retrying(topics.ListGroups)(e, new(apiv1.ListGroupsRequest))
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all.GetGroups(), func(g *apiv1.Group) bool {
		return g.GetName() != c.Group || c.Topic != "" && g.GetTopic() != c.Topic
	})
	if len(found) == 0 {
		return nil, errors.New("there is no such group; `gaojian groups` lists them")
	} else if len(found) > 1 {
		return nil, errors.New("the group reads several topics; name one with --topic")
	}
	c.Topic = found[0].GetTopic()
	return topics, nil
}

type groupsParkedCmd struct{ oneGroup }

func (c *groupsParkedCmd) Run(e *env, topics apiv1.TopicServiceClient) error {
	req := &apiv1.ListParkedRequest{Group: c.Group, Topic: c.Topic}
	events, err := rpc.All(e, rpc.Retrying(topics.ListParked), req, &req.PageToken, (*apiv1.ListParkedResponse).GetEvents)
	if err != nil {
		return err
	}
	return c.report(e, &apiv1.ListParkedResponse{Events: events}, func(p *printer) {
		p.row("PARKED", "EVENT", "TYPE", "AID", "ERROR")
		for _, event := range events {
			p.row(localTime(event.GetParkedAt()), event.GetId(), event.GetType(), event.GetSubject(), event.GetError())
		}
	})
}

type groupsReplayCmd struct {
	oneGroup
	Event string `placeholder:"ID" help:"Only this event."`
}

func (c *groupsReplayCmd) Run(e *env, topics apiv1.TopicServiceClient) error {
	return c.unpark(e, topics, false)
}

type groupsDiscardCmd struct{ groupsReplayCmd }

func (c *groupsDiscardCmd) Run(e *env, topics apiv1.TopicServiceClient) error {
	return c.unpark(e, topics, true)
}

func (c *groupsReplayCmd) unpark(e *env, topics apiv1.TopicServiceClient, discard bool) error {
	resp, err := topics.ReplayParked(e, &apiv1.ReplayParkedRequest{Group: c.Group, Topic: c.Topic, EventId: c.Event, Discard: discard})
	if err != nil {
		return err
	} else if c.Event != "" && resp.GetCount()+resp.GetSuperseded() == 0 {
		return errors.New("the group has no parked event with that id")
	}
	return c.report(e, resp, func(p *printer) {
		p.line("%s %d of %s's events.", either(discard, "Discarded", "Replayed"), resp.GetCount(), c.Group)
		if n := resp.GetSuperseded(); n > 0 {
			p.line("Dropped %d that later events had superseded.", n)
		}
	})
}

type groupsResetCmd struct {
	oneGroup
	Point string `name:"to" required:"" placeholder:"WHEN" help:"beginning, now, or a time such as 2026-01-31T08:00:00Z."`
}

func (c *groupsResetCmd) Run(e *env, topics apiv1.TopicServiceClient) error {
	return ask(e, c.output, topics.ResetGroup, &apiv1.ResetGroupRequest{Group: c.Group, Topic: c.Topic, To: c.Point}, func(p *printer, resp *apiv1.ResetGroupResponse) {
		p.line("%s now reads %s from %s.", c.Group, c.Topic, c.Point)
		if resp.GetIncomplete() {
			p.line("The broker no longer has the topic's oldest events, so take a snapshot.")
		}
	})
}

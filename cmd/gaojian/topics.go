package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// TopicCommands are for those who subscribe, and those who help them.
type TopicCommands struct {
	Topics topicsCmd `cmd:"" help:"List the topics, and watch their events."`
	Groups groupsCmd `cmd:"" help:"Show subscribers' lag and parked events; replay and reset."`
}

type topicsCmd struct {
	List topicsListCmd `cmd:"" default:"withargs" help:"List the topics."`
	Tail topicsTailCmd `cmd:"" help:"Print a topic's events as they happen."`

	TakeOver topicsTakeOverCmd `cmd:"" help:"Take the broker's streams from the store that has them. Unless one store was restored from the other, this empties them."`
}

type topicsListCmd struct {
	remote
	output
}

func (c *topicsListCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		resp, err := apiv1.NewTopicServiceClient(conn).ListTopics(e, new(apiv1.ListTopicsRequest))
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(resp)
		}
		e.printf("Broker: %s\n", printable(cmp.Or(resp.GetBroker(), "down")))
		if problem := resp.GetProblem(); problem != "" {
			e.printf("Problem: %s\n", printable(problem))
		}
		e.printf("\n")
		t := e.table("TOPIC", "EVENTS", "STREAM", "CARRIES")
		for _, topic := range resp.GetTopics() {
			held := "?"
			if topic.Messages != nil {
				held = strconv.FormatInt(topic.GetMessages(), 10)
			}
			t.row(topic.GetName(), held, topic.GetStream(), topic.GetSummary())
		}
		return t.Flush()
	})
}

type topicsTakeOverCmd struct {
	remote
	output
}

func (c *topicsTakeOverCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		switch resp, err := apiv1.NewTopicServiceClient(conn).TakeOverTopics(e, new(apiv1.TakeOverTopicsRequest)); {
		case err != nil:
			return err
		case c.JSON:
			return e.printJSON(resp)
		case resp.GetEmptied():
			e.printf("Took the streams from an unrelated store. Its events, groups and uncounted interactions are gone.\n")
		case resp.GetTaken():
			e.printf("Took the streams from another copy of this store. Groups and uncounted interactions are kept.\n")
		default:
			e.printf("The streams are this store's already.\n")
		}
		return nil
	})
}

type topicsTailCmd struct {
	remote
	output
	Topic string   `arg:"" optional:"" default:"archive.public.v1" help:"The topic (default: ${default})."`
	From  string   `default:"now" help:"now, beginning, or a cursor."`
	Type  []string `help:"Only events of these types."`
	Count int      `short:"n" help:"Stop after this many events."`
}

func (c *topicsTailCmd) Run(e *env) error {
	req := &apiv1.StreamEventsRequest{Topic: c.Topic, Cursor: c.From}
	if c.From == "beginning" {
		req.Cursor = ""
	}
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		for {
			err := c.follow(e, conn, req)
			if e.Err() != nil {
				return nil //nolint:nilerr // An interrupt is how a tail ends.
			}
			// A server that shuts down ends its streams; the next call waits for it to be back.
			if code := status.Code(err); code != codes.Canceled && code != codes.Unavailable {
				return err
			}
			if _, err := retrying(e, apiv1.NewEventServiceClient(conn).ListEvents, &apiv1.ListEventsRequest{Topic: c.Topic, Cursor: req.GetCursor(), PageSize: 1}); err != nil {
				return err
			}
		}
	})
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
			if c.Count--; c.Count == 0 {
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

type groupsListCmd struct {
	remote
	output
}

func (c *groupsListCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		resp, err := retrying(e, apiv1.NewTopicServiceClient(conn).ListGroups, new(apiv1.ListGroupsRequest))
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(resp)
		}
		t := e.table("GROUP", "TOPIC", "LAG", "PARKED", "STATE")
		for _, g := range resp.GetGroups() {
			state := "stopped"
			if g.GetExpired() {
				state = "expired"
			} else if g.GetActive() {
				state = "running"
			}
			if g.GetRestarted() {
				state += ", restarted after a loss"
			}
			if g.GetIncomplete() {
				state += ", lacks the oldest events"
			}
			t.row(g.GetName(), g.GetTopic(), g.GetLag(), g.GetParked(), state)
		}
		return t.Flush()
	})
}

// oneGroup is the arguments of the commands on one group.
type oneGroup struct {
	remote
	output
	Group string `arg:"" help:"The group's name."`
	Topic string `help:"Its topic, if it reads several."`
}

// with finds the group's topic and runs a command on it.
func (c *oneGroup) with(e *env, command func(apiv1.TopicServiceClient) error) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		service := apiv1.NewTopicServiceClient(conn)
		all, err := retrying(e, service.ListGroups, new(apiv1.ListGroupsRequest))
		if err != nil {
			return err
		}
		switch found := slices.DeleteFunc(all.GetGroups(), func(g *apiv1.Group) bool {
			return g.GetName() != c.Group || c.Topic != "" && g.GetTopic() != c.Topic
		}); len(found) {
		case 0:
			return errors.New("there is no such group; `gaojian groups` lists them")
		case 1:
			c.Topic = found[0].GetTopic()
			return command(service)
		default:
			return errors.New("the group reads several topics; name one with --topic")
		}
	})
}

type groupsParkedCmd struct{ oneGroup }

func (c *groupsParkedCmd) Run(e *env) error {
	return c.with(e, func(service apiv1.TopicServiceClient) error {
		all := new(apiv1.ListParkedResponse)
		for req := (&apiv1.ListParkedRequest{Group: c.Group, Topic: c.Topic}); ; {
			page, err := retrying(e, service.ListParked, req)
			if err != nil {
				return err
			}
			if all.Events, req.PageToken = append(all.Events, page.GetEvents()...), page.GetNextPageToken(); req.GetPageToken() == "" {
				break
			}
		}
		if c.JSON {
			return e.printJSON(all)
		}
		t := e.table("PARKED", "EVENT", "TYPE", "AID", "ERROR")
		for _, p := range all.GetEvents() {
			t.row(localTime(p.GetParkedAt()), p.GetId(), p.GetType(), p.GetSubject(), p.GetError())
		}
		return t.Flush()
	})
}

type groupsReplayCmd struct {
	oneGroup
	Event string `placeholder:"ID" help:"Only this event."`
}

func (c *groupsReplayCmd) Run(e *env) error { return c.unpark(e, false, "Replayed") }

type groupsDiscardCmd struct{ groupsReplayCmd }

func (c *groupsDiscardCmd) Run(e *env) error { return c.unpark(e, true, "Discarded") }

func (c *groupsReplayCmd) unpark(e *env, discard bool, did string) error {
	return c.with(e, func(service apiv1.TopicServiceClient) error {
		resp, err := service.ReplayParked(e, &apiv1.ReplayParkedRequest{Group: c.Group, Topic: c.Topic, EventId: c.Event, Discard: discard})
		switch {
		case err != nil:
			return err
		case c.Event != "" && resp.GetCount()+resp.GetSuperseded() == 0:
			return errors.New("the group has no parked event with that id")
		case c.JSON:
			return e.printJSON(resp)
		}
		e.printf("%s %d of %s's events.\n", did, resp.GetCount(), c.Group)
		if n := resp.GetSuperseded(); n > 0 {
			e.printf("Dropped %d that later events had superseded.\n", n)
		}
		return nil
	})
}

type groupsResetCmd struct {
	oneGroup
	Point string `name:"to" required:"" placeholder:"WHEN" help:"beginning, now, or a time such as 2026-01-31T08:00:00Z."`
}

func (c *groupsResetCmd) Run(e *env) error {
	return c.with(e, func(service apiv1.TopicServiceClient) error {
		resp, err := service.ResetGroup(e, &apiv1.ResetGroupRequest{Group: c.Group, Topic: c.Topic, To: c.Point})
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(resp)
		}
		e.printf("%s now reads %s from %s.\n", c.Group, c.Topic, c.Point)
		if resp.GetIncomplete() {
			e.printf("The broker no longer has the topic's oldest events, so take a snapshot.\n")
		}
		return nil
	})
}

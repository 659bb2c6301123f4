// Package storedpb is the messages that the shards store for archives. They are private: topics are the contract with other teams.
//
// A stored message is cloned and changed, never rebuilt field by field, so that it keeps the fields that a newer program wrote.
package storedpb

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// EventOf decodes the payload of an archive's entry of eventlog.TypeChange. A change that this
// version does not know is an error, so that no reader skips it.
func EventOf(e eventlog.Entry) (*Event, error) {
	event := new(Event)
	if err := proto.Unmarshal(e.Payload, event); err != nil {
		return nil, fmt.Errorf("decode the event at position %d: %w", e.Position, err)
	}
	if event.GetChange() == nil {
		return nil, fmt.Errorf("the event at position %d is of an unknown type; a newer version may have written it", e.Position)
	}
	return event, nil
}

// StepEventOf decodes the payload of an archive's entry of eventlog.TypeStep.
func StepEventOf(e eventlog.Entry) (*StepEvent, error) {
	event := new(StepEvent)
	if err := proto.Unmarshal(e.Payload, event); err != nil {
		return nil, fmt.Errorf("decode the step at position %d: %w", e.Position, err)
	}
	if _, known := StepChange_name[int32(event.GetChange())]; !known || event.GetChange() == StepChange_STEP_CHANGE_UNSPECIFIED {
		return nil, fmt.Errorf("the step at position %d is of an unknown type; a newer version may have written it", e.Position)
	}
	return event, nil
}

// Change is any of the changes that an Event can hold.
type Change = isEvent_Change

// Type returns the name of the event's change, such as "edit_discarded".
func (x *Event) Type() string { return string(x.changeField().Name()) }

// Understood reports whether this program knows every field of the event and of its change, and so can tell what follows from it.
func (x *Event) Understood() bool {
	return !hasUnknown(x) && !hasUnknown(x.ProtoReflect().Get(x.changeField()).Message().Interface())
}

func (x *Event) changeField() protoreflect.FieldDescriptor {
	message := x.ProtoReflect()
	return message.WhichOneof(message.Descriptor().Oneofs().ByName("change"))
}

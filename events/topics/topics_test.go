package topics

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/events/topicv1"
)

func TestEveryStoredChangeHasACause(t *testing.T) {
	changes := new(events.Event).ProtoReflect().Descriptor().Oneofs().ByName("change").Fields()
	for i := range changes.Len() {
		event := new(events.Event)
		event.ProtoReflect().Mutable(changes.Get(i))
		if causeOf(event) == topicv1.Cause_CAUSE_UNSPECIFIED {
			t.Errorf("%s has no cause", event.Type())
		}
	}
}

// The payloads convert these by number.
func TestThePayloadsEnumsMatchTheAPIs(t *testing.T) {
	for _, pair := range [][2]protoreflect.Enum{{apiv1.State(0), topicv1.State(0)}, {apiv1.Copyright(0), topicv1.Copyright(0)}} {
		values := pair[0].Descriptor().Values()
		for i := range values.Len() {
			want := values.Get(i)
			if got := pair[1].Descriptor().Values().ByNumber(want.Number()); got == nil || got.Name() != want.Name() {
				t.Errorf("topic.proto lacks %s = %d", want.Name(), want.Number())
			}
		}
	}
}

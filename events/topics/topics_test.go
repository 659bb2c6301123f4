package topics

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestEveryStoredChangeHasACause(t *testing.T) {
	changes := new(storedpb.Event).ProtoReflect().Descriptor().Oneofs().ByName("change").Fields()
	for i := range changes.Len() {
		event := new(storedpb.Event)
		event.ProtoReflect().Mutable(changes.Get(i))
		if causeOf(event) == topicv1.Cause_CAUSE_UNSPECIFIED && event.GetDrafted() == nil { // No topic tells of a draft.
			t.Errorf("%s has no cause", event.Type())
		}
	}
}

// The payloads convert these by number.
func TestThePayloadsEnumsMatchTheAPIs(t *testing.T) {
	for _, pair := range [][2]protoreflect.Enum{
		{apiv1.State(0), topicv1.State(0)}, {apiv1.Copyright(0), topicv1.Copyright(0)}, {apiv1.StepStatus(0), topicv1.StepStatus(0)},
	} {
		values := pair[0].Descriptor().Values()
		for i := range values.Len() {
			want := values.Get(i)
			if want.Name() == "STATE_DRAFT" {
				continue
			}
			if got := pair[1].Descriptor().Values().ByNumber(want.Number()); got == nil || got.Name() != want.Name() {
				t.Errorf("topic.proto lacks %s = %d", want.Name(), want.Number())
			}
		}
	}
}

func TestStepsAppearOnlyOnTheProductionTopic(t *testing.T) {
	for change, told := range map[storedpb.StepChange]bool{storedpb.StepChange_STEP_CHANGE_CLAIMED: true, storedpb.StepChange_STEP_CHANGE_EXTENDED: false} {
		payload, err := proto.Marshal(&storedpb.StepEvent{
			Change: change, Tasks: []*storedpb.Task{{Step: "transcode", Cid: 7, Status: storedpb.TaskStatus_TASK_STATUS_RUNNING, Attempts: 2, Lease: 99}},
		})
		testenv.OK(t, err)
		c, err := Decode(eventlog.Mark{}, []eventlog.Entry{{Position: 1, Type: eventlog.TypeStep, Stream: archive.Kind.Stream(5), Payload: payload}})
		testenv.OK(t, err)
		testenv.Equal(t, "on the public topic", c[0].On(topicv1.PublicTopic), false)
		testenv.Equal(t, "on the production topic", c[0].On(topicv1.ProductionTopic), told)
		event, err := c[0].Event(topicv1.ProductionTopic, nil)
		testenv.OK(t, err)
		want := &topicv1.StepChange{Aid: 5, Bvid: c[0].AID.BVID(), Tasks: []*topicv1.Task{{Step: "transcode", Cid: 7, Status: topicv1.StepStatus_STEP_STATUS_RUNNING, Attempts: 2}}}
		if event.Type != topicv1.TypeStepChanged || !proto.Equal(event.Data, want) {
			t.Errorf("got %v", event)
		}
	}
}

func TestASnapshotHasTheLanguage(t *testing.T) {
	open := archive.StateOf(&storedpb.Facts{Version: 1, LiveRevision: 1, LiveText: 1})
	event := Snapshot(0, archive.Archive{AID: 5, State: open, LiveContent: &storedpb.Content{Language: "en"}})
	testenv.Equal(t, "language", event.Data.(*topicv1.PublicArchive).GetLanguage(), "en")
}

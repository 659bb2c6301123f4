package flow_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestExample(t *testing.T) {
	text, err := os.ReadFile("../../deploy/flows.yaml")
	testenv.OK(t, err)
	flows, err := flow.Parse(text)
	testenv.OK(t, err)
	testenv.Equal(t, "a partner's priority", flows.Choose("partner", 1).GetPriority(), 10)
	var got string
	for _, step := range flows.Choose("web", 1).GetSteps() {
		got += fmt.Sprintln(step.GetName(), step.GetPerPart(), step.GetAfter())
	}
	testenv.Equal(t, "steps", got, "transcode true []\ncopyright true []\nreview false []\ndistribute false [copyright review transcode]\n")
}

func TestChoose(t *testing.T) {
	flows, err := flow.Parse([]byte("\ufeffflows:\r\n- {name: both, channels: [tv], categories: [3], steps: [{name: review}]}\r\n- {name: music, categories: [3, 4], steps: [{name: review}]}"))
	testenv.OK(t, err)
	testenv.Equal(t, "tv, 3", flows.Choose("tv", 3).GetName(), "both")
	testenv.Equal(t, "tv, 4", flows.Choose("tv", 4).GetName(), "music")
	testenv.Equal(t, "tv, 5", flows.Choose("tv", 5), nil)
}

func withSteps(steps string) string { return "flows: [{name: f, steps: [" + steps + "]}]" }

var badFiles = map[string]string{
	"": "no flows",
	withSteps("{name: a, after: [b]}, {name: b, after: [c]}, {name: c, after: [b]}"): `flow "f": its steps form a cycle: b after c after b`,
	withSteps("{name: review, after: [review]}"):                                     "cycle: review after review",
	withSteps("{name: review, after: [transcod]}"):                                   `step "review" comes after the unknown step "transcod"`,
	withSteps("{name: a, retry: 3}"):                                                 "field retry not found",
	withSteps("{name: a}, {name: a}"):                                                `two steps named "a"`,
	withSteps("{name: a}"):                                                           `needs a step named "review"`,
	withSteps("{name: Big}"):                                                         `step "Big": its name`,
	withSteps("{name: a, timeout: 30}"):                                              "time.Duration",
	withSteps("{name: a, timeout: 0s}"):                                              `step "a": timeout must be`,
	withSteps("{name: a, retries: -1}"):                                              "retries must be",
	withSteps("{name: a, per: file}"):                                                "archive or part",
	withSteps("{name: a, on_failure: ignore}"):                                       "fail or skip",
	withSteps("{name: a, inputs: [cover]}"):                                          `input "cover"`,
	withSteps("{name: review, on_failure: skip}"):                                    "takes no setting",
	withSteps("{name: review}") + "\n---\nflows: []":                                 "second YAML document",
	"flows: [{name: f, categories: , steps: [{name: review}]}]":                      "categories with no list",
	"flows: [{name: f, channels: [], steps: [{name: review}]}]":                      "matches nothing",
	"flows: [{name: f, steps: [{name: review}]}, {name: g}]":                         `flow "g": it can never be chosen`,
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	for text, want := range badFiles {
		if _, err := flow.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", text, err, want)
		}
	}
}

// Whatever is accepted can be planned, and has something to start with.
func FuzzParse(f *testing.F) {
	for text := range badFiles {
		f.Add(text)
	}
	f.Add(withSteps("{name: review, after: [a]}, {name: a, per: part, inputs: [tags]}"))
	f.Fuzz(func(t *testing.T, text string) {
		flows, _ := flow.Parse([]byte(text))
		if chosen := flows.Choose("", 0); chosen != nil {
			run := flow.Plan(chosen, flow.Revision{Number: 1, Content: &storedpb.Content{Parts: []*storedpb.Part{{Cid: 1}}}}, 1).GetPlan()
			testenv.Equal(t, "the first task", run.GetTasks()[0].GetStatus(), flow.Waiting)
		}
	})
}

func TestStoredStatusesAreTheAPIs(t *testing.T) {
	for number, name := range storedpb.TaskStatus_name {
		testenv.Equal(t, "status", apiv1.StepStatus_name[number], strings.Replace(name, "TASK_", "STEP_", 1))
	}
}

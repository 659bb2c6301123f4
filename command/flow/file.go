package flow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
)

// The limits and defaults of a flow file.
const (
	maxSteps   = 32
	maxRetries = 100
	maxPeriod  = 7 * 24 * time.Hour

	defaultTimeout = time.Hour
	defaultLease   = time.Minute
	defaultBackoff = 10 * time.Second
	defaultRetries = 3
)

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`)

// NameRule says which names ValidName accepts.
const NameRule = "must be 1 to 32 lower-case letters, digits, - and _, starting with a letter"

// ValidName reports whether a flow or a step may have that name.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Set is the flows of a file. The zero value sends everything to the default flow.
type Set struct{ routes []route }

type route struct {
	channels   []string
	categories []int32
	flow       *storedpb.Flow
}

// Choose returns the first flow that matches, or nil for the default flow: one
// review, which needs no run.
func (s Set) Choose(channel string, category int32) *storedpb.Flow {
	for _, r := range s.routes {
		if (r.channels == nil || slices.Contains(r.channels, channel)) && (r.categories == nil || slices.Contains(r.categories, category)) {
			return r.flow
		}
	}
	return nil
}

// Equal reports whether two sets treat every archive alike, however their files were laid out.
func (s Set) Equal(other Set) bool {
	return slices.EqualFunc(s.routes, other.routes, func(a, b route) bool {
		return slices.Equal(a.channels, b.channels) && slices.Equal(a.categories, b.categories) && proto.Equal(a.flow, b.flow)
	})
}

// Has reports whether any flow has a step of that name.
func (s Set) Has(step string) bool {
	return slices.ContainsFunc(s.routes, func(r route) bool { return stepOf(r.flow, step) != nil })
}

type fileSpec struct {
	Flows []flowSpec `yaml:"flows"`
}

type flowSpec struct {
	Name       string     `yaml:"name"`
	Channels   []string   `yaml:"channels"`
	Categories []int32    `yaml:"categories"`
	Priority   int16      `yaml:"priority"`
	Steps      []stepSpec `yaml:"steps"`
}

type stepSpec struct {
	Name      string         `yaml:"name"`
	Per       string         `yaml:"per"`
	After     []string       `yaml:"after"`
	Inputs    []string       `yaml:"inputs"`
	Timeout   *time.Duration `yaml:"timeout"`
	Lease     *time.Duration `yaml:"lease"`
	Retries   *int32         `yaml:"retries"`
	Backoff   *time.Duration `yaml:"backoff"`
	OnFailure string         `yaml:"on_failure"`
}

// Parse reads a flow file. An error names the flow and the step that are wrong.
func Parse(text []byte) (Set, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var file fileSpec
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return Set{}, err
	}
	if len(file.Flows) == 0 {
		return Set{}, errors.New("there are no flows; list them under the key flows")
	}
	if err := decoder.Decode(new(fileSpec)); !errors.Is(err, io.EOF) {
		return Set{}, errors.New("there is a second YAML document; list all the flows in one")
	}

	// A key with nothing after it decodes as if it were left out, and so would match every archive.
	var written struct{ Flows []map[string]yaml.Node }
	if err := yaml.Unmarshal(text, &written); err != nil {
		return Set{}, err
	}
	for _, keys := range written.Flows {
		for _, key := range []string{"channels", "categories"} {
			if value, given := keys[key]; given && value.ShortTag() == "!!null" {
				return Set{}, fmt.Errorf("a flow has %s with no list, which matches nothing; leave the key out to match all", key)
			}
		}
	}

	var set Set
	for _, spec := range file.Flows {
		flow, err := spec.build(set)
		if err != nil {
			return Set{}, fmt.Errorf("flow %q: %w", spec.Name, err)
		}
		set.routes = append(set.routes, route{channels: spec.Channels, categories: spec.Categories, flow: flow})
	}
	return set, nil
}

func (f flowSpec) build(earlier Set) (*storedpb.Flow, error) {
	for _, r := range earlier.routes {
		if r.flow.GetName() == f.Name {
			return nil, errors.New("its name is used twice")
		}
		if r.channels == nil && r.categories == nil {
			return nil, fmt.Errorf("it can never be chosen, because %q comes first and takes every archive", r.flow.GetName())
		}
	}
	switch {
	case !ValidName(f.Name):
		return nil, errors.New("its name " + NameRule)
	case f.Channels != nil && len(f.Channels) == 0, f.Categories != nil && len(f.Categories) == 0:
		return nil, errors.New("an empty list of channels or categories matches nothing; leave the key out to match all")
	case len(f.Steps) > maxSteps:
		return nil, fmt.Errorf("it has %d steps; the most is %d", len(f.Steps), maxSteps)
	}

	specs := make(map[string]stepSpec, len(f.Steps))
	for _, spec := range f.Steps {
		if _, twice := specs[spec.Name]; twice {
			return nil, fmt.Errorf("it has two steps named %q", spec.Name)
		}
		specs[spec.Name] = spec
	}
	flow := &storedpb.Flow{Name: f.Name, Priority: int32(f.Priority)}
	for _, spec := range f.Steps {
		if _, err := place(flow, specs, []string{spec.Name}); err != nil {
			return nil, err
		}
	}
	if stepOf(flow, Review) == nil {
		return nil, fmt.Errorf("it needs a step named %q, since nothing opens without a verdict", Review)
	}
	return flow, nil
}

// place adds the last step of path to the flow, behind all that it waits for.
func place(flow *storedpb.Flow, specs map[string]stepSpec, path []string) (*storedpb.FlowStep, error) {
	name := path[len(path)-1]
	if first := slices.Index(path, name); first < len(path)-1 {
		return nil, fmt.Errorf("its steps form a cycle: %s", strings.Join(path[first:], " after "))
	}
	if placed := stepOf(flow, name); placed != nil {
		return placed, nil
	}
	step, err := specs[name].build()
	if err != nil {
		return nil, fmt.Errorf("step %q: %w", name, err)
	}
	for _, earlier := range specs[name].After {
		if _, known := specs[earlier]; !known {
			return nil, fmt.Errorf("step %q comes after the unknown step %q", name, earlier)
		}
		before, err := place(flow, specs, append(path, earlier))
		if err != nil {
			return nil, err
		}
		step.After = append(append(step.After, earlier), before.GetAfter()...)
	}
	slices.Sort(step.GetAfter())
	step.After, flow.Steps = slices.Compact(step.GetAfter()), append(flow.Steps, step)
	return step, nil
}

func (s stepSpec) build() (*storedpb.FlowStep, error) {
	step := &storedpb.FlowStep{Name: s.Name, PerPart: s.Per == "part", Inputs: s.Inputs, Skippable: s.OnFailure == "skip"}
	switch {
	case !ValidName(s.Name):
		return nil, errors.New("its name " + NameRule)
	case !slices.Contains([]string{"", "archive", "part"}, s.Per):
		return nil, fmt.Errorf("per is %q, and must be archive or part", s.Per)
	case !slices.Contains([]string{"", "fail", "skip"}, s.OnFailure):
		return nil, fmt.Errorf("on_failure is %q, and must be fail or skip", s.OnFailure)
	case s.Name != Review:
	case step.GetPerPart() || step.GetSkippable() || s.Inputs != nil || s.Retries != nil || cmp.Or(s.Timeout, s.Lease, s.Backoff) != nil:
		return nil, errors.New("it is a person's verdict on a whole revision, and takes no setting but after")
	default:
		return step, nil
	}

	for _, input := range s.Inputs {
		if all := inputNames(true); !slices.Contains(all, input) {
			return nil, fmt.Errorf("the input %q is not one of %s", input, strings.Join(all, ", "))
		}
	}
	if s.Inputs == nil && !step.GetPerPart() {
		step.Inputs, step.ReadsAll = inputNames(false), true
	}
	step.Retries = *cmp.Or(s.Retries, new(int32(defaultRetries)))
	if step.GetRetries() < 0 || step.GetRetries() > maxRetries {
		return nil, fmt.Errorf("retries must be from 0 to %d", maxRetries)
	}
	var bad error
	period := func(key string, given *time.Duration, otherwise time.Duration) int64 {
		d := *cmp.Or(given, &otherwise)
		if d < time.Millisecond || d > maxPeriod {
			bad = fmt.Errorf("%s must be from 1ms to %.0fh", key, maxPeriod.Hours())
		}
		return d.Microseconds()
	}
	step.Timeout, step.Backoff = period("timeout", s.Timeout, defaultTimeout), period("backoff", s.Backoff, defaultBackoff)
	step.Lease = min(period("lease", s.Lease, defaultLease), step.GetTimeout())
	return step, bad
}

// inputNames returns what a step can read, with or without the fields that the first release lacked.
func inputNames(withAdded bool) (names []string) {
	for _, field := range content.Fields {
		if withAdded || !field.Added {
			names = append(names, string(field.Name))
		}
	}
	return append(names, "parts")
}

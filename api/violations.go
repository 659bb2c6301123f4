package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	maxViolations = 100
	maxName       = 100 // characters of a name that the caller made up
	notAField     = "is not a field of this call"
)

// violations holds one problem for each bad field of a REST request.
type violations struct{ fault.Fields }

func (v *violations) full() bool { return len(v.Fields) >= maxViolations }

func (v *violations) add(name, problem string) {
	name = excerpt(name, maxName)
	if !v.full() && !slices.ContainsFunc(v.Fields, func(f fault.Field) bool { return f.Name == name || strings.HasPrefix(name, f.Name+".") }) {
		v.Add(name, "%s", problem)
	}
}

// excerpt makes a caller's text fit to be quoted back.
func excerpt(text string, characters int) string {
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", characters, text), "\uFFFD")
}

// diagnose names every bad field of a request that has been refused, where the
// parsers stop at the first. It returns nil if no single field is to blame.
func (c *restCall) diagnose(m *method) error {
	members, err := c.members()
	if err != nil {
		return err
	}
	var bad violations
	c.checkPlaces(&bad, m, members)

	req := m.request.New()
	parameters := url.Values{}
	maps.Copy(parameters, c.query)
	for name, value := range c.path {
		parameters.Set(name, value)
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		field := parameterNamed(req.Descriptor(), name)
		if field == nil || gateway.PopulateQueryParameters(req.Interface(), url.Values{name: parameters[name]}, utilities.NewDoubleArray(nil)) == nil {
			continue
		}
		if len(parameters[name]) > 1 && !field.IsList() {
			bad.add(name, "must be given once")
		}
		bad.add(name, "must be "+wanted(field))
	}
	if field := fieldNamed(req.Descriptor(), m.body); field != nil {
		bad.read("", req.Mutable(field).Message(), members)
	} else {
		bad.read("", req, members)
	}

	if len(bad.Fields) == 0 {
		return nil
	}
	if err := validateReadable(req.Interface()); err != nil {
		for _, field := range fault.From(err).Fields {
			bad.add(field.Name, field.Problem)
		}
	}
	return bad.Err()
}

// validateReadable checks the readable fields of the requests that creators fill in,
// so that one reply has all there is to correct.
func validateReadable(req proto.Message) error {
	switch req := req.(type) {
	case *apiv1.SubmitArchiveRequest:
		return archive.Submit{MID: 1, Draft: archive.DraftOf(req, req.GetParts()...)}.Validate()
	case *apiv1.EditArchiveRequest:
		edit := archive.Edit{Draft: archive.DraftOf(req.GetChanges(), req.GetChanges().GetParts()...)}
		for _, field := range archive.Editable {
			if changes := req.GetChanges().ProtoReflect(); changes.Has(fieldNamed(changes.Descriptor(), string(field))) {
				edit.Mask = append(edit.Mask, field)
			}
		}
		if len(edit.Mask) > 0 {
			return edit.Validate()
		}
	}
	return nil
}

// read sets the members that can be read, and names the others.
func (v *violations) read(prefix string, into protoreflect.Message, members object) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch field := fieldNamed(into.Descriptor(), name); {
		case v.full():
			return
		case field != nil:
			v.readField(prefix+name, into, field, members[name])
		case prefix == "" && readOnly(name):
			v.add(name, "is read-only")
		default:
			v.add(prefix+name, notAField)
		}
	}
}

func readOnly(name string) bool {
	return fieldNamed(new(apiv1.Archive).ProtoReflect().Descriptor(), name) != nil &&
		fieldNamed(new(apiv1.ArchiveChanges).ProtoReflect().Descriptor(), name) == nil
}

func (v *violations) readField(name string, into protoreflect.Message, field protoreflect.FieldDescriptor, value json.RawMessage) {
	if readValue(into, field, string(value)) {
		return
	}
	if !field.IsList() {
		if members := membersOf(field, value); members != nil {
			v.read(name+".", into.Mutable(field).Message(), members)
		} else {
			v.add(name, "must be "+wanted(field))
		}
		return
	}

	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		v.add(name, "must be a list")
	}
	list := into.Mutable(field).List()
	for i := 0; i < len(items) && !v.full(); i++ {
		if readValue(into, field, "["+string(items[i])+"]") {
			continue
		}
		// A stand-in keeps the later items at their places.
		item, name := list.NewElement(), fmt.Sprintf("%s[%d]", name, i)
		if members := membersOf(field, items[i]); members != nil {
			v.read(name+".", item.Message(), members)
		} else {
			v.add(name, "must be "+wanted(field))
		}
		list.Append(item)
	}
}

// readValue merges one field's JSON into a message, and reports whether it could.
func readValue(into protoreflect.Message, field protoreflect.FieldDescriptor, value string) bool {
	alone := into.New().Interface()
	if restJSON.UnmarshalOptions.Unmarshal(fmt.Appendf(nil, "{%q:%s}", field.Name(), value), alone) != nil {
		return false
	}
	proto.Merge(into.Interface(), alone)
	return true
}

// membersOf returns nil unless the field is one of the API's messages and the value an object.
func membersOf(field protoreflect.FieldDescriptor, value json.RawMessage) (members object) {
	if !isObject(field) || json.Unmarshal(value, &members) != nil {
		return nil
	}
	return members
}

var wants = map[string]string{
	"string":                    "text in UTF-8",
	"bool":                      "true or false",
	"int32":                     "a whole number that fits 32 bits",
	"int64":                     "a whole number that fits 64 bits",
	"google.protobuf.Timestamp": "a time with its zone, such as 2030-01-02T20:00:00+08:00",
	"google.protobuf.Duration":  "a number of seconds, such as 1.5s",
}

// wanted describes the values of a field.
func wanted(field protoreflect.FieldDescriptor) string {
	switch {
	case field.Enum() != nil:
		var names []string
		for i, values := 1, field.Enum().Values(); i < values.Len(); i++ {
			names = append(names, string(values.Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case field.Message() != nil:
		return cmp.Or(wants[string(field.Message().FullName())], "an object")
	default:
		return cmp.Or(wants[field.Kind().String()], "of the type "+field.Kind().String())
	}
}

package api

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	wholeRequest   = "*"
	requestIDField = "request_id"
	givenTwice     = "is given twice, with different values"
)

// restCall is a REST request as it was sent.
type restCall struct {
	path  map[string]string
	query url.Values
	body  []byte
}

type restCallKey struct{}

// restCallOf returns nil unless the call came by REST.
func restCallOf(ctx context.Context) *restCall {
	call, _ := ctx.Value(restCallKey{}).(*restCall)
	return call
}

// object is a JSON object whose members have not been read.
type object map[string]json.RawMessage

// members returns those of the body, which may be empty.
func (c *restCall) members() (members object, err error) {
	if len(bytes.TrimSpace(c.body)) > 0 && json.Unmarshal(c.body, &members) != nil {
		return nil, malformed("the body must be one JSON object")
	}
	return members, nil
}

// readBody replaces a message by the body, unless that is empty.
func (c *restCall) readBody(into protoreflect.Message, options protojson.UnmarshalOptions) error {
	if body := bytes.TrimSpace(c.body); len(body) == 0 || string(body) == "null" {
		return nil
	}
	return options.Unmarshal(c.body, into.Interface())
}

// finish makes sure that nothing the caller sent is dropped in silence, as
// grpc-gateway drops unknown parameters, a POST's query, a DELETE's body, text
// after the JSON, and whatever contradicts the path. A request id counts in either place.
func (c *restCall) finish(m *method, req proto.Message) error {
	members, err := c.members()
	if err != nil {
		return err
	}
	var bad violations
	c.checkPlaces(&bad, m, members)

	message := req.ProtoReflect()
	if field := message.Descriptor().Fields().ByName(requestIDField); field != nil {
		ids := slices.Concat(c.query[requestIDField], c.query[field.JSONName()])
		if m.body == "" {
			body := message.New()
			if err := c.readBody(body, restJSON.UnmarshalOptions); err != nil {
				return malformed(err.Error())
			}
			if body.Has(field) {
				ids = append(ids, body.Get(field).String())
			}
		}
		for _, id := range ids {
			if message.Has(field) && message.Get(field).String() != id {
				bad.add(requestIDField, givenTwice)
			}
			message.Set(field, protoreflect.ValueOfString(id))
		}
	}
	return bad.Err()
}

// checkPlaces names what stands where the call does not read it.
func (c *restCall) checkPlaces(bad *violations, m *method, members object) {
	request := m.request.Descriptor()
	for name, value := range c.path {
		if !utf8.ValidString(value) {
			bad.add(name, "is not valid UTF-8")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		outermost, _, _ := strings.Cut(name, ".")
		field := fieldNamed(request, outermost)
		switch values := c.query[name]; {
		case parameterNamed(request, name) == nil:
			bad.add(name, "is not a parameter of this call")
		case !utf8.ValidString(strings.Join(values, " ")):
			bad.add(name, "is not valid UTF-8")
		case c.contradictsPath(field, values...):
			bad.add(name, givenTwice)
		case field.Name() == requestIDField || c.inPath(field):
		case m.body == wholeRequest || m.body == string(field.Name()):
			bad.add(name, "belongs in the body")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch field := fieldNamed(request, name); {
		case field == nil && m.body == "":
			bad.add(name, notAField)
		case field == nil || field.Name() == requestIDField:
		case c.contradictsPath(field, strings.Trim(string(members[name]), `"`)):
			bad.add(name, givenTwice)
		case m.body != wholeRequest && m.body != string(field.Name()) && !c.inPath(field):
			bad.add(name, "belongs in the query")
		}
	}
}

func (c *restCall) inPath(field protoreflect.FieldDescriptor) bool {
	_, found := c.path[string(field.Name())]
	return found
}

func (c *restCall) contradictsPath(field protoreflect.FieldDescriptor, values ...string) bool {
	return c.inPath(field) && slices.ContainsFunc(values, func(value string) bool { return value != c.path[string(field.Name())] })
}

// parameterNamed returns the field that a query parameter sets, or nil. Dots lead
// into the API's own messages, as in period.time_zone.
func parameterNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	first, rest, nested := strings.Cut(name, ".")
	field := fieldNamed(message, first)
	switch {
	case field == nil || !nested:
		return field
	case field.IsList() || !isObject(field):
		return nil
	default:
		return parameterNamed(field.Message(), rest)
	}
}

// isObject reports whether a field holds the API's own messages. Times and durations are messages too, but are spelled as text.
func isObject(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsMap() && field.Message().FullName().Parent() != "google.protobuf"
}

func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByName(protoreflect.Name(name)); field != nil {
		return field
	}
	return message.Fields().ByJSONName(name)
}

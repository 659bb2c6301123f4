package api

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/encoding/protojson"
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

// add ignores a field that has a problem already.
func (v *violations) add(name, problem string) {
	name = excerpt(name, maxName)
	if len(v.Fields) < maxViolations && !slices.ContainsFunc(v.Fields, func(f fault.Field) bool { return f.Name == name || strings.HasPrefix(name, f.Name+".") }) {
		v.Add(name, "%s", problem)
	}
}

// excerpt makes a caller's text fit to be quoted back.
func excerpt(text string, characters int) string {
	return strings.ToValidUTF8(fmt.Sprintf("%.*s", characters, text), "\uFFFD")
}

// diagnose names the bad fields of a request that has been refused, which grpc-gateway's
// errors do not. It returns nil if no single field is to blame.
func (c *restCall) diagnose(m *method) error {
	members, err := c.members()
	if err != nil {
		return err
	}
	var bad violations
	c.checkPlaces(&bad, m, members)
	req := m.request.New()
	c.checkParameters(&bad, req)

	body := req
	if field := fieldNamed(req.Descriptor(), m.body); field != nil {
		body = req.Mutable(field).Message()
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if fieldNamed(body.Descriptor(), name) == nil {
			bad.add(name, unknownMember(name))
		}
	}
	if err := c.readBody(body, restJSON.UnmarshalOptions); err != nil {
		if name, problem := blame(err, c.body, body.Descriptor()); name != "" {
			bad.add(name, problem)
		}
	}
	if len(bad.Fields) == 0 {
		return nil
	}
	if c.readBody(body, protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxNesting}) == nil {
		if invalid, ok := errors.AsType[*fault.Error](validateReadable(req.Interface())); ok {
			for _, field := range invalid.Fields {
				bad.add(field.Name, field.Problem)
			}
		}
	}
	return bad.Err()
}

// checkParameters names the parameters of the path and the query that req cannot take.
func (c *restCall) checkParameters(bad *violations, req protoreflect.Message) {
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
}

// unknownMember says what is wrong with a member of the body that the call does not take.
func unknownMember(name string) string {
	if fieldNamed(new(apiv1.Archive).ProtoReflect().Descriptor(), name) != nil &&
		fieldNamed(new(apiv1.ArchiveChanges).ProtoReflect().Descriptor(), name) == nil {
		return "is read-only"
	}
	return notAField
}

// validateReadable checks the readable fields of the requests that creators fill in,
// so that one reply has all there is to correct.
func validateReadable(req proto.Message) error {
	switch req := req.(type) {
	case *apiv1.SubmitArchiveRequest:
		return archive.Submit{MID: 1, Input: archive.InputOf(req, req.GetParts()...), AsDraft: req.GetDraft()}.Validate()
	case *apiv1.EditArchiveRequest:
		edit := archive.Edit{Input: archive.InputOf(req.GetChanges(), req.GetChanges().GetParts()...)}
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

package api_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

// openAPI is as much of the document as says what each route takes.
type openAPI struct {
	Paths map[string]map[string]struct {
		Parameters []struct {
			Name, In string
			Schema   schema // of a body
			schema          // of any other parameter
		}
	}
	Definitions map[string]schema
}

type schema struct {
	Ref          string `json:"$ref"`
	Type, Format string
	Enum         []string
	Items        *schema
	Properties   map[string]schema
}

func (d openAPI) resolve(s schema) schema {
	if s.Ref == "" {
		return s
	}
	return d.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]
}

// sample returns JSON for a value of the schema that is not its default.
func (d openAPI) sample(s schema, field protoreflect.FieldDescriptor) string {
	switch s = d.resolve(s); {
	case s.Type == "array":
		return "[" + d.sample(*s.Items, field) + "]"
	case s.Type == "object":
		return "{}"
	case s.Type == "boolean":
		return "true"
	case s.Type == "integer", s.Type == "number", strings.HasSuffix(s.Format, "int64"):
		return "1"
	case len(s.Enum) > 0:
		return fmt.Sprintf("%q", s.Enum[len(s.Enum)-1])
	case s.Format == "date-time":
		return `"2030-01-02T03:04:05Z"`
	case field.Message() != nil && field.Message().Name() == "Duration":
		return `"1s"`
	default:
		return `"text"`
	}
}

// follow returns the field that a name such as period.time_zone stands for, and whether it is set.
func follow(t *testing.T, message protoreflect.Message, name string) (protoreflect.FieldDescriptor, bool) {
	t.Helper()
	first, rest, nested := strings.Cut(name, ".")
	field := message.Descriptor().Fields().ByName(protoreflect.Name(first))
	if field == nil {
		t.Fatalf("%s has no field %s", message.Descriptor().Name(), first)
	}
	if nested {
		return follow(t, message.Get(field).Message(), rest)
	}
	return field, message.Has(field)
}

func TestEveryDocumentedParameterOfEveryRouteArrives(t *testing.T) {
	t.Parallel()
	var document openAPI
	testenv.OK(t, json.Unmarshal(apiv1.OpenAPI, &document))
	s, arrived := start(t), make(chan proto.Message, 1)
	s.Server.Intercept(func(req proto.Message) error {
		arrived <- req
		return status.Error(codes.Aborted, "intercepted")
	})
	admin, tried := s.Token(auth.Principal{Role: auth.Admin}), map[string]bool{}

	send := func(t *testing.T, request, body string) protoreflect.Message {
		t.Helper()
		reply := s.REST(admin, request, body)
		if len(arrived) == 0 {
			t.Fatalf("%s %s was refused: %s", request, body, reply.Body)
		}
		return (<-arrived).ProtoReflect()
	}
	for path, verbs := range document.Paths {
		for verb, operation := range verbs {
			route := strings.ToUpper(verb) + " " + pathParameter.ReplaceAllString(path, "1")
			t.Run(route, func(t *testing.T) {
				bare := send(t, route, "")
				check := func(name, request, body string) {
					if _, set := follow(t, send(t, request, body), name); !set {
						t.Errorf("%s %s lost %s", request, body, name)
					}
					tried[name] = true
				}
				for _, parameter := range operation.Parameters {
					switch parameter.In {
					case "path":
						check(parameter.Name, route, "")
					case "query":
						field, _ := follow(t, bare, parameter.Name)
						value := strings.Trim(document.sample(parameter.schema, field), `["]`)
						check(parameter.Name, route+"?"+url.Values{parameter.Name: {value}}.Encode(), "")
					default:
						for member, value := range document.resolve(parameter.Schema).Properties {
							name := strings.TrimPrefix(parameter.Name+"."+member, "body.")
							field, _ := follow(t, bare, name)
							check(name, route, fmt.Sprintf("{%q: %s}", member, document.sample(value, field)))
						}
					}
				}
			})
		}
	}
	for _, name := range []string{"id", "page_size", "period.time_zone", "title", "changes.title"} {
		testenv.Equal(t, name+" was tried", tried[name], true)
	}
}

func TestAFieldOfAParameterIsCheckedLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := start(t)
	admin := s.Token(auth.Principal{Role: auth.Admin})
	report := decode(t, s.REST(admin, "GET /v1/production/statistics?period.time_zone=Asia/Shanghai&period.firstDay=2030-01-01&period.last_day=2030-01-03", ""), new(apiv1.Statistics))
	testenv.Equal(t, "the days", len(report.GetDays()), 3)

	for request, fields := range map[string]string{
		"GET /v1/production/statistics?period.zone=UTC":                               "period.zone",
		"GET /v1/production/statistics?period.time_zone=Mars":                         "period.time_zone",
		"GET /v1/production/statistics?period.time_zone.name=UTC":                     "period.time_zone.name",
		"GET /v1/production/slowest?period.category_id=x&period.time_zone=%ff":        "period.category_id period.time_zone",
		"GET /v1/production/slowest?period.time_zone=UTC&period.time_zone=Asia/Tokyo": "period.time_zone",
		"GET /v1/production/stuck?older_than.seconds=5":                               "older_than.seconds",
		"POST /v1/archives:batchDelete?ids.x=1":                                       "ids.x",
	} {
		testenv.Equal(t, "the bad fields of "+request, badFields(errorOf(t, s.REST(admin, request, ""))), fields)
	}
	testenv.Equal(t, "a field of the body", badFields(errorOf(t, s.REST(creatorToken(s, 7), "PATCH /v1/archives/1?changes.title=a", `{"title": "b"}`))), "changes.title")
}

package api_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// Beside the roles, a caller may have no token, or one that another server signed.
const (
	nobody   auth.Role = "nobody"
	stranger auth.Role = "stranger"
)

var callers = []auth.Role{nobody, stranger, auth.Creator, auth.Gateway, auth.Reviewer, auth.Worker, auth.Service, auth.Subscriber, auth.Player, auth.Admin}

func allMethods() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("gaojian.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j, service := 0, file.Services().Get(i); j < service.Methods().Len(); j++ {
				methods = append(methods, service.Methods().Get(j))
			}
		}
		return true
	})
	return methods
}

// allowedRoles reads testdata/access, where each service has a file with a line for each method.
func allowedRoles(t *testing.T) map[string][]string {
	t.Helper()
	files, err := filepath.Glob("testdata/access/*.txt")
	testenv.OK(t, err)
	allowed := map[string][]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		testenv.OK(t, err)
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			if words := strings.Fields(line); len(words) > 0 {
				allowed["gaojian.v1."+strings.TrimSuffix(filepath.Base(file), ".txt")+"."+words[0]] = words[1:]
			}
		}
	}
	return allowed
}

var pathParameter = regexp.MustCompile(`\{[^}]*\}`)

// routesOf returns a method's REST requests, with 1 for each parameter of the path.
func routesOf(method protoreflect.MethodDescriptor) (routes []string) {
	first := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
		for verb, path := range map[string]string{"GET": rule.GetGet(), "POST": rule.GetPost(), "PUT": rule.GetPut(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete()} {
			if path != "" {
				routes = append(routes, verb+" "+pathParameter.ReplaceAllString(path, "1"))
			}
		}
	}
	return routes
}

// admission reduces an answer to what the door said. Any later refusal means that the caller got in.
func admission(code codes.Code, reason string) string {
	switch {
	case code == codes.Unauthenticated:
		return "unauthenticated"
	case code == codes.PermissionDenied && reason == "ROLE_NOT_ALLOWED":
		return "forbidden"
	case code == codes.Unimplemented || code == codes.Internal || code == codes.Unknown || reason == "NO_SUCH_ROUTE":
		return "broken: " + code.String() + " " + reason
	}
	return "admitted"
}

// callEmpty sends an empty request. A stream that has nothing to say ends at the deadline.
func callEmpty(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: method.IsStreamingServer(), ClientStreams: method.IsStreamingClient()},
		"/"+string(method.Parent().FullName())+"/"+string(method.Name()))
	if err != nil {
		return err
	}
	// A failure to send shows in the reply.
	_ = stream.SendMsg(dynamicpb.NewMessage(method.Input()))
	_ = stream.CloseSend()
	if err := stream.RecvMsg(dynamicpb.NewMessage(method.Output())); status.Code(err) != codes.Unknown || client.Reason(err) != "" {
		return err
	}
	return nil // the end of a stream
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	t.Parallel()
	allowed, methods := allowedRoles(t), allMethods()
	for name := range allowed {
		if !slices.ContainsFunc(methods, func(m protoreflect.MethodDescriptor) bool { return string(m.FullName()) == name }) {
			t.Errorf("testdata/access names %s, which does not exist", name)
		}
	}
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		s := servertest.Start(t, store, twoShards)
		otherRing, err := auth.OpenKeyring(t.TempDir())
		testenv.OK(t, err)
		tokens := map[auth.Role]string{auth.Creator: creatorToken(s, 1)}
		tokens[stranger], err = otherRing.Issue(auth.Principal{Role: auth.Admin}, time.Hour)
		testenv.OK(t, err)
		for _, role := range callers[3:] {
			tokens[role] = s.Token(auth.Principal{Role: role})
		}

		for _, method := range methods {
			roles, listed := allowed[string(method.FullName())]
			if !listed {
				t.Errorf("testdata/access/%s.txt has no line for %s", method.Parent().Name(), method.Name())
				continue
			}
			for _, role := range callers {
				want, patience := "forbidden", time.Minute
				if slices.Contains(roles, "anyone") || slices.Contains(roles, string(role)) {
					want = "admitted"
					if method.IsStreamingServer() {
						patience = time.Second
					}
				} else if role == nobody || role == stranger {
					want = "unauthenticated"
				}

				ctx, headers := t.Context(), []string(nil)
				if role != nobody {
					ctx = client.WithToken(ctx, tokens[role])
				}
				if role == auth.Gateway {
					ctx, headers = client.ActingFor(ctx, 1), []string{"Gaojian-Mid: 1"}
				}
				err := callEmpty(ctx, s.Conn, method, patience)
				testenv.Equal(t, string(method.Name())+" by "+string(role), admission(status.Code(err), client.Reason(err)), want)

				for _, route := range routesOf(method) {
					reply, got := s.REST(tokens[role], route, "", headers...), "admitted"
					if reply.Status != http.StatusOK {
						err := errorOf(t, reply)
						got = admission(status.Code(err), client.Reason(err))
					}
					testenv.Equal(t, route+" by "+string(role), got, want)
				}
			}
		}
	})
}

func TestNobodySeesOrChangesAnothersArchive(t *testing.T) {
	t.Parallel()
	s := start(t)
	mine := submit(t, s, creatorToken(s, 7))
	for _, method := range allMethods() {
		if !slices.Contains(allowedRoles(t)[string(method.FullName())], "creator") {
			continue
		}
		for _, route := range routesOf(method) {
			want, body := http.StatusNotFound, ""
			switch {
			case strings.Contains(route, "/v1/archives/1"):
				route = strings.Replace(route, "/archives/1", "/archives/"+mine.GetBvid(), 1)
			case strings.Contains(route, "/v1/creators/1"):
				route, want = strings.Replace(route, "/creators/1", "/creators/7", 1), http.StatusForbidden
			default:
				continue
			}
			if strings.HasPrefix(route, "PATCH") {
				body = `{"title": "taken"}`
			}
			testenv.Equal(t, route+" by another creator", s.REST(creatorToken(s, 8), route, body).Status, want)
			testenv.Equal(t, route+" by a gateway for another", s.REST(s.Token(auth.Principal{Role: auth.Gateway}), route, body, "Gaojian-Mid: 8").Status, want)
		}
	}
	testenv.Equal(t, "the history", len(history(t, s, mine.GetBvid())), 1)
}

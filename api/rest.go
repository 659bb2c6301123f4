package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	bodyTimeout = 30 * time.Second
	maxNesting  = 16
)

var errBodyTooLarge = fault.New(fault.TooLarge, "BODY_TOO_LARGE", "the request body is larger than %d MiB", MaxBody>>20)

var restJSON = &gateway.JSONPb{
	MarshalOptions:   protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true},
	UnmarshalOptions: protojson.UnmarshalOptions{RecursionLimit: maxNesting},
}

func newGateway() *gateway.ServeMux {
	return gateway.NewServeMux(
		gateway.WithMarshalerOption(gateway.MIMEWildcard, restJSON),
		gateway.WithErrorHandler(func(_ context.Context, _ *gateway.ServeMux, _ gateway.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeStatus(w, err)
		}),
		gateway.WithRoutingErrorHandler(func(_ context.Context, _ *gateway.ServeMux, _ gateway.Marshaler, w http.ResponseWriter, _ *http.Request, code int) {
			noRoute := fault.New(fault.NotFound, "NO_SUCH_ROUTE", "no call has that method and path; /openapi.json lists them")
			writeStatus(w, &gateway.HTTPStatusError{HTTPStatus: code, Err: statusOf(noRoute).Err()})
		}),
		gateway.WithDisablePathLengthFallback(),
		// By default a caller could set any metadata through Grpc-Metadata-*. Authorization always passes.
		gateway.WithIncomingHeaderMatcher(func(name string) (string, bool) {
			return name, strings.EqualFold(name, apiv1.MIDHeader) || strings.EqualFold(name, "traceparent")
		}),
		gateway.WithOutgoingHeaderMatcher(func(name string) (string, bool) { return name, true }),
	)
}

// restCall is what grpc-gateway may ignore of a request.
type restCall struct {
	method string
	query  url.Values
	body   []byte
}

type restCallKey struct{}

// guardREST bounds a request's body in size and time, and keeps it for finishRESTRequest.
func guardREST(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, err := readCall(w, r)
		if err != nil {
			writeStatus(w, statusOf(err).Err())
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), restCallKey{}, call))
		r.Body = io.NopCloser(bytes.NewReader(call.body))
		r.Header.Del("Content-Type") // A body is JSON even if curl calls it a form.
		next.ServeHTTP(w, r)
	})
}

func readCall(w http.ResponseWriter, r *http.Request) (call restCall, err error) {
	call.method = r.Method
	if call.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return call, malformed("the query string cannot be read: " + err.Error())
	}
	if r.ContentLength > MaxBody {
		return call, errBodyTooLarge
	}
	if r.ContentLength != 0 {
		// Only a connection that has been taken over cannot have deadlines.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
		call.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return call, errBodyTooLarge
		} else if err != nil {
			return call, malformed("the body did not arrive whole and in time")
		}
		_ = control.SetReadDeadline(time.Time{})
	}
	return call, nil
}

func malformed(message string) error {
	return fault.New(fault.Invalid, "MALFORMED_REQUEST", "%s", strings.ToValidUTF8(message, "\uFFFD"))
}

// finishRESTRequest makes sure that nothing a REST caller sent is dropped in
// silence, as grpc-gateway drops unknown parameters, a POST's query and a
// DELETE's body. A request id counts in either place.
func finishRESTRequest(ctx context.Context, req proto.Message) error {
	call, isREST := ctx.Value(restCallKey{}).(restCall)
	if !isREST {
		return nil
	}
	message := req.ProtoReflect()
	fields := message.Descriptor().Fields()
	requestID := fields.ByName("request_id")
	var ids []string

	var bad fault.Fields
	for _, name := range slices.Sorted(maps.Keys(call.query)) {
		field := fields.ByName(protoreflect.Name(name))
		if field == nil {
			field = fields.ByJSONName(name)
		}
		switch {
		case field == nil:
			bad.Add(strings.ToValidUTF8(name, "\uFFFD"), "is not a parameter of this call")
		case field == requestID:
			ids = call.query[name]
		case call.method == http.MethodPost:
			bad.Add(name, "belongs in the body")
		}
	}

	if call.method == http.MethodDelete && len(bytes.TrimSpace(call.body)) > 0 {
		body := message.New()
		if err := restJSON.UnmarshalOptions.Unmarshal(call.body, body.Interface()); err != nil {
			return malformed(err.Error())
		}
		if requestID != nil && body.Has(requestID) {
			ids = append(ids, body.Get(requestID).String())
		}
	}
	for _, id := range ids {
		if message.Has(requestID) && message.Get(requestID).String() != id {
			bad.Add("request_id", "is given twice, with different values")
		}
		message.Set(requestID, protoreflect.ValueOfString(id))
	}
	return bad.Err()
}

// writeStatus sends an error as a google.rpc.Status.
func writeStatus(w http.ResponseWriter, err error) {
	code := 0
	if routing, ok := errors.AsType[*gateway.HTTPStatusError](err); ok {
		code, err = routing.HTTPStatus, routing.Err
	}
	st := status.Convert(err)
	if st.Code() == codes.InvalidArgument && len(st.Details()) == 0 { // from grpc-gateway's own parsing
		st = statusOf(malformed(st.Message()))
	}
	if code == 0 {
		code = gateway.HTTPStatusFromCode(st.Code())
	}

	for _, detail := range st.Details() {
		switch d := detail.(type) {
		case *errdetails.RetryInfo:
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(d.GetRetryDelay().AsDuration().Seconds()))))
		case *errdetails.ErrorInfo:
			if d.GetReason() == string(errBodyTooLarge.Reason) {
				code = http.StatusRequestEntityTooLarge
			}
		}
	}
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, err := restJSON.Marshal(st.Proto())
	if err != nil {
		http.Error(w, http.StatusText(code), code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// replyTimeout runs from a request's end until its client has taken the reply.
	replyTimeout = callTimeout + 30*time.Second
	maxNesting   = 16
	maxMessage   = 300 // characters of a parser's complaint, which quotes the request
)

var errBodyTooLarge = fault.New(fault.TooLarge, "BODY_TOO_LARGE", "the request body is larger than %d MiB", MaxBody>>20)

var restJSON = &gateway.JSONPb{
	MarshalOptions:   protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true},
	UnmarshalOptions: protojson.UnmarshalOptions{RecursionLimit: maxNesting},
}

func (s *Server) newGateway() *gateway.ServeMux {
	return gateway.NewServeMux(
		gateway.WithMarshalerOption(gateway.MIMEWildcard, restJSON),
		gateway.WithErrorHandler(s.restError),
		gateway.WithMiddlewares(func(next gateway.HandlerFunc) gateway.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request, path map[string]string) {
				restCallOf(r.Context()).path = path
				next(w, r, path)
			}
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

// guardREST bounds a request's size and the time that its reply may take, and keeps the request as it was sent.
func guardREST(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, err := readCall(w, r)
		// Only a connection that has been taken over cannot have deadlines.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replyTimeout))
		if err != nil {
			writeStatus(w, statusOf(err).Err())
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), restCallKey{}, &call))
		r.Body = io.NopCloser(bytes.NewReader(call.body))
		r.Header.Del("Content-Type") // A body is JSON even if curl calls it a form.
		next.ServeHTTP(w, r)
	})
}

func readCall(w http.ResponseWriter, r *http.Request) (call restCall, err error) {
	if call.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return call, malformed("the query string cannot be read: " + err.Error())
	}
	if r.ContentLength > MaxBody {
		return call, errBodyTooLarge
	}
	body, metered := r.Body.(*meteredBody)
	if !metered {
		return call, nil
	}
	call.body, err = io.ReadAll(http.MaxBytesReader(w, body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return call, errBodyTooLarge
	} else if errors.Is(err, errOverloaded) {
		return call, err
	} else if err != nil {
		return call, malformed("the body did not arrive whole and in time")
	}
	call.body = bytes.TrimPrefix(call.body, []byte("\uFEFF")) // as Windows saves a file
	if len(call.body) <= smallRequest {
		return call, nil
	}
	weight := jsonWeight(call.body)
	if weight > maxWeight {
		return call, errTooManyValues
	}
	return call, body.grow(weight)
}

func malformed(message string) error {
	return fault.New(fault.Invalid, "MALFORMED_REQUEST", "%s", excerpt(message, maxMessage))
}

// restError answers a call that failed. If grpc-gateway could not read it, the
// call still goes in the usual way, so that a caller hears of a bad token first.
func (s *Server) restError(ctx context.Context, _ *gateway.ServeMux, _ gateway.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
	if st := status.Convert(err); st.Code() == codes.InvalidArgument && len(st.Details()) == 0 {
		unreadable := malformed(st.Message())
		err = statusOf(unreadable).Err()
		if name, routed := gateway.RPCMethod(ctx); routed {
			err = s.call(incoming(ctx), name, nil, func(context.Context) error {
				return cmp.Or(restCallOf(ctx).diagnose(s.methods[name]), unreadable)
			})
		}
	}
	writeStatus(w, err)
}

// writeStatus sends an error as a google.rpc.Status.
func writeStatus(w http.ResponseWriter, err error) {
	code := 0
	if routing, ok := errors.AsType[*gateway.HTTPStatusError](err); ok {
		code, err = routing.HTTPStatus, routing.Err
	}
	st := status.Convert(err)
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
	_, _ = w.Write(body) //nolint:gosec,nolintlint // It is JSON, sent with nosniff. The taint check flags it only for some call graphs.
}

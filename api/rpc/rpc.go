// Package rpc is what our own programs share when they call the API: retries, paging, and the text of replies and errors.
// Other teams' programs use package client, whose Go API is stable.
package rpc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/internal/retry"
)

// Method is a unary method of a generated client.
type Method[Request, Reply any] func(context.Context, Request, ...grpc.CallOption) (Reply, error)

var retries = retry.Policy{First: 500 * time.Millisecond, Longest: 5 * time.Second, Patience: 30 * time.Second}

// switchedOff are the refusals that last until an operator ends them, so that waiting would only hide the message.
var switchedOff = []string{"SEARCH_OFF", "READ_ONLY"}

// Retrying returns a method that tries again while the server is unavailable or asks for a slower pace.
// The call must be safe to repeat.
func Retrying[Request, Reply any](call Method[Request, Reply]) Method[Request, Reply] {
	return func(ctx context.Context, req Request, options ...grpc.CallOption) (reply Reply, err error) {
		err = retries.Do(ctx, func() error {
			reply, err = call(ctx, req, options...)
			asked := client.RetryAfter(err)
			if (asked > 0 || status.Code(err) == codes.Unavailable) && !slices.Contains(switchedOff, client.Reason(err)) {
				return retry.After(asked, err)
			}
			return err
		})
		return reply, err
	}
}

// Page is a reply that may be followed by another.
type Page interface{ GetNextPageToken() string }

// EachPage hands every page of a list to use, until the last or the first error. token points at the request's page token.
func EachPage[Request any, Reply Page](ctx context.Context, call Method[Request, Reply], req Request, token *string, use func(Reply) error) error {
	for {
		page, err := call(ctx, req)
		if err != nil {
			return err
		}
		*token = page.GetNextPageToken()
		if err := use(page); err != nil || *token == "" {
			return err
		}
	}
}

// All returns the items of every page. With an error, it returns those of the pages before it.
func All[Request any, Reply Page, Item any](ctx context.Context, call Method[Request, Reply], req Request, token *string, items func(Reply) []Item) (all []Item, err error) {
	err = EachPage(ctx, call, req, token, func(page Reply) error {
		all = append(all, items(page)...)
		return nil
	})
	return all, err
}

// JSON lets a message stand inside an ordinary JSON value, spelled as the REST API spells it.
type JSON struct{ proto.Message }

func (m JSON) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m.Message)
}

// Explain leaves gRPC's framing out of an error's text.
func Explain(err error) string {
	text := err.Error()
	if remote, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err); ok {
		text = strings.Replace(text, remote.Error(), remote.GRPCStatus().Message(), 1)
	}
	return text
}

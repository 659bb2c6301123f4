package api

import (
	"cmp"
	"context"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Conn returns a connection that calls the server without leaving the process.
// Unlike grpc-gateway's own shortcut it runs the interceptor, so REST and the
// pages obey the same rules as gRPC. It carries no streams.
func (s *Server) Conn() grpc.ClientConnInterface { return localConn{s} }

type localConn struct{ server *Server }

func (c localConn) Invoke(ctx context.Context, fullMethod string, request, reply any, options ...grpc.CallOption) error {
	m := c.server.methods[fullMethod]
	req, isMessage := request.(proto.Message)
	if m == nil || m.handler == nil || !isMessage {
		return status.Errorf(codes.Unimplemented, "unknown method %s", fullMethod)
	}
	var headers gateway.ServerTransportStream
	ctx = grpc.NewContextWithServerTransportStream(incoming(ctx), &headers)
	if call := restCallOf(ctx); call != nil {
		if err := call.finish(m, req); err != nil {
			return c.server.call(ctx, fullMethod, nil, func(context.Context) error { return cmp.Or(call.diagnose(m), err) })
		}
	}
	answer, err := m.handler(m.impl, ctx, func(into any) error { return copyMessage(into, req) }, c.server.unary)
	for _, option := range options {
		if wanted, ok := option.(grpc.HeaderCallOption); ok {
			*wanted.HeaderAddr = headers.Header()
		}
	}
	if err != nil {
		return err
	}
	return copyMessage(reply, answer)
}

// incoming turns a caller's metadata into what a handler would have received.
func incoming(ctx context.Context) context.Context {
	sent, _ := metadata.FromOutgoingContext(ctx)
	return metadata.NewIncomingContext(ctx, sent)
}

// copyMessage copies only the top level. What lies below is shared, perhaps with a cache, and must not be changed.
func copyMessage(to, from any) error {
	target, toOK := to.(proto.Message)
	source, fromOK := from.(proto.Message)
	if !toOK || !fromOK {
		return status.Errorf(codes.Internal, "cannot copy %T to %T", from, to)
	}
	into := target.ProtoReflect()
	source.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.Set(field, value)
		return true
	})
	return nil
}

func (localConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "streams need a gRPC connection")
}

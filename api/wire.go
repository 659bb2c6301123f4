package api

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gaojian/gaojian/internal/replymem"
)

// envelope is what the codec decodes a request into. gRPC answers any error of
// a codec with INTERNAL, so a refusal travels in here instead.
type envelope struct {
	message any
	size    int
	refusal error
	memory  requestLoan
	call    *meteredCall
}

// open reads a request with gRPC's own function. If that fails, gRPC has answered the client already.
func (e *envelope) open(read func(any) error, into any) error {
	e.message = into
	err := read(e)
	e.call.arrived(e.size)
	return err
}

// register serves a service on both ports. Its unary methods become streams of one message each way.
// On the wire that is the same, and only a stream's handler goes on after its reply is sent.
func (s *Server) register(desc grpc.ServiceDesc, impl any) {
	desc.Streams = slices.Clone(desc.Streams)
	for _, generated := range desc.Methods {
		desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: generated.MethodName, Handler: func(impl any, stream grpc.ServerStream) error {
			var loan replymem.Loan
			defer loan.Repay()
			reply, err := s.answer(replymem.WithLoan(stream.Context(), &loan), generated.Handler, impl, stream.RecvMsg)
			if err != nil {
				return err
			}
			return s.send(stream, reply.(proto.Message), &loan)
		}})
	}
	desc.Methods = nil
	s.grpc.RegisterService(&desc, impl)
	s.grpcOverHTTP.RegisterService(&desc, impl)
}

// answer runs a unary method, with its request in an envelope.
func (s *Server) answer(ctx context.Context, generated grpc.MethodHandler, impl any, read func(any) error) (any, error) {
	e := &envelope{memory: requestLoan{budget: &s.memory}, call: meteredCallOf(ctx)}
	defer e.call.forget()
	defer e.memory.repay()
	return generated(impl, ctx, func(into any) error { return e.open(read, into) },
		func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			if e.refusal != nil {
				return nil, s.refuse(ctx, info.FullMethod, e.refusal)
			}
			return s.unary(ctx, req, info, handler)
		})
}

// envelopedStream is a stream with another context, and every request in an envelope.
type envelopedStream struct {
	grpc.ServerStream
	ctx    context.Context //nolint:containedctx // gRPC's streams carry theirs.
	server *Server
	call   *meteredCall // nil if the requests are a stream
}

func (s envelopedStream) Context() context.Context { return s.ctx }

// SendMsg gives back the room that the handler had made for the message.
func (s envelopedStream) SendMsg(message any) error {
	loan := replymem.LoanOf(s.ctx)
	defer loan.Shrink(0)
	return s.server.send(s.ServerStream, message.(proto.Message), loan)
}

func (s envelopedStream) RecvMsg(into any) error {
	e := &envelope{memory: requestLoan{budget: &s.server.memory}, call: s.call}
	defer e.call.forget() // A stream has no time limit.
	defer e.memory.repay()
	defer wantMore(s.ctx)()
	if err := e.open(s.ServerStream.RecvMsg, into); err != nil {
		return err
	}
	return e.refusal
}

// envelopeCodec is gRPC's protobuf codec, but looks a large message over before it decodes it.
type envelopeCodec struct {
	encoding.CodecV2
}

func (c envelopeCodec) Unmarshal(data mem.BufferSlice, into any) error {
	e := into.(*envelope)
	if e.size = data.Len(); e.size > smallRequest {
		wire := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer wire.Free()
		if e.refusal = e.makeRoom(wire.ReadOnlyData()); e.refusal != nil {
			return nil //nolint:nilerr // See envelope.
		}
		data = mem.BufferSlice{wire}
	}
	if err := c.CodecV2.Unmarshal(data, e.message); err != nil {
		e.refusal = malformed("the request cannot be decoded: " + err.Error())
	}
	return nil
}

func (e *envelope) makeRoom(wire []byte) error {
	weight := wireWeight(wire, e.message.(proto.Message).ProtoReflect().Descriptor(), maxNesting)
	if weight > maxWeight {
		return errTooManyValues
	}
	if e.call != nil { // The HTTP port has counted the bytes.
		weight += copies * len(wire)
	}
	return e.memory.grow(weight)
}

// wireWeight weighs an encoded message, which may nest to a depth. It stops at damage, which decoding reports.
func wireWeight(wire []byte, message protoreflect.MessageDescriptor, depth int) (weight int) {
	for len(wire) > 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		weight += valueWeight
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			if depth == 0 {
				return maxWeight + 1
			}
			_, _, tag := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tag:])
			weight += objectWeight + wireWeight(inner, field.Message(), depth-1)
		}
		wire = wire[size:]
	}
	return weight
}

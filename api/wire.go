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
)

// envelope is what the codec decodes a request into. gRPC answers any error of
// a codec with INTERNAL, so a refusal travels in here instead.
type envelope struct {
	message any
	size    int
	refusal error
	memory  loan
	arrival *arrival
}

// open reads a request with gRPC's own function, whose errors have been answered already.
func (e *envelope) open(read func(any) error, into any) error {
	e.message = into
	err := read(e)
	e.arrival.arrived(e.size)
	return err
}

// register serves a service on both ports, with every unary request in an envelope.
func (s *Server) register(desc grpc.ServiceDesc, impl any) {
	desc.Methods = slices.Clone(desc.Methods)
	for i, generated := range desc.Methods {
		desc.Methods[i].Handler = func(impl any, ctx context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			e := &envelope{memory: loan{budget: &s.memory}, arrival: arrivalOf(ctx)}
			defer e.arrival.forget()
			defer e.memory.repay()
			return generated.Handler(impl, ctx, func(into any) error { return e.open(read, into) },
				func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
					if e.refusal != nil {
						return nil, s.refuse(ctx, info.FullMethod, e.refusal)
					}
					return s.unary(ctx, req, info, handler)
				})
		}
	}
	s.grpc.RegisterService(&desc, impl)
	s.grpcOverHTTP.RegisterService(&desc, impl)
}

// envelopedStream is a stream with another context, and every request in an envelope.
type envelopedStream struct {
	grpc.ServerStream
	ctx     context.Context //nolint:containedctx // gRPC's streams carry theirs.
	memory  *budget
	arrival *arrival // nil if the requests are a stream
}

func (s envelopedStream) Context() context.Context { return s.ctx }

func (s envelopedStream) RecvMsg(into any) error {
	e := &envelope{memory: loan{budget: s.memory}, arrival: s.arrival}
	defer e.arrival.forget() // A stream has no time limit.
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
	if e.arrival != nil { // The HTTP port has counted the bytes.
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

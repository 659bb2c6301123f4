package api

import (
	"context"
	"net/http"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
)

// maxReply is what a gRPC client accepts unless it is told otherwise.
const maxReply = 4 << 20

func holderOf(ctx context.Context, from party) replymem.Holder {
	if from == (party{}) {
		return replymem.Holder{Subject: caller(ctx).Subject}
	}
	return replymem.Holder{Creator: int64(from.mid), Client: from.client}
}

// withinBudget runs a call and counts its reply. A read that finds no room drops what it has
// loaded, waits, and starts again. A change is never repeated, and its reply never dropped.
func withinBudget(ctx context.Context, m *method, handle func(context.Context) (any, error)) (reply any, err error) {
	if !m.reads {
		if err := replymem.AwaitTurn(ctx); err != nil {
			return nil, err
		}
		reply, err = handle(ctx)
		if err == nil {
			replymem.Overdraw(ctx, proto.Size(reply.(proto.Message)))
		}
		return reply, err
	}

	repeated := false
	err = replymem.Retry(ctx, func() error {
		ctx := ctx
		if repeated { // The first try has set the headers.
			ctx = grpc.NewContextWithServerTransportStream(ctx, new(gateway.ServerTransportStream))
		}
		repeated = true
		found, err := handle(ctx)
		if err == nil {
			err = reserveFor(ctx, found.(proto.Message))
		}
		if err == nil {
			reply = found
		}
		return err
	})
	return reply, err
}

func reserveFor(ctx context.Context, reply proto.Message) error {
	size := proto.Size(reply)
	// A batch has no token with which to end early, and its caller would take an archive that was left out for one that is not public.
	if batch, ok := reply.(*apiv1.BatchGetPublicArchivesResponse); ok && size > maxReply {
		return fault.New(fault.Invalid, "REPLY_TOO_LARGE",
			"those %d archives come to more than %d MiB; ask for half of the ids at a time", len(batch.GetArchives()), maxReply>>20)
	}
	return replymem.Reserve(ctx, size)
}

// encodedReply is a large reply on its way out. As the pool of its own buffer, it learns when gRPC has written the last byte.
type encodedReply struct {
	wire    []byte
	written chan struct{}
}

func (*encodedReply) Get(length int) *[]byte { return new(make([]byte, length)) }
func (r *encodedReply) Put(*[]byte)          { close(r.written) }

func (c envelopeCodec) Marshal(message any) (mem.BufferSlice, error) {
	if r, ok := message.(*encodedReply); ok {
		return mem.BufferSlice{mem.NewBuffer(&r.wire, r)}, nil
	}
	return c.CodecV2.Marshal(message)
}

// send returns only once a counted reply has left memory. gRPC itself would queue it and return, and keep
// it for as long as the client does not read. A client may be slow for as long as nobody else lacks room.
func (s *Server) send(stream grpc.ServerStream, reply proto.Message, loan *replymem.Loan) error {
	if loan.Size() == 0 {
		return stream.SendMsg(reply)
	}
	wire, err := proto.Marshal(reply)
	if err != nil {
		return statusOf(err).Err()
	}
	if len(wire) <= replymem.Small {
		loan.Shrink(0)
		return stream.SendMsg(reply)
	}
	loan.Shrink(len(wire))
	encoded, began := &encodedReply{wire: wire, written: make(chan struct{})}, time.Now()
	if err := stream.SendMsg(encoded); err != nil {
		return err
	}
	for {
		select {
		case <-encoded.written:
			return nil
		case <-stream.Context().Done():
			return nil
		case <-time.After(s.readerPatience):
			if loan.WantedSince(began) {
				cutOff(stream.Context())
				return status.Error(codes.Unavailable, "the reply was not read in time")
			}
		}
	}
}

type controllerKey struct{}

// cutOff drops a client that does not take its gRPC reply. On the gRPC port only
// closing the connection does that, since an error would queue behind the reply.
func cutOff(ctx context.Context) {
	// Both fail only if the client has gone.
	if a := meteredCallOf(ctx); a != nil {
		_ = a.conn.Close()
	} else if control, ok := ctx.Value(controllerKey{}).(*http.ResponseController); ok {
		_ = control.SetWriteDeadline(time.Now())
	}
}

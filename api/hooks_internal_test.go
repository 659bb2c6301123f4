package api

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Intercept hands every REST request to take, once it has been read, in place of its service.
func (s *Server) Intercept(take func(proto.Message) error) {
	for _, m := range s.methods {
		m.handler = func(_ any, _ context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			req := m.request.New().Interface()
			if err := read(req); err != nil {
				return nil, err
			}
			return nil, take(req)
		}
	}
}

// SetReaderPatience sets how long a gRPC client may take over a large reply.
func (s *Server) SetReaderPatience(patience time.Duration) { s.readerPatience = patience }

// ReplyBytes returns the memory that the replies of all lanes hold.
func (s *Server) ReplyBytes() (held int64) {
	for _, lane := range s.lanes {
		held += lane.replies.Held()
	}
	return held
}

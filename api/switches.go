package api

import (
	"context"
	"log/slog"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

// Switches returns the service by which admins turn parts of the others off.
func Switches(board *control.Switches, log *slog.Logger) Service {
	return Service{
		Desc:   &apiv1.SwitchService_ServiceDesc,
		Impl:   &switches{board: board, log: log},
		Routes: routes(apiv1.RegisterSwitchServiceHandlerClient, apiv1.NewSwitchServiceClient),
		Access: map[string]Access{"GetSwitches": admins, "SetSwitches": admins},
	}
}

type switches struct {
	apiv1.UnimplementedSwitchServiceServer
	board *control.Switches
	log   *slog.Logger
}

func (s *switches) GetSwitches(ctx context.Context, _ *apiv1.GetSwitchesRequest) (*apiv1.Switches, error) {
	if err := s.board.Refresh(ctx); err != nil {
		return nil, err
	}
	return &apiv1.Switches{
		SearchOff: new(s.board.On(control.SearchOff)), CountsOff: new(s.board.On(control.CountsOff)), ReadOnly: new(s.board.On(control.ReadOnly)),
		PurgesOff: new(s.board.On(control.PurgesOff)),
	}, nil
}

func (s *switches) SetSwitches(ctx context.Context, req *apiv1.Switches) (*apiv1.Switches, error) {
	wanted := map[control.Switch]*bool{
		control.SearchOff: req.SearchOff, control.CountsOff: req.CountsOff, control.ReadOnly: req.ReadOnly, control.PurgesOff: req.PurgesOff,
	}
	for name, on := range wanted {
		if on == nil {
			continue
		}
		if err := s.board.Set(ctx, name, *on, caller(ctx).Actor()); err != nil {
			return nil, err
		}
		s.log.Warn("a switch was set", "switch", name, "on", *on, "by", caller(ctx).Actor())
	}
	return s.GetSwitches(ctx, nil)
}

var (
	errSearchOff = fault.New(fault.Unavailable, "SEARCH_OFF", "search is switched off for now; the list works without a query")
	errCountsOff = &fault.Error{
		Code: fault.Unavailable, Reason: "COUNTS_OFF", RetryAfter: 10 * time.Second,
		Message: "counting is switched off for now; keep the batch, and send it again later",
	}
)

// switchedOff refuses a request that a switch forbids. The store itself sees to being read-only.
func switchedOff(board *control.Switches, req any) error {
	switch req := req.(type) {
	case *apiv1.ListArchivesRequest:
		if board.On(control.SearchOff) && strings.TrimSpace(req.GetQuery()) != "" {
			return errSearchOff
		}
	case *apiv1.RecordInteractionsRequest:
		if board.On(control.CountsOff) {
			return errCountsOff
		}
	}
	return nil
}

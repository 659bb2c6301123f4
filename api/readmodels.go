package api

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/follow"
	"github.com/gaojian/gaojian/projections/rebuild"
)

// ReadModels returns the service that reports lag and starts rebuilds.
func ReadModels(monitor *follow.Monitor, alarms *alarm.Panel, switches *control.Switches, rebuilders map[projections.Name]*rebuild.Rebuilder) Service {
	return Service{
		Desc:   &apiv1.ReadModelService_ServiceDesc,
		Impl:   &readModels{monitor: monitor, alarms: alarms, switches: switches, rebuilders: rebuilders},
		Routes: routes(apiv1.RegisterReadModelServiceHandlerClient, apiv1.NewReadModelServiceClient),
		Access: map[string]Access{"GetStatus": admins, "Rebuild": admins},
	}
}

type readModels struct {
	apiv1.UnimplementedReadModelServiceServer
	monitor    *follow.Monitor
	alarms     *alarm.Panel
	switches   *control.Switches
	rebuilders map[projections.Name]*rebuild.Rebuilder
}

func (s *readModels) GetStatus(ctx context.Context, _ *apiv1.GetStatusRequest) (*apiv1.GetStatusResponse, error) {
	resp := new(apiv1.GetStatusResponse)
	for _, lag := range s.monitor.Measure(ctx) {
		view := &apiv1.Lag{Follower: lag.Follower, Shard: int32(lag.Shard)}
		if lag.Known {
			view.Entries, view.Age = &lag.Entries, durationpb.New(lag.Age)
		}
		if lag.Problem != nil {
			view.Problem = lag.Problem.Error() // with its cause, since only admins ask
		}
		resp.Lags = append(resp.Lags, view)
	}
	for _, reading := range s.alarms.Read(ctx) {
		if reading.Cause != nil {
			resp.Stoppages = append(resp.Stoppages, &apiv1.Stoppage{What: string(reading.Name), Cause: reading.Cause.Error()})
		}
	}
	for _, name := range []control.Switch{control.SearchOff, control.CountsOff, control.PurgesOff, control.ReadOnly} {
		if s.switches.On(name) {
			resp.Switches = append(resp.Switches, string(name))
		}
	}
	resp.Eras = map[int32]int64{}
	for shard, era := range s.monitor.Eras() {
		resp.Eras[int32(shard)] = int64(era)
	}
	return resp, nil
}

func (s *readModels) Rebuild(ctx context.Context, req *apiv1.RebuildRequest) (*apiv1.Job, error) {
	var bad fault.Fields
	rebuilder := s.rebuilders[projections.Name(req.GetModel())]
	if rebuilder == nil {
		bad.Add("model", "must be %s or %s", projections.List, projections.Public)
	}
	if req.GetRate() < 0 {
		bad.Add("rate", "must not be negative")
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}
	j, err := rebuilder.Start(ctx, req.GetRate())
	return jobView(j), err
}

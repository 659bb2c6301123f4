package api

import (
	"context"
	"errors"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations"
)

// Shards returns the service that shows and moves the shards of the store whose control database is at control.
func Shards(mover *migrations.Mover, control sqldb.URL) Service {
	return Service{
		Desc:   &apiv1.ShardService_ServiceDesc,
		Impl:   &shards{mover: mover, control: control},
		Routes: routes(apiv1.RegisterShardServiceHandlerClient, apiv1.NewShardServiceClient),
		Access: map[string]Access{
			"ListShards": admins, "MoveShard": admins, "CutOverShard": admins,
			"RollBackShard": admins, "DropShardCopy": admins, "RebalanceShards": admins, "FailOverShards": admins,
		},
	}
}

type shards struct {
	apiv1.UnimplementedShardServiceServer
	mover   *migrations.Mover
	control sqldb.URL
}

func (s *shards) ListShards(ctx context.Context, _ *apiv1.ListShardsRequest) (*apiv1.ListShardsResponse, error) {
	all, err := s.mover.List(ctx)
	resp := &apiv1.ListShardsResponse{Control: s.control.String()}
	for _, status := range all {
		view := &apiv1.ShardStatus{
			Shard: int32(status.Shard), Place: status.URL.String(), Generation: int64(status.Generation), Health: apiv1.ShardHealth_SHARD_HEALTH_OK,
			Bytes: status.Bytes, Era: int64(status.Head.Era), Position: int64(status.Head.Position), WriteRate: status.WriteRate, Job: postedJobView(status.Job),
		}
		if status.Problem != nil {
			view.Health, view.Problem = apiv1.ShardHealth_SHARD_HEALTH_DOWN, status.Problem.Error()
		} else if status.Head.Fence != dbproxy.Unfenced || status.Head.Generation != status.Generation {
			view.Health = apiv1.ShardHealth_SHARD_HEALTH_FENCED
		}
		for _, spare := range status.Spares {
			view.Spares = append(view.Spares, spare.URL.String())
		}
		resp.Shards = append(resp.Shards, view)
	}
	return resp, err
}

func (s *shards) MoveShard(ctx context.Context, req *apiv1.MoveShardRequest) (*apiv1.ShardMoves, error) {
	to, badURL := sqldb.ParseURL(req.GetTo())
	options, err := moveOptions(req)
	if err := errors.Join(badURL, err); err != nil {
		return nil, err
	}
	options.Cutover = req.GetCutover()
	plan, j, err := s.mover.Move(ctx, idgen.Shard(req.GetShard()), to, options)
	return movesView(j, plan), err
}

func (s *shards) CutOverShard(ctx context.Context, req *apiv1.CutOverShardRequest) (*apiv1.Job, error) {
	j, err := s.mover.CutOver(ctx, idgen.Shard(req.GetShard()))
	return jobView(j), err
}

func (s *shards) RollBackShard(ctx context.Context, req *apiv1.RollBackShardRequest) (*apiv1.ShardMoves, error) {
	options, err := moveOptions(req)
	if err != nil {
		return nil, err
	}
	plan, j, err := s.mover.Rollback(ctx, idgen.Shard(req.GetShard()), options)
	return movesView(j, plan), err
}

func (s *shards) DropShardCopy(ctx context.Context, req *apiv1.DropShardCopyRequest) (_ *apiv1.DropShardCopyResponse, err error) {
	var place sqldb.URL
	if req.GetPlace() != "" {
		if place, err = sqldb.ParseURL(req.GetPlace()); err != nil {
			return nil, err
		}
	}
	place, j, err := s.mover.Drop(ctx, idgen.Shard(req.GetShard()), place, req.GetForget())
	return &apiv1.DropShardCopyResponse{Place: place.String(), Job: jobView(j)}, err
}

func (s *shards) RebalanceShards(ctx context.Context, req *apiv1.RebalanceShardsRequest) (*apiv1.ShardMoves, error) {
	options, err := moveOptions(req)
	if err != nil {
		return nil, err
	}
	servers := make([]sqldb.URL, len(req.GetServers()))
	for i, text := range req.GetServers() {
		if servers[i], err = sqldb.ParseURL(text); err != nil {
			return nil, err
		}
	}
	plans, j, err := s.mover.Rebalance(ctx, servers, options)
	return movesView(j, plans...), err
}

func (s *shards) FailOverShards(ctx context.Context, req *apiv1.FailOverShardsRequest) (*apiv1.ShardMoves, error) {
	plans, err := s.mover.FailOver(ctx, req.GetFrom(), req.GetTo())
	return movesView(job.Job{}, plans...), err
}

type moveRequest interface {
	GetDryRun() bool
	GetRate() int64
}

func moveOptions(req moveRequest) (migrations.Options, error) {
	if req.GetRate() < 0 {
		return migrations.Options{}, fault.BadField("rate", "must not be negative")
	}
	return migrations.Options{DryRun: req.GetDryRun(), Rate: req.GetRate()}, nil
}

func movesView(j job.Job, plans ...migrations.Plan) *apiv1.ShardMoves {
	view := &apiv1.ShardMoves{Job: postedJobView(j)}
	for _, p := range plans {
		view.Moves = append(view.Moves, &apiv1.ShardMove{Shard: int32(p.Shard), From: p.From.String(), To: p.To.String(), Bytes: p.Bytes, Reuse: p.Reuse})
	}
	return view
}

func postedJobView(j job.Job) *apiv1.Job {
	if j.Name == "" {
		return nil
	}
	return jobView(j)
}

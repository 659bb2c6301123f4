package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations"
)

type shardCmd struct {
	List        shardListCmd        `cmd:"" help:"Show each shard's place, size, position, write rate and health."`
	Move        shardMoveCmd        `cmd:"" help:"Move a shard to another database while it serves."`
	Cutover     shardCutoverCmd     `cmd:"" help:"Switch to the copy that a move is keeping ready."`
	Rollback    shardRollbackCmd    `cmd:"" help:"Move a shard back to the copy that it last left, with the writes made since."`
	Drop        shardDropCmd        `cmd:"" help:"Destroy a copy that a shard has left."`
	Rebalance   shardRebalanceCmd   `cmd:"" help:"Spread the shards evenly over some servers, and off all others."`
	Failover    shardFailoverCmd    `cmd:"" help:"Point the shards of a lost MySQL primary at its promoted replica."`
	MoveControl shardMoveControlCmd `cmd:"" help:"Move the control database, while every instance is stopped."`

	SQL    shardSQLCmd    `cmd:"" name:"sql" help:"Run a read-only query on some shards or all."`
	Locate shardLocateCmd `cmd:"" help:"Say which shard and database hold an archive."`
	Log    shardLogCmd    `cmd:"" help:"Print a shard's log as JSON, an entry a line."`
}

type shardListCmd struct{ remoteReport }

func (c *shardListCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewShardServiceClient(conn).ListShards, new(apiv1.ListShardsRequest), func(p *printer, resp *apiv1.ListShardsResponse) {
		p.row("SHARD", "PLACE", "SIZE", "POSITION", "WRITES/S", "HEALTH")
		for _, s := range resp.GetShards() {
			p.row(s.GetShard(), s.GetPlace(), sizeOrDash(s.GetBytes()), s.GetPosition(), fmt.Sprintf("%.1f", s.GetWriteRate()), strings.TrimPrefix(word(s.GetHealth()), "health "))
		}
		p.line("")
		p.line("The control database is %s", resp.GetControl())
		for _, s := range resp.GetShards() {
			printShardNotes(p, s)
		}
	})
}

func printShardNotes(p *printer, s *apiv1.ShardStatus) {
	note := func(text string) { p.line("Shard %d %s", s.GetShard(), text) }
	if s.GetProblem() != "" {
		note("is down: " + s.GetProblem())
	}
	switch j := s.GetJob(); j.GetStatus() {
	case apiv1.JobStatus_JOB_STATUS_UNSPECIFIED, apiv1.JobStatus_JOB_STATUS_DONE, apiv1.JobStatus_JOB_STATUS_CANCELLED:
	default:
		note(strings.TrimSuffix(fmt.Sprintf("has the job %s (%s, %s): %s", j.GetName(), jobStatus(j), j.GetPhase(), j.GetProblem()), ": "))
	}
	for _, spare := range s.GetSpares() {
		note("has a spare copy at " + spare)
	}
}

func sizeOrDash(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return humanize.IBytes(uint64(bytes))
}

// oneShard is the flags of the commands that act on a shard.
type oneShard struct {
	remoteReport
	Shard int32 `arg:"" help:"The shard's number."`
}

// moveFlags are those of every command that starts moves.
type moveFlags struct {
	DryRun bool  `help:"Make the checks, show the plan and change nothing."`
	Rate   int64 `help:"The most rows a second; 'jobs throttle' changes it on the way."`
}

// followMoves shows the plan, and watches its job to the end. Without cutover, it watches only until the copy is ready.
func (o output) followMoves(e *env, conn *grpc.ClientConn, moves *apiv1.ShardMoves, cutover bool) (err error) {
	if !o.JSON && len(moves.GetMoves()) > 0 {
		p := e.printer()
		p.row("SHARD", "FROM", "TO", "SIZE", "COPIES")
		for _, m := range moves.GetMoves() {
			p.row(m.GetShard(), m.GetFrom(), m.GetTo(), sizeOrDash(m.GetBytes()), either(m.GetReuse(), "the changes since it left", "everything"))
		}
		if err := p.Flush(); err != nil {
			return err
		}
	}
	if moves.GetJob() != nil {
		ready := func(j *apiv1.Job) bool { return !cutover && j.GetPhase() == migrations.PhaseReady }
		if moves.Job, err = watchJob(e, conn, moves.GetJob().GetName(), ready); err != nil {
			return err
		}
	}
	return o.report(e, moves, func(p *printer) {
		switch {
		case len(moves.GetMoves()) == 0:
			p.line("No shard needs to move.")
		case moves.GetJob() == nil:
			p.line("The checks passed. Nothing was changed.")
		case moves.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE:
			p.line(movedAdvice)
		default:
			p.line("The copy is verified and stays caught up. `gaojian shard cutover %d` switches to it, and `gaojian jobs cancel %s` gives it up.",
				moves.GetMoves()[0].GetShard(), moves.GetJob().GetName())
		}
	})
}

const movedAdvice = "Moved. `gaojian shard rollback N` goes back to the old copy, until `gaojian shard drop N` destroys it."

type shardMoveCmd struct {
	oneShard
	moveFlags
	To      string `required:"" placeholder:"URL" help:"sqlite:///absolute/file or mysql://user:password@host:3306/database."`
	Cutover bool   `help:"Switch once the copy is verified. Otherwise it stays caught up until 'shard cutover'."`
}

func (c *shardMoveCmd) Run(e *env, conn *grpc.ClientConn) error {
	moves, err := apiv1.NewShardServiceClient(conn).MoveShard(e, &apiv1.MoveShardRequest{Shard: c.Shard, To: c.To, Cutover: c.Cutover, DryRun: c.DryRun, Rate: c.Rate})
	if err != nil {
		return err
	}
	return c.followMoves(e, conn, moves, c.Cutover)
}

type shardRollbackCmd struct {
	oneShard
	moveFlags
}

func (c *shardRollbackCmd) Run(e *env, conn *grpc.ClientConn) error {
	moves, err := apiv1.NewShardServiceClient(conn).RollBackShard(e, &apiv1.RollBackShardRequest{Shard: c.Shard, DryRun: c.DryRun, Rate: c.Rate})
	if err != nil {
		return err
	}
	return c.followMoves(e, conn, moves, true)
}

type shardRebalanceCmd struct {
	remoteReport
	moveFlags
	Servers []string `arg:"" name:"url" help:"mysql://user:password@host:3306/gaojian puts shard N in gaojian_shard_N there."`
}

func (c *shardRebalanceCmd) Run(e *env, conn *grpc.ClientConn) error {
	moves, err := apiv1.NewShardServiceClient(conn).RebalanceShards(e, &apiv1.RebalanceShardsRequest{Servers: c.Servers, DryRun: c.DryRun, Rate: c.Rate})
	if err != nil {
		return err
	}
	return c.followMoves(e, conn, moves, true)
}

type shardCutoverCmd struct{ oneShard }

func (c *shardCutoverCmd) Run(e *env, conn *grpc.ClientConn) error {
	j, err := apiv1.NewShardServiceClient(conn).CutOverShard(e, &apiv1.CutOverShardRequest{Shard: c.Shard})
	if err != nil {
		return err
	}
	return c.awaitJob(e, conn, j.GetName(), func(p *printer, _ *apiv1.Job) { p.line(movedAdvice) })
}

type shardDropCmd struct {
	oneShard
	Place  string `placeholder:"URL" help:"Which spare copy, if the shard has several."`
	Forget bool   `help:"Only strike the copy off the list, as when its server is gone."`
}

func (c *shardDropCmd) Run(e *env, conn *grpc.ClientConn) error {
	resp, err := apiv1.NewShardServiceClient(conn).DropShardCopy(e, &apiv1.DropShardCopyRequest{Shard: c.Shard, Place: c.Place, Forget: c.Forget})
	if err != nil {
		return err
	}
	return c.awaitJob(e, conn, resp.GetJob().GetName(), func(p *printer, _ *apiv1.Job) {
		p.line("%s the copy at %s", either(c.Forget, "Forgot", "Dropped"), resp.GetPlace())
	})
}

type shardMoveControlCmd struct {
	output
	Store sqldb.URL `placeholder:"URL" help:"The control database. By default, SQLite in the data directory."`
	To    sqldb.URL `required:"" placeholder:"URL" help:"A new or empty database."`
}

func (c *shardMoveControlCmd) Run(e *env) error {
	config, err := direct{Store: c.Store}.control(e)
	if err != nil {
		return err
	}
	if err := migrations.MoveControl(e, config, c.To); err != nil {
		return err
	}
	return c.report(e, map[string]string{"control": c.To.String()}, func(p *printer) {
		p.line("Moved. Start every instance with --store %s, and its password if it has one.", c.To)
	})
}

type shardFailoverCmd struct {
	remoteReport
	From string `required:"" placeholder:"HOST:PORT" help:"The primary that is gone or read-only, as 'shard list' shows it."`
	To   string `required:"" placeholder:"URL" help:"Its promoted replica, as mysql://user:password@host:3306."`
}

func (c *shardFailoverCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.FailOverShardsRequest{From: c.From, To: c.To}
	return ask(e, c.output, apiv1.NewShardServiceClient(conn).FailOverShards, req, func(p *printer, moves *apiv1.ShardMoves) {
		for _, m := range moves.GetMoves() {
			p.line("Shard %d is now at %s", m.GetShard(), m.GetTo())
		}
		p.line("`gaojian status` says whether any of them lost history.")
	})
}

package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations"
	"github.com/gaojian/gaojian/server"
)

// ShardCommands are the DBA's commands for shards.
type ShardCommands struct {
	Shard shardCmd `cmd:"" help:"Inspect and move shards."`
}

type shardCmd struct {
	List        shardListCmd        `cmd:"" help:"Show each shard's place, size, position, write rate and health."`
	Move        shardMoveCmd        `cmd:"" help:"Move a shard to another database while it serves."`
	Cutover     shardCutoverCmd     `cmd:"" help:"Switch to the copy that a move is keeping ready."`
	Rollback    shardRollbackCmd    `cmd:"" help:"Move a shard back to the copy that it last left, with the writes made since."`
	Drop        shardDropCmd        `cmd:"" help:"Destroy a copy that a shard has left."`
	Rebalance   shardRebalanceCmd   `cmd:"" help:"Spread the shards evenly over some servers, and off all others."`
	Failover    shardFailoverCmd    `cmd:"" help:"Point the shards of a lost MySQL primary at its promoted replica."`
	MoveControl shardMoveControlCmd `cmd:"" help:"Move the control database, while every instance is stopped."`

	ShardInspectCommands `embed:""`
}

type shardListCmd struct {
	remote
	output
}

func (c *shardListCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		resp, err := apiv1.NewShardServiceClient(conn).ListShards(e, new(apiv1.ListShardsRequest))
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(resp)
		}
		var notes []string
		t := e.table("SHARD", "PLACE", "SIZE", "POSITION", "WRITES/S", "HEALTH")
		for _, s := range resp.GetShards() {
			t.row(s.GetShard(), s.GetPlace(), sizeOrDash(s.GetBytes()), s.GetPosition(), fmt.Sprintf("%.1f", s.GetWriteRate()), strings.TrimPrefix(word(s.GetHealth()), "health "))
			notes = append(notes, shardNotes(s)...)
		}
		err = t.Flush()
		e.printf("\nThe control database is %s\n", printable(resp.GetControl()))
		for _, note := range notes {
			e.printf("%s\n", printable(note))
		}
		return err
	})
}

func shardNotes(s *apiv1.ShardStatus) (notes []string) {
	note := func(text string) { notes = append(notes, fmt.Sprintf("Shard %d %s", s.GetShard(), text)) }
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
	return notes
}

func sizeOrDash(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return humanize.IBytes(uint64(bytes))
}

// oneShard is the flags of the commands that act on a shard.
type oneShard struct {
	remote
	output
	Shard int32 `arg:"" help:"The shard's number."`
}

// moveFlags are those of every command that starts moves.
type moveFlags struct {
	DryRun bool  `help:"Make the checks, show the plan and change nothing."`
	Rate   int64 `help:"The most rows a second; 'jobs throttle' changes it on the way."`
}

// followMoves shows the plan, and watches its job until that ends or, unless it is to cut over, is ready.
func (o output) followMoves(e *env, conn *grpc.ClientConn, moves *apiv1.ShardMoves, cutover bool) (err error) {
	if !o.JSON && len(moves.GetMoves()) > 0 {
		t := e.table("SHARD", "FROM", "TO", "SIZE", "COPIES")
		for _, m := range moves.GetMoves() {
			t.row(m.GetShard(), m.GetFrom(), m.GetTo(), sizeOrDash(m.GetBytes()), map[bool]string{false: "everything", true: "the changes since it left"}[m.GetReuse()])
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	if moves.GetJob() != nil {
		moves.Job, err = watchJob(e, conn, moves.GetJob().GetName(), func(j *apiv1.Job) bool { return !cutover && j.GetPhase() == migrations.PhaseReady })
	}
	switch {
	case err != nil:
		return err
	case o.JSON:
		return e.printJSON(moves)
	case len(moves.GetMoves()) == 0:
		e.printf("No shard needs to move.\n")
	case moves.GetJob() == nil:
		e.printf("The checks passed. Nothing was changed.\n")
	case moves.GetJob().GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE:
		e.printf("%s\n", movedAdvice)
	default:
		e.printf("The copy is verified and stays caught up. `gaojian shard cutover %d` switches to it, and `gaojian jobs cancel %s` gives it up.\n",
			moves.GetMoves()[0].GetShard(), moves.GetJob().GetName())
	}
	return nil
}

const movedAdvice = "Moved. `gaojian shard rollback N` goes back to the old copy, until `gaojian shard drop N` destroys it."

type shardMoveCmd struct {
	oneShard
	moveFlags
	To      string `required:"" placeholder:"URL" help:"sqlite:///absolute/file or mysql://user:password@host:3306/database."`
	Cutover bool   `help:"Switch once the copy is verified. Otherwise it stays caught up until 'shard cutover'."`
}

func (c *shardMoveCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		moves, err := apiv1.NewShardServiceClient(conn).MoveShard(e, &apiv1.MoveShardRequest{Shard: c.Shard, To: c.To, Cutover: c.Cutover, DryRun: c.DryRun, Rate: c.Rate})
		if err != nil {
			return err
		}
		return c.followMoves(e, conn, moves, c.Cutover)
	})
}

type shardRollbackCmd struct {
	oneShard
	moveFlags
}

func (c *shardRollbackCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		moves, err := apiv1.NewShardServiceClient(conn).RollBackShard(e, &apiv1.RollBackShardRequest{Shard: c.Shard, DryRun: c.DryRun, Rate: c.Rate})
		if err != nil {
			return err
		}
		return c.followMoves(e, conn, moves, true)
	})
}

type shardRebalanceCmd struct {
	remote
	output
	moveFlags
	Servers []string `arg:"" name:"url" help:"mysql://user:password@host:3306/gaojian puts shard N in gaojian_shard_N there."`
}

func (c *shardRebalanceCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		moves, err := apiv1.NewShardServiceClient(conn).RebalanceShards(e, &apiv1.RebalanceShardsRequest{Servers: c.Servers, DryRun: c.DryRun, Rate: c.Rate})
		if err != nil {
			return err
		}
		return c.followMoves(e, conn, moves, true)
	})
}

// await watches a job to its end, and then prints it or a sentence.
func (o output) await(e *env, conn *grpc.ClientConn, j *apiv1.Job, done string) error {
	j, err := watchJob(e, conn, j.GetName(), nil)
	if err != nil {
		return err
	} else if o.JSON {
		return e.printJSON(j)
	}
	e.printf("%s\n", printable(done))
	return nil
}

type shardCutoverCmd struct{ oneShard }

func (c *shardCutoverCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		j, err := apiv1.NewShardServiceClient(conn).CutOverShard(e, &apiv1.CutOverShardRequest{Shard: c.Shard})
		if err != nil {
			return err
		}
		return c.await(e, conn, j, movedAdvice)
	})
}

type shardDropCmd struct {
	oneShard
	Place  string `placeholder:"URL" help:"Which spare copy, if the shard has several."`
	Forget bool   `help:"Only strike the copy off the list, as when its server is gone."`
}

func (c *shardDropCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		resp, err := apiv1.NewShardServiceClient(conn).DropShardCopy(e, &apiv1.DropShardCopyRequest{Shard: c.Shard, Place: c.Place, Forget: c.Forget})
		if err != nil {
			return err
		}
		return c.await(e, conn, resp.GetJob(), map[bool]string{false: "Dropped", true: "Forgot"}[c.Forget]+" the copy at "+resp.GetPlace())
	})
}

type shardMoveControlCmd struct {
	output
	Store sqldb.URL `placeholder:"URL" help:"The control database. By default, SQLite in the data directory."`
	To    sqldb.URL `required:"" placeholder:"URL" help:"A new or empty database."`
}

func (c *shardMoveControlCmd) Run(e *env) error {
	dataDir, err := filepath.Abs(e.dataDir)
	if err != nil {
		return err
	}
	if err := migrations.MoveControl(e, server.StoreConfig{Store: c.Store}.Control(dataDir), c.To); err != nil {
		return err
	} else if c.JSON {
		return e.printJSON(map[string]string{"control": c.To.String()})
	}
	e.printf("Moved. Start every instance with --store %s, and its password if it has one.\n", c.To)
	return nil
}

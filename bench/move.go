package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations"
)

func init() {
	register(scenario{name: "move-copy", unit: "archives/s", target: 1, prepare: prepareMoveCopy})
	register(scenario{name: "move-pause", unit: "ms", target: 0.5, lowerIsBetter: true, prepare: prepareMovePause})
}

// leastPause is the least that the baseline of a pause counts as.
const leastPause = 50 * time.Millisecond

// prepareMoveCopy times the copying alone, from the request on, since a dump verifies
// nothing. The whole move, with its comparison and cut-over, is an extra.
func prepareMoveCopy(ctx context.Context, r *run) (ours, baseline side) {
	for _, tool := range []string{"mysqldump", "mysql"} {
		if _, err := exec.LookPath(tool); err != nil {
			ok(fmt.Errorf("put MySQL's client programs on PATH: %w", err))
		}
	}
	g := r.startGaojian(ctx, setup{Flags: []string{"--shards", "1"}, NoProjectors: true})
	archives := sized(r, 60_000, 10_000)
	g.load(ctx, r.corpus.rows(archives))
	r.afterwards(func() { g.holds(archives) })

	ours = func(ctx context.Context) sample {
		target := r.newDatabaseOn(ctx, testenv.MySQL2Var)
		measured := g.measure(ctx, func() sample {
			began := time.Now()
			g.startMove(ctx, target)
			ok(g.awaitMove(ctx, func(phase string) bool { return phase != "" && phase != migrations.PhaseCopying }))
			s := rateOf(archives, time.Since(began))
			ok(g.awaitMove(ctx, nil))
			s.extra = map[string]float64{"whole_move_archives_per_s": rateOf(archives, time.Since(began)).value}
			return s
		})
		ok(g.moveBack(ctx))
		return measured
	}
	return ours, r.dumping(g.Store.url().Sibling("shard_0"), testenv.MySQL2Var, archives)
}

// startMove begins a move of shard 0 that cuts over by itself.
func (g *gaojian) startMove(ctx context.Context, to database) {
	must(apiv1.NewShardServiceClient(g.conn).MoveShard(g.as(ctx, auth.Admin), &apiv1.MoveShardRequest{To: string(to), Cutover: true}))
}

// moveBack returns once shard 0 is on the copy that it last left.
func (g *gaojian) moveBack(ctx context.Context) error {
	if _, err := apiv1.NewShardServiceClient(g.conn).RollBackShard(g.as(ctx, auth.Admin), new(apiv1.RollBackShardRequest)); err != nil {
		return err
	}
	return g.awaitMove(ctx, nil)
}

// awaitMove waits until shard 0's job is done or, if enough is not nil, that accepts its phase.
func (g *gaojian) awaitMove(ctx context.Context, enough func(phase string) bool) error {
	return poll(ctx, 20*time.Millisecond, func() (bool, error) {
		j, err := apiv1.NewJobServiceClient(g.conn).GetJob(g.as(ctx, auth.Admin), &apiv1.GetJobRequest{Name: string(migrations.JobName(0))})
		if j.GetStatus() == apiv1.JobStatus_JOB_STATUS_FAILED {
			return false, errors.New(j.GetProblem())
		}
		return j.GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE || enough != nil && enough(j.GetPhase()), err
	})
}

// dumping is the baseline of a copy: mysqldump piped into a new database, on the server that a variable names.
func (r *run) dumping(from sqldb.URL, variable string, archives int) side {
	return func(ctx context.Context) sample {
		to := r.newDatabaseOn(ctx, variable).url()
		return timed(archives, func() { pipeDump(ctx, from, to) })
	}
}

func pipeDump(ctx context.Context, from, to sqldb.URL) {
	dump := mysqlTool(ctx, "mysqldump", from, "--single-transaction", "--set-gtid-purged=OFF", "--no-tablespaces")
	load := mysqlTool(ctx, "mysql", to, "--binary-mode")
	pipe := must(dump.StdoutPipe())
	var complaints [2]bytes.Buffer
	load.Stdin, dump.Stderr, load.Stderr = pipe, &complaints[0], &complaints[1]
	ok(dump.Start())
	if err := errors.Join(load.Run(), pipe.Close(), dump.Wait()); err != nil {
		ok(fmt.Errorf("%w: %s%s", err, &complaints[0], &complaints[1]))
	}
}

func mysqlTool(ctx context.Context, name string, u sqldb.URL, flags ...string) *exec.Cmd {
	config := must(u.MySQLConfig())
	host, port, err := net.SplitHostPort(config.Addr)
	ok(err)
	flags = append([]string{"--no-defaults", "--protocol=tcp", "--ssl-mode=DISABLED", "--get-server-public-key", "--host", host, "--port", port, "--user", config.User}, flags...)
	cmd := exec.CommandContext(ctx, name, append(flags, config.DBName)...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+config.Passwd)
	return cmd
}

// prepareMovePause moves one of the eight shards back and forth between two servers.
func prepareMovePause(ctx context.Context, r *run) (ours, baseline side) {
	const callers = 256
	target := r.newDatabaseOn(ctx, testenv.MySQL2Var) // first, so that it outlasts the server
	g := r.startGaojian(ctx, setup{NoProjectors: true})
	g.startMove(ctx, target)
	ok(g.awaitMove(ctx, nil))

	submit := submits(g.process, g.countSubmits(0))
	rate := r.closedLoop(ctx, callers, 2*time.Second, submit).value / 2
	r.logf("writing %s a second", figure(rate))
	longestWrite := func(ctx context.Context, during func() error) (s sample) {
		ok(meanwhile(during, func(over *atomic.Bool) (err error) {
			s, err = r.drive(ctx, 4*callers, submit, atRate(rate, func(time.Duration) bool { return !over.Load() }))
			return err
		}))
		s.value = milliseconds(s.longest)
		return s
	}
	var length time.Duration // of the last round of cut-overs; ours goes first
	ours = func(ctx context.Context) sample {
		return longestWrite(ctx, func() error {
			began := time.Now()
			for range sized(r, 10, 3) {
				if err := g.moveBack(ctx); err != nil {
					return err
				}
			}
			length = time.Since(began)
			return nil
		})
	}
	baseline = func(ctx context.Context) sample {
		s := longestWrite(ctx, func() error { return sleep(ctx, length) })
		s.value = max(s.value, milliseconds(leastPause))
		return s
	}
	return ours, baseline
}

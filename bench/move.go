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

	"golang.org/x/sync/errgroup"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations"
)

func init() {
	register(scenario{name: "move-copy", unit: "archives/s", target: 1, prepare: prepareMoveCopy})
	register(scenario{name: "move-pause", unit: "ms", target: 0.5, lowerIsBetter: true, prepare: prepareMovePause})
}

// prepareMoveCopy times the copying alone, from the request on, since a dump verifies
// nothing. The whole move, with its comparison and cut-over, is an extra.
func prepareMoveCopy(ctx context.Context, r *run) (ours, baseline side, err error) {
	for _, tool := range []string{"mysqldump", "mysql"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, nil, fmt.Errorf("put MySQL's client programs on PATH: %w", err)
		}
	}
	g, err := r.startGaojian(ctx, setup{Flags: []string{"--shards", "1"}, NoProjectors: true})
	if err != nil {
		return nil, nil, err
	}
	archives := sized(r, 60_000, 10_000)
	if err := g.load(ctx, r.corpus.rows(archives)); err != nil {
		return nil, nil, err
	}
	r.afterwards(func(context.Context) error { return g.holds(archives) })
	store, err := sqldb.ParseURL(string(g.Store))
	if err != nil {
		return nil, nil, err
	}
	shards := apiv1.NewShardServiceClient(g.conn)

	ours = func(ctx context.Context) (sample, error) {
		target, err := r.newDatabaseOn(ctx, testenv.MySQL2Var)
		if err != nil {
			return sample{}, err
		}
		ctx = g.as(ctx, auth.Admin)
		measured, err := g.measure(ctx, func() (sample, error) {
			began := time.Now()
			if _, err := shards.MoveShard(ctx, &apiv1.MoveShardRequest{To: string(target), Cutover: true}); err != nil {
				return sample{}, err
			}
			err := g.awaitMove(ctx, func(phase string) bool { return phase != "" && phase != migrations.PhaseCopying })
			s := rateOf(archives, time.Since(began))
			err = errors.Join(err, g.awaitMove(ctx, nil))
			s.extra = map[string]float64{"whole_move_archives_per_s": rateOf(archives, time.Since(began)).value}
			return s, err
		})
		if err != nil {
			return measured, err
		}
		if _, err := shards.RollBackShard(ctx, new(apiv1.RollBackShardRequest)); err != nil {
			return measured, err
		}
		return measured, g.awaitMove(ctx, nil)
	}
	baseline = func(ctx context.Context) (sample, error) {
		target, err := r.newDatabaseOn(ctx, testenv.MySQL2Var)
		if err != nil {
			return sample{}, err
		}
		to, err := sqldb.ParseURL(string(target))
		if err != nil {
			return sample{}, err
		}
		began := time.Now()
		err = pipeDump(ctx, store.Sibling("shard_0"), to)
		return rateOf(archives, time.Since(began)), err
	}
	return ours, baseline, nil
}

// awaitMove waits until shard 0's job is done or, if enough is not nil, that accepts its phase.
func (g *gaojian) awaitMove(ctx context.Context, enough func(phase string) bool) error {
	for {
		j, err := apiv1.NewJobServiceClient(g.conn).GetJob(ctx, &apiv1.GetJobRequest{Name: string(migrations.JobName(0))})
		switch {
		case err != nil:
			return err
		case j.GetStatus() == apiv1.JobStatus_JOB_STATUS_FAILED:
			return errors.New(j.GetProblem())
		case j.GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE, enough != nil && enough(j.GetPhase()):
			return nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func pipeDump(ctx context.Context, from, to sqldb.URL) error {
	dump, dumpErr := mysqlTool(ctx, "mysqldump", from, "--single-transaction", "--set-gtid-purged=OFF", "--no-tablespaces")
	load, loadErr := mysqlTool(ctx, "mysql", to, "--binary-mode")
	if err := errors.Join(dumpErr, loadErr); err != nil {
		return err
	}
	pipe, err := dump.StdoutPipe()
	if err != nil {
		return err
	}
	var complaints [2]bytes.Buffer
	load.Stdin, dump.Stderr, load.Stderr = pipe, &complaints[0], &complaints[1]
	if err := dump.Start(); err != nil {
		return err
	}
	if err := errors.Join(load.Run(), pipe.Close(), dump.Wait()); err != nil {
		return fmt.Errorf("%w: %s%s", err, &complaints[0], &complaints[1])
	}
	return nil
}

func mysqlTool(ctx context.Context, name string, u sqldb.URL, flags ...string) (*exec.Cmd, error) {
	config, err := u.MySQLConfig()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(config.Addr)
	flags = append([]string{"--no-defaults", "--protocol=tcp", "--ssl-mode=DISABLED", "--get-server-public-key", "--host", host, "--port", port, "--user", config.User}, flags...)
	cmd := exec.CommandContext(ctx, name, append(flags, config.DBName)...)
	cmd.Env = append(os.Environ(), "MYSQL_PWD="+config.Passwd)
	return cmd, err
}

// prepareMovePause moves one of the eight shards back and forth between two servers.
func prepareMovePause(ctx context.Context, r *run) (ours, baseline side, err error) {
	const (
		callers = 256
		floor   = 50 * time.Millisecond
	)
	target, err := r.newDatabaseOn(ctx, testenv.MySQL2Var) // first, so that it outlasts the server
	if err != nil {
		return nil, nil, err
	}
	g, err := r.startGaojian(ctx, setup{NoProjectors: true})
	if err != nil {
		return nil, nil, err
	}
	shards, admin := apiv1.NewShardServiceClient(g.conn), g.as(ctx, auth.Admin)
	if _, err := shards.MoveShard(admin, &apiv1.MoveShardRequest{To: string(target), Cutover: true}); err != nil {
		return nil, nil, err
	}
	if err := g.awaitMove(admin, nil); err != nil {
		return nil, nil, err
	}
	var acknowledged atomic.Int64
	r.afterwards(func(context.Context) error { return g.holds(int(acknowledged.Load())) })
	submit := submits(g.process, &acknowledged)
	capacity, err := r.closedLoop(ctx, callers, 2*time.Second, submit)
	if err != nil {
		return nil, nil, err
	}
	rate := capacity.value / 2
	r.logf("writing %s a second", figure(rate))

	// longest returns the longest write while work runs.
	longest := func(ctx context.Context, work func() error) (s sample, err error) {
		var (
			working errgroup.Group
			done    atomic.Bool
			calls   atomic.Int64
		)
		began := time.Now()
		working.Go(func() error { defer done.Store(true); return work() })
		s, err = r.drive(ctx, 4*callers, submit, func() (time.Time, bool) {
			return began.Add(time.Duration(float64(calls.Add(1)-1) / rate * float64(time.Second))), !done.Load()
		})
		s.value = milliseconds(s.longest)
		return s, errors.Join(err, working.Wait())
	}
	var length time.Duration // of the last round of cut-overs; ours goes first
	ours = func(ctx context.Context) (sample, error) {
		return longest(ctx, func() error {
			defer func(began time.Time) { length = time.Since(began) }(time.Now())
			for range sized(r, 10, 3) {
				if _, err := shards.RollBackShard(admin, new(apiv1.RollBackShardRequest)); err != nil {
					return err
				}
				if err := g.awaitMove(admin, nil); err != nil {
					return err
				}
			}
			return nil
		})
	}
	baseline = func(ctx context.Context) (sample, error) {
		s, err := longest(ctx, func() error { return sleep(ctx, length) })
		s.value = max(s.value, milliseconds(floor))
		return s, err
	}
	return ours, baseline, nil
}

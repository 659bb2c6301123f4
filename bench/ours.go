package main

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/auth"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/server"
)

// setup is how our server differs from a plain `gaojian serve` on MySQL.
type setup struct {
	Store        database // by default, a new one
	Flags        []string // of `gaojian serve`
	NoProjectors bool
}

// actions are what server.do can have our server do, with all of its parts in reach.
var actions = map[string]func(ctx context.Context, instance *server.Instance, argument string) error{"catch-up": catchUp}

var gaojianProgram = newProgram("gaojian", func(ctx context.Context, h host, s setup) error {
	var config server.Config
	flags := append([]string{
		"--store", string(s.Store), "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0",
		fmt.Sprint("--creator-rate=", outOfReach), fmt.Sprint("--creator-burst=", outOfReach), fmt.Sprint("--max-calls=", outOfReach),
		fmt.Sprint("--anonymous-rate=", outOfReach), fmt.Sprint("--anonymous-burst=", outOfReach),
	}, s.Flags...)
	if _, err := kong.Must(&config).Parse(flags); err != nil {
		return err
	}
	if config.DataDir = h.dataDir; s.NoProjectors {
		config.Roles = []server.Role{server.Writer, server.Scheduler}
	}
	instance, err := server.Open(ctx, config, h.log)
	if err != nil {
		return err
	}
	for name, act := range actions {
		handle(instance.Server, name, func(ctx context.Context, argument string) error { return act(ctx, instance, argument) })
	}
	if err := h.announce(instance.Server, instance.Address); err != nil {
		return err
	}
	return instance.Run(ctx)
})

// gaojian is our server.
type gaojian struct {
	*process
	setup
	verified int // the archives that the last verify checked
}

// startGaojian starts our server, which must pass verify once the rounds are over.
func (r *run) startGaojian(ctx context.Context, s setup) (_ *gaojian, err error) {
	if s.Store == "" {
		if s.Store, err = r.newDatabase(ctx); err != nil {
			return nil, err
		}
	}
	g := &gaojian{setup: s}
	r.afterwards(g.verify)
	g.process, err = gaojianProgram.start(ctx, r, s)
	return g, err
}

// restart applies changes to the setup, and forgets the peak memory so far.
func (g *gaojian) restart(ctx context.Context) error {
	return gaojianProgram.restart(ctx, g.process, g.setup)
}

// catchUp returns once the read models include everything written before it.
func (g *gaojian) catchUp(ctx context.Context) error { return g.do(ctx, "catch-up", "") }

func catchUp(ctx context.Context, instance *server.Instance, _ string) error {
	for _, shard := range instance.Store.Shards() {
		head, err := shard.Head(ctx)
		if err != nil {
			return err
		}
		for _, model := range []projections.Model{instance.List, instance.Public} {
			for {
				at, err := projections.CheckpointOf(ctx, model, shard.Number())
				if err != nil {
					return err
				}
				if at.Full() && at.Position >= head.Position && projections.Serving(ctx, model) == nil {
					break
				}
				if err := sleep(ctx, 10*time.Millisecond); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// verify turns the projectors on, and fails unless the logs, the snapshots and the read models agree.
func (g *gaojian) verify(ctx context.Context) error {
	if g.NoProjectors || g.process == nil {
		g.NoProjectors = false
		if err := g.restart(ctx); err != nil {
			return err
		}
	}
	if err := g.catchUp(ctx); err != nil {
		return err
	}
	g.verified = 0
	for req := new(apiv1.VerifyRequest); ; {
		page, err := apiv1.NewVerifyServiceClient(g.conn).Verify(g.as(ctx, auth.Admin), req)
		if err != nil {
			return fmt.Errorf("verify: %w", err)
		}
		if len(page.GetFindings()) > 0 {
			return fmt.Errorf("verify found %v", page.GetFindings()[0])
		}
		g.verified += int(page.GetArchives())
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return nil
		}
	}
}

// holds fails unless the last verify met exactly that many archives.
func (g *gaojian) holds(archives int) error {
	if g.verified != archives {
		return fmt.Errorf("the store holds %d archives, and %d were acknowledged", g.verified, archives)
	}
	return nil
}

// load imports new archives, several calls at a time. It does not wait for the read models.
func (g *gaojian) load(ctx context.Context, rows iter.Seq[*apiv1.ImportRow]) error {
	sending, ctx := errgroup.WithContext(g.as(ctx, auth.Admin))
	sending.SetLimit(4)
	for batch := range batches(rows, ingest.MaxRows) {
		if ctx.Err() != nil {
			break
		}
		sending.Go(func() error {
			resp, err := apiv1.NewImportServiceClient(g.conn).ImportArchives(ctx, &apiv1.ImportArchivesRequest{Rows: batch})
			for _, row := range resp.GetResults() {
				if row.GetOutcome() != apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED {
					return fmt.Errorf("a row was not created: %v", row)
				}
			}
			return err
		})
	}
	return sending.Wait()
}

func batches[T any](items iter.Seq[T], size int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		var batch []T
		for item := range items {
			if batch = append(batch, item); len(batch) == size {
				if !yield(batch) {
					return
				}
				batch = nil
			}
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

package main

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/alecthomas/kong"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/server"
)

// setup is how our server differs from a plain `gaojian serve` on MySQL.
type setup struct {
	Store        database // by default, a new one
	Flags        []string // of `gaojian serve`
	NoProjectors bool
}

var gaojianProgram = newProgram("gaojian", func(ctx context.Context, h host, s setup) error {
	var config server.Config
	flags := append([]string{
		"--store", string(s.Store), "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0",
		fmt.Sprint("--creator-rate=", outOfReach), fmt.Sprint("--creator-burst=", outOfReach), fmt.Sprint("--max-calls=", outOfReach),
		fmt.Sprint("--anonymous-rate=", outOfReach), fmt.Sprint("--anonymous-burst=", outOfReach),
	}, s.Flags...)
	must(kong.Must(&config).Parse(flags))
	config.DataDir = h.DataDir
	if s.NoProjectors {
		config.Roles = []server.Role{server.Writer, server.Scheduler}
	}
	instance := must(server.Open(ctx, config, h.log))
	inside{instance}.offerActions()
	h.announce(instance.Server, instance.Address)
	return instance.Run(ctx)
})

// gaojian is our server.
type gaojian struct {
	*process
	setup
	verified int // the archives that verify checked
}

// startGaojian starts our server, which must pass verify once the rounds are over.
func (r *run) startGaojian(ctx context.Context, s setup) *gaojian {
	if s.Store == "" {
		s.Store = r.newDatabase(ctx)
	}
	g := &gaojian{setup: s, process: gaojianProgram.start(ctx, r, s)}
	r.afterwards(func() { g.verify(ctx) })
	return g
}

// fillNewStore returns a side that starts a server on a new store in each round, and measures how fill gives it that many archives.
func (r *run) fillNewStore(archives int, fill func(context.Context, *gaojian) sample) side {
	return func(ctx context.Context) sample {
		g := r.startGaojian(ctx, setup{NoProjectors: true})
		r.afterwards(func() {
			g.holds(archives)
			ok(g.stop())
		})
		measured := g.measure(ctx, func() sample { return fill(ctx, g) })
		ok(g.stop())
		return measured
	}
}

// restart applies changes to the setup, and forgets the peak memory so far.
func (g *gaojian) restart(ctx context.Context) { gaojianProgram.restart(ctx, g.process, g.setup) }

// verify turns the projectors on, and fails unless the logs, the snapshots and the read models agree.
func (g *gaojian) verify(ctx context.Context) {
	if g.NoProjectors {
		g.NoProjectors = false
		g.restart(ctx)
	}
	g.do(ctx, catchUp)
	for req := new(apiv1.VerifyRequest); ; {
		page := must(apiv1.NewVerifyServiceClient(g.conn).Verify(g.as(ctx, auth.Admin), req))
		if len(page.GetFindings()) > 0 {
			ok(fmt.Errorf("verify found %v", page.GetFindings()[0]))
		}
		g.verified += int(page.GetArchives())
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return
		}
	}
}

// holds fails unless verify met exactly that many archives.
func (g *gaojian) holds(archives int) {
	if g.verified != archives {
		ok(fmt.Errorf("the store holds %d archives, and %d were acknowledged", g.verified, archives))
	}
}

// countSubmits returns a counter of acknowledged submits. In the end the store must hold those, and the archives that were loaded.
func (g *gaojian) countSubmits(loaded int) *atomic.Int64 {
	acknowledged := new(atomic.Int64)
	g.run.afterwards(func() { g.holds(loaded + int(acknowledged.Load())) })
	return acknowledged
}

// load imports new archives, several calls at a time. It does not wait for the read models.
func (g *gaojian) load(ctx context.Context, rows iter.Seq[*apiv1.ImportRow]) {
	inParallel(g.as(ctx, auth.Admin), 4, batches(rows, ingest.MaxRows), func(ctx context.Context, batch []*apiv1.ImportRow) error {
		resp, err := apiv1.NewImportServiceClient(g.conn).ImportArchives(ctx, &apiv1.ImportArchivesRequest{Rows: batch})
		for _, row := range resp.GetResults() {
			if row.GetOutcome() != apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED {
				return fmt.Errorf("a row was not created: %v", row)
			}
		}
		return err
	})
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

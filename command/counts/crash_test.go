package counts_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

// traffic is a repeatable series of batches, a few of whose aids name no archive.
type traffic struct {
	batches, size, archives, kills int
	window                         time.Duration
}

func (tr traffic) batch(n int) *apiv1.RecordInteractionsRequest {
	random := rand.New(rand.NewPCG(5, uint64(n)))
	popular := rand.NewZipf(random, 1.01, 1, uint64(tr.archives+tr.archives/10))
	req := batch(fmt.Sprint("batch-", n))
	for range tr.size {
		req.Interactions = append(req.Interactions, one(idgen.AID(popular.Uint64()+1), apiv1.Kind(1+random.IntN(7)), random.Int64N(6)-2))
	}
	return req
}

// send has each batch acknowledged, and every third one twice.
func (tr traffic) send(ctx context.Context, api apiv1.InteractionServiceClient, next, acknowledged *atomic.Int64) {
	for n := int(next.Add(1)); n <= tr.batches; n = int(next.Add(1)) {
		req, times := tr.batch(n), 1
		if n%3 == 0 {
			times = 2
		}
		for times > 0 && ctx.Err() == nil {
			if _, err := api.RecordInteractions(ctx, req, grpc.WaitForReady(true)); err == nil {
				times--
			}
		}
		acknowledged.Add(1)
	}
}

func (tr traffic) totals() map[idgen.AID]archive.Counts {
	totals := map[idgen.AID]archive.Counts{}
	for n := 1; n <= tr.batches; n++ {
		for _, in := range tr.batch(n).GetInteractions() {
			counts := totals[idgen.AID(in.GetAid())]
			counts[in.GetKind()-1] += in.GetDelta()
			totals[idgen.AID(in.GetAid())] = counts
		}
	}
	return totals
}

func TestTotalsAreExactThroughKills(t *testing.T) {
	tr := traffic{batches: 1000, size: 100, archives: 1000, kills: 3, window: 50 * time.Millisecond}
	if os.Getenv("GAOJIAN_TEST_LONG") != "" {
		tr = traffic{batches: 10_000, size: 1000, archives: 5000, kills: 12, window: time.Second}
	}
	testenv.EachEngine(t, tr.run)
}

func (tr traffic) run(t *testing.T, u sqldb.URL) {
	p := servertest.Spawn(t, u, "--shards=2", "--merge-window="+tr.window.String())
	load(t, p.Client, tr.archives)
	store, ctx := dbproxytest.Open(t, u), p.As(auth.Service)
	var (
		senders            sync.WaitGroup
		next, acknowledged atomic.Int64
		largest            int64
	)
	t.Cleanup(senders.Wait)
	for range 16 {
		senders.Go(func() { tr.send(ctx, apiv1.NewInteractionServiceClient(p.Conn), &next, &acknowledged) })
	}

	for life := 1; life <= tr.kills+1; life++ {
		// Only a stall fails the test, however slow the machine is.
		for seen := acknowledged.Load(); int(seen) < life*tr.batches/(tr.kills+1); seen = acknowledged.Load() {
			testenv.Eventually(t, func() error {
				if now := acknowledged.Load(); now == seen && int(now) < tr.batches {
					return fmt.Errorf("stalled after %d batches", seen)
				}
				return nil
			})
			largest = max(largest, backlog(t, store))
		}
		if life <= tr.kills {
			p.Restart()
		}
	}
	drain(t, store)
	t.Logf("%d interactions, %d kills; the journal held at most %d of %d entries", tr.batches*tr.size, tr.kills, largest, 2*tr.batches)

	want, archives := tr.totals(), 0
	for _, shard := range store.Shards() {
		records, err := dbproxytest.Records(t.Context(), archive.Kind.Kind, shard)
		testenv.OK(t, err)
		for _, record := range records {
			testenv.Equal(t, "totals of "+record.ID.String(), record.Totals.Counts, want[record.ID])
		}
		archives += len(records)
	}
	testenv.Equal(t, "archives", archives, tr.archives)
	p.Verify()
}

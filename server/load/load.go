// Package load drives a mix of calls at one server, and measures how it copes.
//
// It makes no call of the mix before the server has confirmed that its token is
// a shadow one. Calls keep to their schedule whatever the server does, and a
// latency counts from when its call was due, so a stall is not hidden.
package load

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	maxRate     = 100_000
	maxDuration = 24 * time.Hour
	maxInFlight = 4096
	callTimeout = 10 * time.Second
	maxSamples  = 100_000 // latencies kept of each kind of call, chosen at random
)

// Plan says how hard to drive.
type Plan struct {
	Rate     int // calls a second
	Duration time.Duration
	Creators int
}

// Report is what a run found.
type Report struct {
	Seconds float64  `json:"seconds"`
	Unsent  int      `json:"unsent"` // calls that were due while too many were unanswered
	Calls   []*Calls `json:"calls"`
	Queues  []*Queue `json:"queues"`
}

// Calls sums up one kind of call. Its latencies are those of the successes.
type Calls struct {
	Name      string         `json:"name"`
	Succeeded int            `json:"succeeded"`
	Failed    map[string]int `json:"failed"` // by reason
	P50       float64        `json:"p50_ms"`
	P99       float64        `json:"p99_ms"`
	Longest   float64        `json:"longest_ms"`

	samples []float64
}

// Queue is one queue's backlog, read once a second.
type Queue struct {
	Name    string `json:"name"`
	Peak    int64  `json:"peak"`
	Last    int64  `json:"last"`
	Partial bool   `json:"partial"` // whether the last reading lacked some shards
}

// Run drives the plan through a connection that has an admin's shadow token.
// If ctx ends first, it reports the calls so far.
func Run(ctx context.Context, conn grpc.ClientConnInterface, plan Plan) (*Report, error) {
	if err := plan.validate(); err != nil {
		return nil, err
	}
	tokens, err := apiv1.NewShadowServiceClient(conn).IssueShadowTokens(ctx, &apiv1.IssueShadowTokensRequest{Ttl: durationpb.New(plan.Duration + 5*time.Minute)})
	if err != nil {
		return nil, err
	}
	backlogs := gauge{conn: conn, queues: map[string]*Queue{}}
	if err := backlogs.read(ctx); err != nil { // which also opens the shadow store
		return nil, err
	}

	report := new(Report)
	driving, stop := context.WithCancel(ctx)
	defer stop()
	var gauging sync.WaitGroup
	gauging.Go(func() { backlogs.follow(driving) })
	report.drive(ctx, plan, newMix(conn, tokens, plan.Creators))
	stop()
	gauging.Wait()

	err = backlogs.read(context.WithoutCancel(ctx))
	report.Queues = slices.SortedFunc(maps.Values(backlogs.queues), func(a, b *Queue) int { return cmp.Compare(a.Name, b.Name) })
	return report, err
}

func (p Plan) validate() error {
	var bad fault.Fields
	if p.Rate < 1 || p.Rate > maxRate {
		bad.Add("rate", "must be from 1 to %d", maxRate)
	}
	if p.Duration <= 0 || p.Duration > maxDuration {
		bad.Add("duration", "must be positive, and at most %v", maxDuration)
	}
	if p.Creators < 1 {
		bad.Add("creators", "must be at least 1")
	}
	return bad.Err()
}

func (r *Report) drive(ctx context.Context, plan Plan, m *mix) {
	var (
		calling  sync.WaitGroup
		inFlight = make(chan struct{}, maxInFlight)
		mu       sync.Mutex
		byName   = map[string]*Calls{}
		began    = time.Now()
	)
	step, end := time.Second/time.Duration(plan.Rate), began.Add(plan.Duration)
	for next := began; next.Before(end) && ctx.Err() == nil; next = next.Add(step) {
		due := next
		time.Sleep(time.Until(due))
		select {
		case inFlight <- struct{}{}:
		default:
			r.Unsent++
			continue
		}
		calling.Go(func() {
			defer func() { <-inFlight }()
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
			defer cancel()
			name, err := m.call(ctx)
			took := time.Since(due)

			mu.Lock()
			defer mu.Unlock()
			if byName[name] == nil {
				byName[name] = &Calls{Name: name, Failed: map[string]int{}}
			}
			byName[name].add(took, err)
		})
	}
	calling.Wait()
	r.Seconds = time.Since(began).Seconds()
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		c := byName[name]
		slices.Sort(c.samples)
		if len(c.samples) > 0 {
			c.P50, c.P99 = c.samples[len(c.samples)/2], c.samples[len(c.samples)*99/100]
		}
		r.Calls = append(r.Calls, c)
	}
}

func (c *Calls) add(took time.Duration, err error) {
	if err != nil {
		c.Failed[cmp.Or(client.Reason(err), status.Code(err).String())]++
		return
	}
	ms := float64(took.Microseconds()) / 1000
	c.Succeeded, c.Longest = c.Succeeded+1, max(c.Longest, ms)
	if len(c.samples) < maxSamples {
		c.samples = append(c.samples, ms)
	} else if i := rand.N(c.Succeeded); i < maxSamples {
		c.samples[i] = ms
	}
}

// gauge reads the backlogs of the server's queues, and of the production steps.
type gauge struct {
	conn   grpc.ClientConnInterface
	queues map[string]*Queue
}

func (g gauge) follow(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) == nil {
		_ = g.read(ctx) // An overloaded server may refuse a reading. The last one reports its error.
	}
}

func (g gauge) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	inner, err := apiv1.NewShadowServiceClient(g.conn).GetShadowQueues(ctx, new(apiv1.GetShadowQueuesRequest))
	if err != nil {
		return fmt.Errorf("read the queues: %w", err)
	}
	production, err := apiv1.NewProductionServiceClient(g.conn).GetBacklog(ctx, new(apiv1.GetBacklogRequest))
	if err != nil {
		return fmt.Errorf("read the production backlog: %w", err)
	}
	for _, q := range g.queues {
		q.Last = 0
	}
	add := func(name string, backlog int64, partial bool) {
		q := cmp.Or(g.queues[name], &Queue{Name: name})
		q.Last += backlog
		q.Peak, q.Partial, g.queues[name] = max(q.Peak, q.Last), partial, q
	}
	for _, q := range inner.GetQueues() {
		add(q.GetName(), q.GetBacklog(), q.GetUnknownShards() > 0)
	}
	for _, step := range production.GetSteps() {
		add("step "+step.GetStep(), step.GetArchives(), false)
	}
	return nil
}

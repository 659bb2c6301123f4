package api

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestABucketSaysWhenToComeBack(t *testing.T) {
	b, now := newBuckets[int](Rate{PerSecond: 20, Burst: 200}, "writes"), time.Now()
	testenv.OK(t, b.take(1, 200, now))
	wait := fault.From(b.take(1, 10, now)).RetryAfter
	testenv.Equal(t, "wait", wait, 500*time.Millisecond)
	testenv.OK(t, b.take(2, 1, now))
	testenv.OK(t, b.take(1, 10, now.Add(wait)))

	for key := range 2 * maxBuckets {
		_ = b.take(key, 1, now)
	}
	b.byKey.CleanUp()
	if b.byKey.EstimatedSize() > maxBuckets {
		t.Errorf("%d buckets are kept", b.byKey.EstimatedSize())
	}
}

func TestALaneShedsFairlyAndRecoversAtOnce(t *testing.T) {
	l := newLanes(Limits{Calls: 64}, prometheus.NewRegistry())[writing]
	var held []slot
	offer := func(calls int, from party, shadow bool) (admitted int) {
		for range calls {
			if p, err := l.enter(from, shadow); err == nil {
				held, admitted = append(held, p), admitted+1
			} else {
				testenv.Is(t, err, errOverloaded)
			}
		}
		return admitted
	}
	testenv.Equal(t, "a noisy creator's calls", offer(320, party{mid: 1}, false), 32)
	testenv.Equal(t, "shadow calls", offer(10, party{}, true), 0)
	quiet := 0
	for mid := range idgen.MID(320) {
		quiet += offer(1, party{mid: mid + 2}, false)
	}
	testenv.Equal(t, "other creators' calls", quiet, 32)
	for _, p := range held {
		p.leave()
	}
	testenv.Equal(t, "calls afterwards", offer(320, party{}, false), 64)
}

func TestWhoTheClientIs(t *testing.T) {
	s := &Server{config: Config{Limits: Limits{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}}
	for _, tt := range []struct{ peer, hops, want string }{
		{"192.0.2.1:9", "192.0.2.2", "192.0.2.1"},
		{"10.0.0.1:9", "192.0.2.9, 192.0.2.2, 10.0.0.2", "192.0.2.2"},
		{"[::ffff:10.0.0.1]:9", "192.0.2.2:80", "192.0.2.2"},
		{"10.0.0.1:9", "192.0.2.9, unknown", "10.0.0.1"},
		{"10.0.0.1:9", "", "10.0.0.1"},
		{"10.0.0.1:9", "2001:db8:1:2:3:4:5:6", "2001:db8:1:2::"},
	} {
		testenv.Equal(t, tt.peer+" for "+tt.hops, networkOf(s.behindProxies(parseHop(tt.peer), tt.hops)).String(), tt.want)
	}
}

func TestLargeRequestsShareABudgetAndSpareSmallOnes(t *testing.T) {
	memory := &requestBudget{limit: 2 << 20}
	first, second, small := &requestLoan{budget: memory}, &requestLoan{budget: memory}, &requestLoan{budget: memory}
	testenv.OK(t, first.grow(2<<20))
	testenv.Is(t, second.grow(1<<20), errOverloaded)
	testenv.OK(t, small.grow(smallRequest))

	hoarder, modest := &meteredConn{memory: memory}, &meteredConn{memory: memory}
	if hoarder.count(1, modestConn) || !modest.count(1, 100) {
		t.Error("the wrong connection is blamed")
	}
	hoarder.count(-1, 0)
	modest.count(-1, 0)
	first.repay()
	second.repay()
	testenv.OK(t, first.grow(1<<20))
	testenv.Equal(t, "bytes in use", memory.used.Load(), 0)
}

func TestTextIsOneValue(t *testing.T) {
	testenv.Equal(t, "weight", jsonWeight([]byte(`{"a":"`+strings.Repeat(`,{\"`, 100)+`","b":[1,2]}\`)), objectWeight+3*valueWeight)
}

func TestASweepEndsOverdueCallsAndForgetsEndedOnes(t *testing.T) {
	s := &Server{bodyTimeout: time.Hour}
	conn := &meteredConn{memory: &s.memory, calls: map[*meteredCall]struct{}{}, sweeping: true}
	begin := func(ctx context.Context) *meteredCall {
		ctx, err := s.meterCall(peer.NewContext(ctx, &peer.Peer{Addr: meteredAddr{TCPAddr: new(net.TCPAddr), conn: conn}}), new(tap.Info))
		testenv.OK(t, err)
		return meteredCallOf(ctx)
	}
	dropped, drop := context.WithCancel(t.Context())
	begin(dropped)
	drop()
	slow, patient := begin(t.Context()), begin(t.Context())
	slow.arrived(0)
	slow.due = time.Time{}

	conn.sweep()
	testenv.Is(t, context.Cause(slow.ctx), errCutShort)
	testenv.OK(t, patient.ctx.Err())
	testenv.Equal(t, "bytes in use", s.memory.used.Load() <= callOverhead && s.memory.used.Load() > 0, true)
	patient.forget()
	testenv.Equal(t, "bytes in use afterwards", s.memory.used.Load(), 0)
}

func TestOnlyPathsThatRouteToUploadsAreUnmetered(t *testing.T) {
	s := &Server{unmetered: []string{"/v1/uploads"}}
	for path, want := range map[string]bool{"/v1/uploads": true, "/v1/uploads/x": true, "/v1/uploadsx": false, "/v1%2Fuploads": false, "/v1/uploads%2Fx": false} {
		testenv.Equal(t, path, s.isUnmetered(httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, nil)), want)
	}
}

package api

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gaojian/gaojian/internal/fault"
)

// laneName names a kind of call. Each has its own places, so that calls which
// pile up behind a slow store take none from viewers, or from whoever mends it.
type laneName string

const (
	viewing   laneName = "public"
	reading   laneName = "read"
	writing   laneName = "write"
	waiting   laneName = "wait" // streams and long polls
	operating laneName = "admin"
)

// laneOf sorts a method by who may call it, and by whether its REST route is a GET.
func laneOf(access Access, stream, get bool) laneName {
	switch {
	case access.Anyone:
		return viewing
	case slices.Equal(access.Roles, admins.Roles):
		return operating
	case stream, access.Waits:
		return waiting
	case get:
		return reading
	}
	return writing
}

var (
	errOverloaded = &fault.Error{
		Code: fault.Unavailable, Reason: "OVERLOADED", RetryAfter: time.Second,
		Message: "the server has too much to do; try again shortly",
	}
	// Refusing must cost far less than serving, so its status is made once.
	overloaded = statusOf(errOverloaded)
)

// fairShare is the part of a lane that one party may keep once the lane is half full.
const fairShare = 32

// lane bounds the calls under way, or the open connections. One that finds no place is refused, never queued.
type lane struct {
	places int64
	taken  atomic.Int64
	shed   prometheus.Counter

	seed    maphash.Seed
	byParty [4096]atomic.Int32 // by hash: two parties that meet only share a share
}

func newLane(places int, registry prometheus.Registerer, taken prometheus.GaugeOpts, shed prometheus.CounterOpts) *lane {
	auto := promauto.With(registry)
	l := &lane{places: int64(cmp.Or(places, math.MaxInt32)), seed: maphash.MakeSeed(), shed: auto.NewCounter(shed)}
	auto.NewGaugeFunc(taken, func() float64 { return float64(l.taken.Load()) })
	return l
}

func newLanes(places int, registry prometheus.Registerer) map[laneName]*lane {
	lanes := map[laneName]*lane{}
	for _, name := range []laneName{viewing, reading, writing, waiting, operating} {
		labels := prometheus.Labels{"lane": string(name)}
		lanes[name] = newLane(places, registry,
			prometheus.GaugeOpts{Name: "gaojian_api_calls_in_flight", Help: "Calls under way.", ConstLabels: labels},
			prometheus.CounterOpts{Name: "gaojian_api_shed_total", Help: "Calls refused because too many were under way.", ConstLabels: labels})
	}
	return lanes
}

func (l *lane) full() bool { return l.taken.Load() >= l.places }

// place is a call's hold on a lane.
type place struct {
	lane  *lane
	share *atomic.Int32 // nil for a caller that is no party
}

// enter takes a place. The second half of the lane is kept from shadow calls, and from parties that have their share.
func (l *lane) enter(from party, shadow bool) (place, error) {
	p, greedy := place{lane: l}, shadow
	if from != (party{}) {
		p.share = &l.byParty[maphash.Comparable(l.seed, from)%uint64(len(l.byParty))]
		greedy = int64(p.share.Add(1)) > max(l.places/fairShare, 1) || greedy
	}
	if taken := l.taken.Add(1); taken > l.places || greedy && taken > (l.places+1)/2 {
		p.leave()
		l.shed.Inc()
		return place{}, errOverloaded
	}
	return p, nil
}

func (p place) leave() {
	p.lane.taken.Add(-1)
	if p.share != nil {
		p.share.Add(-1)
	}
}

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
	"github.com/gaojian/gaojian/internal/replymem"
)

// laneName names a kind of call. Each has its own slots, so that calls which
// pile up behind a slow store take none from viewers, or from the admin who mends it.
type laneName string

const (
	viewing   laneName = "public"
	reading   laneName = "read"
	writing   laneName = "write"
	waiting   laneName = "wait" // streams and long polls
	operating laneName = "admin"
	uploading laneName = "upload"
	playing   laneName = "media"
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

// lane bounds the calls under way, or the open connections. One that finds no slot is refused, never queued.
type lane struct {
	slots   int64
	taken   atomic.Int64
	shed    prometheus.Counter
	replies *replymem.Budget // nil in the lane of connections

	seed    maphash.Seed
	byParty [4096]atomic.Int32 // slots taken, by hash; parties whose hashes collide count as one
}

func newLane(slots int, registry prometheus.Registerer, taken prometheus.GaugeOpts, shed prometheus.CounterOpts) *lane {
	auto := promauto.With(registry)
	l := &lane{slots: int64(cmp.Or(slots, math.MaxInt32)), seed: maphash.MakeSeed(), shed: auto.NewCounter(shed)}
	auto.NewGaugeFunc(taken, func() float64 { return float64(l.taken.Load()) })
	return l
}

// newLanes gives each lane its own memory for replies too, so that viewers who read slowly take none from creators or admins.
func newLanes(limits Limits, registry prometheus.Registerer) map[laneName]*lane {
	lanes := map[laneName]*lane{}
	for _, name := range []laneName{viewing, reading, writing, waiting, operating, uploading, playing} {
		labels := prometheus.Labels{"lane": string(name)}
		l := newLane(limits.Calls, registry,
			prometheus.GaugeOpts{Name: "gaojian_api_calls_in_flight", Help: "Calls under way.", ConstLabels: labels},
			prometheus.CounterOpts{Name: "gaojian_api_shed_total", Help: "Calls refused because too many were under way.", ConstLabels: labels})
		l.replies = replymem.NewBudget(limits.ReplyMemory)
		promauto.With(registry).NewGaugeFunc(
			prometheus.GaugeOpts{Name: "gaojian_api_reply_bytes", Help: "Memory that large replies hold.", ConstLabels: labels},
			func() float64 { return float64(l.replies.Held()) })
		lanes[name] = l
	}
	return lanes
}

func (l *lane) full() bool { return l.taken.Load() >= l.slots }

// slot is one call's or one connection's part of a lane.
type slot struct {
	lane  *lane
	share *atomic.Int32 // nil for a caller that is no party
}

// enter takes a slot. The second half of the lane is kept from shadow calls, and from parties that have their share.
func (l *lane) enter(from party, shadow bool) (slot, error) {
	s, lowPriority := slot{lane: l}, shadow
	if from != (party{}) {
		s.share = &l.byParty[maphash.Comparable(l.seed, from)%uint64(len(l.byParty))]
		lowPriority = int64(s.share.Add(1)) > max(l.slots/fairShare, 1) || lowPriority
	}
	if taken := l.taken.Add(1); taken > l.slots || lowPriority && taken > (l.slots+1)/2 {
		s.leave()
		l.shed.Inc()
		return slot{}, errOverloaded
	}
	return s, nil
}

func (s slot) leave() {
	s.lane.taken.Add(-1)
	if s.share != nil {
		s.share.Add(-1)
	}
}

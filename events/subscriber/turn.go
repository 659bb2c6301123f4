package subscriber

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/gaojian/gaojian/events/topicv1"
)

const (
	pinHeader = "Nats-Pin-Id"
	// quiet is how long after its last event a turn waits for one that is on its way.
	quiet = 50 * time.Millisecond
)

// errTurnOver ends a turn when nothing is wrong.
var errTurnOver = errors.New("the partition is another process's turn")

// turn is one unbroken period in which this process reads a partition.
//
// The broker sends a partition to one process at a time, but order does not rest
// on that. A turn starts no handler until it holds every event that the group has
// left unfinished, and it ends at the first delivery that it does not see.
type turn struct {
	*reader
	end        context.CancelCauseFunc
	reconnects uint64

	pin      string // the broker's name for the turn, from its first event on
	delivery uint64 // the number of the last delivery
	complete bool   // it holds every unfinished event of the partition, so handlers may start
	yielded  bool   // it has given the partition up, and no longer counts in owned

	unacked  map[uint64]*event // all that is not acknowledged, by sequence
	waiting  []*event
	latest   map[string]*event // started and unfinished, by aid
	started  int
	alone    bool // what has started is a resync
	finished chan *event
}

type event struct {
	jetstream.Msg
	sequence uint64
	settled  bool   // handled or parked
	checked  uint64 // for a replayed one, the last sequence of its topic that was found not to supersede it
	done     chan struct{}
}

func (e *event) kind() topicv1.Type { return topicv1.Type(e.Headers().Get(topicv1.TypeHeader)) }
func (e *event) aid() string        { return e.Headers().Get(topicv1.AIDHeader) }

// takeTurn waits for the partition and works on it. It returns why it stopped.
func (r *reader) takeTurn(ctx context.Context) error {
	working, end := context.WithCancelCause(ctx)
	defer end(nil)
	t := &turn{
		reader: r, end: end, reconnects: r.js.Conn().Stats().Reconnects,
		unacked: map[uint64]*event{}, latest: map[string]*event{}, finished: make(chan *event, window),
	}
	beat := r.consumer.CachedInfo().Config.AckWait / 3
	alive := time.NewTicker(beat)
	defer alive.Stop()

	pulling, stopPulling := context.WithCancel(context.WithoutCancel(ctx))
	defer stopPulling()
	arrivals := make(chan jetstream.Msg, window)
	go func() {
		defer close(arrivals)
		end(r.pull(pulling, beat, arrivals))
	}()

	var recheck <-chan time.Time
	wait := time.Millisecond
	for over, in := working.Done(), arrivals; over != nil || t.started > 0; {
		select {
		case msg, open := <-in:
			if !open {
				in = nil
			} else {
				t.take(msg)
			}
		case e := <-t.finished:
			t.finish(e)
		case <-alive.C:
			for _, e := range t.unacked {
				_ = e.InProgress() // Failing that, the event is repeated.
			}
			t.check(working)
		case <-recheck:
			recheck = nil
			t.check(working)
		case <-over:
			over = nil
		}
		switch {
		case working.Err() != nil:
		case t.complete:
			t.start(ctx, working)
		case recheck == nil && len(t.unacked) > 0:
			recheck = time.After(wait)
			wait = min(2*wait, quiet)
		}
	}

	silence := time.AfterFunc(quiet, stopPulling)
	defer silence.Stop()
	for msg := range arrivals {
		t.take(msg)
		if len(t.waiting) > 0 {
			silence.Reset(quiet)
		}
	}
	t.giveBack(ctx)
	return context.Cause(working)
}

// take queues a delivery, and ends the turn if it shows that another process had one in between.
func (t *turn) take(msg jetstream.Msg) {
	at, err := msg.Metadata()
	if err != nil {
		t.end(err)
		return
	}
	pin := msg.Headers().Get(pinHeader)
	if t.delivery == 0 {
		t.count(1)
	} else if at.Sequence.Consumer != t.delivery+1 || pin != t.pin {
		t.end(errTurnOver)
	}
	t.pin, t.delivery = pin, at.Sequence.Consumer
	if t.unacked[at.Sequence.Stream] == nil {
		e := &event{Msg: msg, sequence: at.Sequence.Stream, done: make(chan struct{})}
		t.unacked[e.sequence], t.waiting = e, append(t.waiting, e)
	}
}

// count changes the number of partitions that this process holds.
func (t *turn) count(n int64) {
	if !t.replays() {
		t.owned.Add(n)
	}
}

// check asks the broker whether the turn may begin, and whether it must end.
func (t *turn) check(ctx context.Context) {
	info, err := t.consumer.Info(ctx)
	if err == nil {
		err = t.note(info)
	}
	switch {
	case err != nil:
		t.end(err)
	case t.delivery == 0:
	case !t.pinned(info) || t.yieldExcess(info.NumWaiting):
		t.end(errTurnOver)
	case !t.complete && info.NumAckPending <= len(t.unacked):
		// Redelivered events arrive after newer ones.
		slices.SortFunc(t.waiting, func(a, b *event) int { return cmp.Compare(a.sequence, b.sequence) })
		t.complete = true
	}
}

func (t *turn) pinned(info *jetstream.ConsumerInfo) bool {
	return len(info.PriorityGroups) > 0 && info.PriorityGroups[0].PinnedClientID == t.pin
}

// yieldExcess reports whether this process has more than its share of the partitions, and if so gives this one up.
func (t *turn) yieldExcess(processes int) bool {
	if processes < 2 || t.replays() {
		return false
	}
	owned := t.owned.Load()
	// Of readers that look at once, only as many as are too many give way.
	t.yielded = owned > int64((t.partitions+processes-1)/processes) && t.owned.CompareAndSwap(owned, owned-1)
	return t.yielded
}

// start begins the waiting events, each after the previous one of its archive. A resync has the partition to itself.
func (t *turn) start(ctx, working context.Context) {
	for len(t.waiting) > 0 {
		e := t.waiting[0]
		resync := e.kind() == topicv1.TypeResync
		if t.started > 0 && (resync || t.alone) {
			return
		}
		before := t.latest[e.aid()]
		t.waiting, t.latest[e.aid()], t.alone = t.waiting[1:], e, resync
		t.started++
		go func() {
			if before != nil {
				<-before.done
			}
			// An event stays unsettled only once the turn is ending, so none overtakes it.
			e.settled = working.Err() == nil && t.settle(ctx, working, e)
			close(e.done)
			t.finished <- e
		}()
	}
}

func (t *turn) finish(e *event) {
	t.started--
	if t.latest[e.aid()] == e {
		delete(t.latest, e.aid())
	}
	// A broker that has restarted may have given the sequence to another event.
	if t.js.Conn().Stats().Reconnects != t.reconnects {
		t.end(errTurnOver)
	} else if e.settled {
		delete(t.unacked, e.sequence)
		if err := e.Ack(); err != nil {
			t.end(err)
		}
	}
}

// giveBack releases the partition and its unfinished events. If that fails, the next process gets them after the Takeover time.
func (t *turn) giveBack(ctx context.Context) {
	if t.delivery == 0 {
		return
	}
	if !t.yielded {
		t.count(-1)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if info, err := t.consumer.Info(ctx); err == nil && t.pinned(info) {
		// The client's own call needs a look at the stream, which is not allowed for the parking stream.
		_, _ = t.js.Conn().RequestWithContext(ctx, t.config.APIPrefix+".CONSUMER.UNPIN."+t.stream+"."+t.name, []byte(`{"group":"`+pinGroup+`"}`))
	}
	for _, e := range t.unacked {
		_ = e.Nak()
	}
}

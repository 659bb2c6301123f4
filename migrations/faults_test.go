package migrations

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// stallAt makes the instance's first move stand still at a step, as if its process
// were stopped. When it wakes it does not know that it has lost its lease.
func (in *instance) stallAt(at step) (stalled <-chan struct{}, wake func()) {
	var (
		first, stall          sync.Once
		arrived, woken, ended = make(chan struct{}), make(chan struct{}), make(chan struct{})
	)
	in.reached = func(s step) {
		if s == at {
			stall.Do(func() { close(arrived); <-woken })
		}
	}
	job.Handle(in.board, moveKind, func(ctx context.Context, run *job.Run[moveState]) error {
		oblivious := false
		first.Do(func() { oblivious = true })
		if !oblivious {
			return in.runMove(ctx, run)
		}
		defer close(ended)
		return in.runMove(context.WithoutCancel(ctx), run)
	})
	resume := sync.OnceFunc(func() { close(woken) })
	context.AfterFunc(in.t.Context(), resume)
	return arrived, func() { resume(); <-ended }
}

// To everyone else, a mover that stalls is dead until it wakes.
func TestMoverStopsAtEveryStep(t *testing.T) {
	t.Parallel()
	type engine struct {
		name           string
		source, target func(testing.TB) sqldb.URL
	}
	for _, e := range []engine{{"sqlite", testenv.SQLite, testenv.SQLite}, {"mysql", testenv.MySQL, testenv.MySQL2}} {
		var cases sync.WaitGroup // They mostly wait, so they need not queue for a core as parallel tests do.
		for _, at := range []step{reserved, taken, copying, copied, verified, fencing, fenced, drained, switched, opened} {
			for _, back := range []bool{false, true} {
				if back && (at == copying || at == copied) {
					continue // The way back copies nothing in bulk.
				}
				if e.name == "mysql" && !long && (back || at != drained && at != switched) {
					continue
				}
				cases.Go(func() {
					t.Run(fmt.Sprintf("%s/%s/back=%t", e.name, at, back), func(t *testing.T) { stopMover(t, e.source(t), e.target(t), at, back) })
				})
				if e.name == "mysql" {
					cases.Wait()
				}
			}
		}
		cases.Wait()
	}
}

func stopMover(t *testing.T, store, target sqldb.URL, at step, back bool) {
	a, b := open(t, store), open(t, store)
	source := a.place()
	var l ledger
	l.write(t, a.shard, 60)
	if back {
		c := open(t, store)
		release := c.serve()
		c.start(target, now)
		c.ends(job.Done)
		release()
		l.write(t, a.shard, 60)
		source, target = target, source
	}
	stalled, wake := a.stallAt(at)
	release := a.serve()
	a.start(target, now)
	<-stalled
	release()
	if n := a.writable(source, target); n > 1 {
		t.Fatalf("%d copies are writable", n)
	}

	l.write(t, b.shard, 5) // with no mover to help
	testenv.Equal(t, "writable copies with no mover", a.writable(source, target), 1)
	b.serve()
	b.ends(job.Done)
	l.write(t, b.shard, 5)

	wake()
	testenv.Equal(t, "place", a.place().String(), target.String())
	testenv.Equal(t, "writable old copies", a.writable(source), 0)
	l.write(t, a.shard, 5)
	l.check(t, b.shard)
}

func TestCopyingResumesWhereItWasSaved(t *testing.T) {
	t.Parallel()
	store, target := testenv.SQLite(t), testenv.SQLite(t)
	a, b := open(t, store), open(t, store)
	var l ledger
	l.write(t, a.shard, 1000)
	release, stop := background(t, a.leases.Run), background(t, a.board.Run)
	a.start(target, Options{Cutover: true, Rate: 1000})
	a.awaitJob(JobName(0), func(j job.Job) bool {
		state, err := job.StateOf[moveState](j)
		return err == nil && state.Through["log"] > 0
	})
	stop()
	release()

	// Only a mover that started over would mend this.
	execute(t, target, "DELETE FROM log WHERE position = 1")
	b.steer(func(s *job.Steering) { s.Rate = 0 })
	b.serve()
	if problem := b.ends(job.Failed); !strings.Contains(problem, "log: position 1 is missing.") {
		t.Errorf("the problem is %q", problem)
	}
}

// The mover wakes while its successor is still filling the same target.
func TestOvertakenMoverStoresNothing(t *testing.T) {
	t.Parallel()
	for _, at := range []step{copying, fencing} {
		t.Run(string(at), func(t *testing.T) {
			t.Parallel()
			store, target := testenv.SQLite(t), testenv.SQLite(t)
			a, b := open(t, store), open(t, store)
			source := a.place()
			var l ledger
			l.write(t, a.shard, 60)
			first, wakeFirst := a.stallAt(at)
			second, wakeSecond := b.stallAt(taken)
			release := a.serve()
			a.start(target, now)
			<-first
			release()
			b.serve()
			<-second
			l.write(t, b.shard, 5)

			before := count(t, target, "log")
			wakeFirst()
			testenv.Equal(t, "the target's entries", count(t, target, "log"), before)
			testenv.Equal(t, "place", a.place().String(), source.String())
			testenv.Equal(t, "writable targets", a.writable(target), 0)
			l.write(t, a.shard, 5)
			wakeSecond()
			b.ends(job.Done)
			l.check(t, a.shard)
		})
	}
}

func TestSwitchAndReopenExcludeEachOther(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		ctl, ctx, target := open(t, store).control, t.Context(), testenv.SQLite(t)
		var generations []control.Generation
		reservation := func() control.Reservation {
			c, err := ctl.Reserve(ctx, 0)
			testenv.OK(t, err)
			generations = append(generations, c.Generation)
			return c
		}
		overtaken, calledOff := reservation(), reservation()
		testenv.Is(t, ctl.SwitchPlace(ctx, overtaken, target), control.ErrReservationLost)
		testenv.OK(t, ctl.Reopen(ctx, 0, calledOff.From.Generation))
		testenv.Is(t, ctl.SwitchPlace(ctx, calledOff, target), control.ErrReservationLost)

		won := reservation()
		if slices.Contains(generations, won.From.Generation) {
			t.Errorf("the shard was reopened in generation %d, which was also reserved", won.From.Generation)
		}
		for range 2 { // as after a lost reply
			testenv.OK(t, ctl.SwitchPlace(ctx, won, target))
		}
		testenv.OK(t, ctl.Reopen(ctx, 0, won.From.Generation))
		got, err := ctl.Placement(ctx, 0)
		testenv.OK(t, err)
		testenv.Equal(t, "placement", got, control.Placement{URL: target, Generation: won.Generation})
	})
}

func TestWriteHeldOpenAcrossTheFence(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		a, b := open(t, store), open(t, store)
		var (
			l             ledger
			writing       sync.WaitGroup
			holding, free = make(chan struct{}), make(chan struct{})
		)
		held := l.next()
		decide, hold := held.MakeChange, sync.OnceFunc(func() { close(holding); <-free })
		held.MakeChange = func(h dbproxy.Moment, r dbproxy.Stored) (dbproxy.Change, error) {
			hold()
			return decide(h, r)
		}
		begin := sync.OnceFunc(func() {
			writing.Go(func() { testenv.Equal(t, "the held write's error", b.shard.Write(t.Context(), held)[0].Err, nil) })
			<-holding
		})
		a.reached = func(at step) {
			if at == fencing {
				begin()
			}
		}
		a.serve()
		source, target := a.place(), testenv.SQLite(t)
		a.start(target, now)
		<-holding
		a.awaitJob(JobName(0), func(j job.Job) bool { return j.Progress.Phase == PhaseCutover })
		testenv.Equal(t, "place while the write is open", a.place().String(), source.String())
		close(free)
		a.ends(job.Done)
		writing.Wait()
		testenv.Equal(t, "entries written before the fence", count(t, source, "log"), 1)
		l.check(t, b.shard)
	})
}

func TestTargetDies(t *testing.T) {
	t.Parallel()
	for _, at := range []step{copying, fenced, switched} {
		t.Run(string(at), func(t *testing.T) {
			t.Parallel()
			target, proxy := testenv.ProxiedMySQL(t)
			a := open(t, testenv.SQLite(t))
			source, cut := a.place(), sync.OnceFunc(proxy.Cut)
			a.reached = func(s step) {
				if s == at {
					cut()
				}
			}
			a.serve()
			var l ledger
			l.write(t, a.shard, 60)
			a.start(target, now)
			a.awaitJob(JobName(0), func(j job.Job) bool { return j.Problem != "" })
			if at == switched {
				testenv.Equal(t, "writable old copies", a.writable(source), 0)
			} else {
				l.write(t, a.shard, 5)
				testenv.Equal(t, "place", a.place().String(), source.String())
			}
			proxy.Mend()
			a.ends(job.Done)
			l.write(t, a.shard, 5)
			testenv.Equal(t, "writable copies", a.writable(source, target), 1)
			l.check(t, a.shard)
		})
	}
}

func TestCancelWhileTheTargetIsDown(t *testing.T) {
	t.Parallel()
	target, proxy := testenv.ProxiedMySQL(t)
	a := open(t, testenv.SQLite(t))
	a.serve()
	a.start(target, Options{})
	a.ready()
	proxy.Cut()
	a.steer(func(s *job.Steering) { s.Cancel = true })
	a.ends(job.Cancelled)

	_, _, err := a.Drop(t.Context(), 0, target, false)
	refused(t, err, "DATABASE_UNUSABLE")
	_, _, err = a.Drop(t.Context(), 0, target, true)
	testenv.OK(t, err)
	a.ends(job.Done)
	spares, err := a.control.Spares(t.Context(), 0)
	testenv.OK(t, err)
	testenv.Equal(t, "spares", len(spares), 0)
}

package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/servertest"
)

const (
	callers = 8
	// A caller gives up on an attempt sooner than a paused instance wakes, so its retry races with it.
	attemptTimeout = 2 * time.Second
	submitter      = creator + 1
)

// edition is what the model knows of an archive.
type edition struct {
	revision int32
	title    string
}

// edit is an operation's input. With no title it is a read, whose output is content; otherwise that is whether it won.
type edit struct {
	expected int32
	title    string
}

var archiveModel = porcupine.Model{
	Init: func() any { return edition{1, "contested"} },
	Step: func(state, input, output any) (bool, any) {
		switch now, e := state.(edition), input.(edit); {
		case e.title == "":
			return output == now, now
		case e.expected == now.revision:
			return output.(bool), edition{now.revision + 1, e.title}
		default:
			return !output.(bool), now
		}
	},
}

// workload is callers who race on a few archives, count views of them, and submit
// others. Each retries with its request id, on any instance, until it has an answer.
type workload struct {
	t         *testing.T
	instances []*servertest.Process
	contested []*apiv1.Archive
	began     time.Time
	callers   errgroup.Group
	stop      atomic.Bool

	answered, retries, views atomic.Int64

	mu        sync.Mutex
	histories [][]porcupine.Operation // by contested archive
	submitted []*apiv1.Archive
}

func startWorkload(t *testing.T, seed uint64, instances []*servertest.Process) *workload {
	t.Helper()
	w := &workload{t: t, instances: instances, began: time.Now()}
	for range 2 {
		on := publishOnEach(t, instances[0].Client, "contested")
		w.contested = append(w.contested, on[:]...)
	}
	w.histories = make([][]porcupine.Operation, len(w.contested))
	for id := range callers {
		w.callers.Go(func() error {
			defer w.stop.Store(true)
			return caller{w, id, rand.New(rand.NewPCG(seed, uint64(id)))}.run()
		})
	}
	t.Cleanup(func() { _ = w.callers.Wait() }) // They end with the test's context.
	return w
}

// await returns once that many more calls have been answered. Only a stall fails it, not a slow machine.
func (w *workload) await(more int64) {
	w.t.Helper()
	for goal, seen := w.answered.Load()+more, w.answered.Load(); seen < goal; seen = w.answered.Load() {
		testenv.Eventually(w.t, func() error {
			if w.stop.Load() {
				w.t.Fatalf("a caller gave up: %v", w.callers.Wait())
			}
			return want("calls are answered", w.answered.Load() > seen, true)
		})
	}
}

type caller struct {
	*workload
	id     int
	random *rand.Rand
}

func (c caller) run() (err error) {
	for n := 0; err == nil && !c.stop.Load(); n++ {
		name, i := fmt.Sprintf("call-%d-%d", c.id, n), c.random.IntN(len(c.contested))
		switch c.random.IntN(5) {
		case 0:
			err = c.submit(name)
		case 1:
			err = c.insist(func(ctx context.Context, at *servertest.Client) error {
				_, err := apiv1.NewInteractionServiceClient(at.Conn).RecordInteractions(ctx, oneView(name, c.contested...))
				return err
			}, auth.Principal{Role: auth.Service})
			c.views.Add(1)
		default:
			var seen *apiv1.Archive
			if seen, err = c.read(i); err == nil {
				err = c.edit(i, seen.GetRevision(), name)
			}
		}
	}
	return err
}

func (c caller) insist(call func(context.Context, *servertest.Client) error, as auth.Principal) error {
	for {
		time.Sleep(20 * time.Millisecond)
		at := c.instances[c.random.IntN(len(c.instances))].Client
		ctx, cancel := context.WithTimeout(client.WithToken(c.t.Context(), at.Token(as)), attemptTimeout)
		err := call(ctx, at)
		cancel()
		if code := status.Code(err); code == codes.Internal { // as when a copy was written to during its cut-over
			return fmt.Errorf("%s: a call met damage: %w", broken, err)
		} else if code != codes.Unavailable && code != codes.DeadlineExceeded {
			c.answered.Add(1)
			return err
		}
		c.retries.Add(1)
	}
}

func (c caller) submit(name string) error {
	req := draft(name)
	req.RequestId = name
	return c.insist(func(ctx context.Context, at *servertest.Client) error {
		change, err := at.Archives.SubmitArchive(ctx, req)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.submitted = append(c.submitted, change.GetArchive())
		}
		return err
	}, auth.Principal{Role: auth.Creator, MID: submitter})
}

func (c caller) read(i int) (got *apiv1.Archive, err error) {
	called := time.Since(c.began)
	err = c.insist(func(ctx context.Context, at *servertest.Client) (err error) {
		got, err = at.Archives.GetArchive(ctx, &apiv1.GetArchiveRequest{Id: c.contested[i].GetBvid()})
		return err
	}, auth.Principal{Role: auth.Creator, MID: creator})
	c.record(i, called, edit{}, edition{got.GetRevision(), got.GetTitle()})
	return got, err
}

func (c caller) edit(i int, expected int32, name string) error {
	req, called := retitle(c.contested[i], name), time.Since(c.began)
	req.RequestId, req.ExpectedRevision = name, &expected
	err := c.insist(func(ctx context.Context, at *servertest.Client) error {
		_, err := at.Archives.EditArchive(ctx, req)
		return err
	}, auth.Principal{Role: auth.Creator, MID: creator})
	c.record(i, called, edit{expected, name}, err == nil)
	if client.Reason(err) == "STALE_REVISION" {
		return nil
	}
	return err
}

func (c caller) record(i int, called time.Duration, input edit, output any) {
	op := porcupine.Operation{ClientId: c.id, Input: input, Output: output, Call: int64(called), Return: int64(time.Since(c.began))}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.histories[i] = append(c.histories[i], op)
}

// check ends the workload, and fails the test unless all that was acknowledged happened, once and in order.
func (w *workload) check(heard *audience) {
	t, first := w.t, w.instances[0].Client
	w.stop.Store(true)
	testenv.OK(t, w.callers.Wait())
	t.Logf("%d calls, %d retries, %d submits, %d views", w.answered.Load(), w.retries.Load(), len(w.submitted), w.views.Load())

	var last []*apiv1.Archive
	for i := range w.contested {
		last = append(last, must(caller{w, 0, rand.New(rand.NewPCG(0, 0))}.read(i)))
		if result := porcupine.CheckOperationsTimeout(archiveModel, w.histories[i], time.Minute); result != porcupine.Ok {
			t.Fatalf("%s: the history of %s is %s", broken, w.contested[i].GetBvid(), result)
		}
	}
	cids := map[int64]bool{}
	for _, acked := range w.submitted {
		stored, err := first.Archives.GetArchive(first.Creator(submitter), &apiv1.GetArchiveRequest{Id: acked.GetBvid()})
		if cid := acked.GetParts()[0].GetCid(); stored.GetTitle() != acked.GetTitle() || cids[cid] {
			t.Fatalf("%s: %v was acknowledged, and the store has %v (%v)", broken, acked, stored, err)
		} else {
			cids[cid] = true
		}
	}
	for _, a := range slices.Concat(w.submitted, last) {
		if versions := heard.await(t, a); len(versions) != int(a.GetVersion()) || !slices.IsSorted(versions) {
			t.Errorf("of %s, subscribers heard the versions %v", a.GetBvid(), versions)
		}
	}
	for _, p := range w.instances {
		awaitListed(t, p.Client, submitter, "", len(w.submitted))
		for _, a := range w.contested {
			awaitShown(t, p.Client, a, "contested", w.views.Load())
		}
	}
	first.CLI("verify")
}

// broken begins the message of a failure that shows lost, repeated or damaged writes.
const broken = "a guarantee is broken"

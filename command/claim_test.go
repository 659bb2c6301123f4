package command_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var worker = command.Call{Actor: "worker:w", Origin: eventlog.OriginAPI}

func withFlows(t testing.TB) command.Option {
	t.Helper()
	flows, err := flow.Parse([]byte(`
flows:
  - {name: urgent, channels: [tv], priority: 5, steps: &steps [{name: encode, per: part, lease: 1h}, {name: review}]}
  - {name: plain, channels: [web], steps: *steps}`))
	testenv.OK(t, err)
	return command.WithFlows(flows)
}

func through(channel string, parts int) archive.Submit {
	cmd := draft()
	cmd.Channel, cmd.Parts = channel, slices.Repeat(cmd.Parts, parts)
	return cmd
}

func claimNow(t testing.TB, s *command.Service, tasks int) []command.Result {
	now, cancel := context.WithCancel(t.Context())
	cancel()
	claimed, err := s.Claim(t.Context(), now, worker, archive.Claim{Step: "encode", Tasks: tasks})
	if err != nil {
		t.Error(err)
	}
	return claimed
}

func TestQueues(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) { testQueues(t, control.Config{URL: u, Shards: 2}) })
	t.Run("vitess", func(t *testing.T) {
		testQueues(t, control.Config{URL: testenv.MySQL(t), Shards: 2, Servers: []sqldb.URL{ddltest.Vitess(t)}})
	})
}

func testQueues(t *testing.T, config control.Config) {
	store := dbproxytest.OpenConfig(t, config)
	a, b := command.New(store, withFlows(t)), command.New(dbproxytest.OpenConfig(t, config), withFlows(t))

	plain := a.Submit(t.Context(), creator, draft())
	testenv.Equal(t, "entries of a submit under the default flow", plain.Mark.Position, 1)
	row := command.Order{AID: 5, Command: archive.Import{MID: 7, Input: draft().Input, State: apiv1.State_STATE_IN_REVIEW}}
	testenv.OK(t, a.Execute(t.Context(), row).Err)
	old, trashed, young, urgent := submit(t, a, through("web", 1)), submit(t, a, through("tv", 1)), submit(t, b, through("web", 1)), submit(t, a, through("tv", 1))
	do(t, a, trashed, archive.Delete{})
	do(t, a, trashed, archive.Purge{})

	filter := dbproxy.QueueFilter[idgen.AID]{Step: flow.Review, From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.Waiting)}
	for _, want := range []idgen.AID{plain.AID, 5, old, young, urgent} {
		rows, err := reads(b).Oldest(t.Context(), filter, 0, 1)
		testenv.OK(t, err)
		filter.After = rows[0]
		testenv.Equal(t, "next review", rows[0].ID, want)
	}
	var all []dbproxy.Queued[idgen.AID]
	for filter = (dbproxy.QueueFilter[idgen.AID]{From: flow.InQueue(flow.Waiting), To: flow.InQueue(flow.Failed)}); len(all) < 8; filter.After = all[len(all)-1] {
		rows, err := reads(b).Oldest(t.Context(), filter, 0, 3)
		testenv.OK(t, err)
		all = append(all, rows...)
	}
	testenv.Equal(t, "rows of every step and priority, in order", len(all) == 8 && slices.IsSortedFunc(all, dbproxy.Queued[idgen.AID].Compare), true)
	backlogs, err := reads(a).Backlogs(t.Context())
	testenv.OK(t, err)
	testenv.Equal(t, "tasks to encode and review", [2]int64{backlogs[0].Tasks, backlogs[1].Tasks}, [2]int64{3, 5})
	for _, want := range []idgen.AID{urgent, old, young} {
		testenv.Equal(t, "next task", claimNow(t, b, 1)[0].AID, want)
	}
	testenv.Equal(t, "tasks left", len(claimNow(t, a, 1)), 0)

	// A long poll hears of a task from this instance or another.
	for _, s := range []*command.Service{a, b} {
		got := make(chan []command.Result)
		go func() {
			claimed, _ := a.Claim(t.Context(), t.Context(), worker, archive.Claim{Step: "encode", Tasks: 1})
			got <- claimed
		}()
		aid := submit(t, s, through("web", 1))
		testenv.Equal(t, "awaited task", (<-got)[0].AID, aid)
	}

	for range 10 {
		submit(t, a, through("web", 7))
	}
	var (
		racing sync.WaitGroup
		mu     sync.Mutex
		claims = map[int64]int{}
	)
	for i := range 8 {
		racing.Go(func() {
			for more := true; more; {
				claimed := claimNow(t, []*command.Service{a, b}[i%2], 1+i%3)
				mu.Lock()
				for _, result := range claimed {
					for _, lease := range result.Leases {
						claims[flow.Leased(result.Run, lease, 0).GetCid()]++
					}
				}
				mu.Unlock()
				more = len(claimed) > 0
			}
		})
	}
	racing.Wait()
	testenv.Equal(t, "parts claimed", len(claims), 70)
	for _, n := range claims {
		testenv.Equal(t, "claims of a part", n, 1)
	}
}

func TestAClaimWhoseCommitReplyIsLost(t *testing.T) {
	u, proxy := testenv.ProxiedMySQL(t)
	s := command.New(dbproxytest.Open(t, u), withFlows(t))
	submit(t, s, through("web", 2))
	proxy.LoseNextCommit()
	claimed := claimNow(t, s, 1)[0]
	testenv.Equal(t, "lost replies", proxy.LostCommits(), 1)
	testenv.Equal(t, "attempts of the task", flow.Leased(claimed.Run, claimed.Leases[0], 0).GetAttempts(), 1)
	testenv.Equal(t, "tasks left", len(claimNow(t, s, 2)[0].Leases), 1)
}

func TestAClaimTakesEffectOnceForItsRequestID(t *testing.T) {
	config := control.Config{URL: testenv.SQLite(t), Shards: 4}
	instances := []*command.Service{command.New(dbproxytest.OpenConfig(t, config), withFlows(t)), command.New(dbproxytest.OpenConfig(t, config), withFlows(t))}
	for range 6 {
		submit(t, instances[0], through("web", 1))
	}
	claim := func(s *command.Service, id string, tasks int32) (leases []string, err error) {
		call := worker
		call.RequestID, call.Body = id, &apiv1.ClaimTasksRequest{MaxTasks: tasks}
		claimed, err := s.Claim(t.Context(), t.Context(), call, archive.Claim{Step: "encode", Tasks: int(tasks)})
		for _, result := range claimed {
			leases = append(leases, fmt.Sprint(result.AID, result.Leases))
		}
		return leases, err
	}

	var racing sync.WaitGroup
	var got [4][]string
	var errs [4]error
	for i := range got {
		racing.Go(func() { got[i], errs[i] = claim(instances[i%2], "first", 3) })
	}
	racing.Wait()
	testenv.OK(t, errors.Join(errs[:]...))
	testenv.Equal(t, "tasks left to others", len(claimNow(t, instances[0], 32)), 3)
	again, err := claim(instances[1], "first", 3) // It does not wait, though no task does.
	testenv.OK(t, err)
	testenv.Equal(t, "tasks of the retry", len(again), 3)
	for _, leases := range got {
		testenv.Equal(t, "the leases", fmt.Sprint(leases), fmt.Sprint(again))
	}
	_, err = claim(instances[0], "first", 2)
	testenv.Is(t, err, dbproxy.ErrRequestReused)
}

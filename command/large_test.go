package command_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/query"
)

// large is a submit of which two fit a page.
func large() archive.Submit {
	cmd := draft()
	cmd.Parts = slices.Repeat([]archive.PartInput{{Filename: strings.Repeat("f", 400)}}, archive.MaxParts)
	return cmd
}

func TestOrdersForLargeArchivesAreCarriedOutAPageAtATime(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) { testByPage(t, control.Config{URL: u, Shards: 2}) })
	t.Run("vitess", func(t *testing.T) {
		testByPage(t, control.Config{URL: testenv.MySQL(t), Shards: 2, Servers: []sqldb.URL{ddltest.Vitess(t)}})
	})
}

func testByPage(t *testing.T, config control.Config) {
	s := command.New(dbproxytest.OpenConfig(t, config))
	var orders []command.Order
	for range 5 {
		orders = append(orders, command.Order{Call: creator, AID: submit(t, s, large()), Command: archive.Delete{}})
	}
	orders = append(orders, command.Order{Call: creator, AID: 1, Command: archive.Delete{}})

	budget, loan := replymem.NewBudget(64<<20), new(replymem.Loan)
	loan.Charge(budget, replymem.Holder{Creator: 7})
	var deletedBefore []int
	for i, result := range s.ExecuteByPage(replymem.WithLoan(t.Context(), loan), orders) {
		if i == 5 {
			testenv.Is(t, result.Err, archive.ErrNotFound)
			continue
		}
		testenv.OK(t, result.Err)
		testenv.Equal(t, "the archive", result.AID, orders[i].AID)
		deleted := 0
		for _, order := range orders[:5] {
			page, err := reads(s).Timeline(t.Context(), 7, order.AID, 0, 1)
			testenv.OK(t, err)
			if page.Trashed() {
				deleted++
			}
		}
		deletedBefore = append(deletedBefore, deleted)
	}
	if want := []int{2, 2, 4, 4, 5}; !slices.Equal(deletedBefore, want) || budget.Held() < replymem.Page {
		t.Errorf("the results came after %v deletes, want %v; %d bytes were counted", deletedBefore, want, budget.Held())
	}
}

func TestAChangeWhoseReplyHasNoRoomStoresNothing(t *testing.T) {
	t.Parallel()
	s := command.New(dbproxytest.Open(t, testenv.SQLite(t)))
	order := command.Order{Call: creator, AID: submit(t, s, large()), Command: archive.Delete{}}
	budget := replymem.NewBudget(4 << 20)
	var other, own replymem.Loan
	other.Charge(budget, replymem.Holder{Creator: 7})
	own.Charge(budget, replymem.Holder{Creator: 7})
	testenv.OK(t, replymem.Reserve(replymem.WithLoan(t.Context(), &other), replymem.Page))

	ctx := replymem.WithLoan(t.Context(), &own)
	refused := s.Execute(ctx, order).Err
	if refused == nil || fault.From(refused).Reason != "OVERLOADED" {
		t.Fatalf("with no room, the change ended with %v", refused)
	}
	other.Repay()
	testenv.Equal(t, "the second try changed the archive", s.Execute(ctx, order).Changed, true)
}

// Each round adds two step entries, so these take more than one read of the log.
func TestATimelineShowsTheLatestOfEndlessAttempts(t *testing.T) {
	t.Parallel()
	const rounds = 2100
	flows, err := flow.Parse([]byte("flows: [{name: f, steps: [{name: encode, retries: 0}, {name: review}]}]"))
	testenv.OK(t, err)
	s := command.New(dbproxytest.Open(t, testenv.SQLite(t)), command.WithFlows(flows))
	aid := submit(t, s, draft())
	round := []command.Order{
		{Call: worker, AID: aid, Command: archive.Claim{Step: "encode", Tasks: 1}},
		{Call: worker, AID: aid, Command: archive.Retry{Selection: archive.Selection{Step: "encode"}, Force: true}},
	}
	for _, result := range s.ExecuteAll(t.Context(), slices.Repeat(round, rounds)) {
		testenv.OK(t, result.Err)
	}
	page, err := reads(s).Timeline(t.Context(), 7, aid, 0, 1)
	testenv.OK(t, err)
	span := page.Spans[0]
	testenv.Equal(t, "the attempts, and those shown", [2]int{len(span.Attempts), len(query.ShownAttempts(span))}, [2]int{rounds, 400})
	testenv.Equal(t, "more tasks follow", page.More, true)
}

package command_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

var (
	staffCall  = command.Call{Actor: "admin:ann", Origin: eventlog.OriginAPI}
	importCall = command.Call{Actor: "admin:ann", Origin: eventlog.OriginImport}
)

func addCategory(id int32) category.Add {
	return category.Add{Category: category.Category{ID: id, Name: fmt.Sprint("c", id)}}
}

func changeCategories(t *testing.T, s *command.Service, changes ...category.Change) {
	t.Helper()
	for _, change := range changes {
		testenv.OK(t, s.Categories().Change(t.Context(), staffCall, change))
	}
}

func filedUnder(id int32) archive.Input {
	return archive.Input{Content: &storedpb.Content{Title: "title", CategoryId: id}, Parts: []archive.PartInput{{Filename: "a.mp4"}}}
}

func refile(id int32) archive.Edit {
	return archive.Edit{Input: filedUnder(id), Mask: []archive.Field{archive.FieldTitle, "category_id"}}
}

// twoInstances share a store. Neither follows the settings, so each has a stale list until something makes it read.
func twoInstances(t *testing.T, u sqldb.URL) (a, b *command.Service) {
	t.Helper()
	config := control.Config{URL: u, Shards: 1}
	return command.New(dbproxytest.OpenConfig(t, config)), command.New(dbproxytest.OpenConfig(t, config))
}

func TestOnlyAListedCategoryIsGiven(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, _ := twoInstances(t, testenv.SQLite(t))
	try := func(aid idgen.AID, cmd archive.Command) error {
		call := creator
		if _, imports := cmd.(archive.Import); imports {
			call = importCall
		}
		return s.Execute(ctx, command.Order{Call: call, AID: aid, Command: cmd}).Err
	}
	refused := func(field string, err error) {
		t.Helper()
		if err == nil || fault.From(err).Code != fault.Invalid || !strings.HasPrefix(err.Error(), field+" is ") || !strings.Contains(err.Error(), "GET /v1/categories") {
			t.Errorf("got the error %v, want one that names %s and the list", err, field)
		}
	}
	// While the list is empty, any id will do.
	once := creator
	once.RequestID, once.Body = "once", wrapperspb.String("body")
	old := s.Submit(ctx, once, archive.Submit{MID: 7, Input: filedUnder(9)})
	testenv.OK(t, old.Err)
	saved := submit(t, s, archive.Submit{MID: 7, Input: filedUnder(9), AsDraft: true})
	testenv.OK(t, try(100, archive.Import{MID: 7, Input: filedUnder(9)}))
	changeCategories(t, s, addCategory(1), addCategory(9), category.Remove{ID: 9})

	refused("category_id", s.Submit(ctx, creator, archive.Submit{MID: 7, Input: filedUnder(9)}).Err)
	refused("category_id", s.Submit(ctx, creator, archive.Submit{MID: 7, Input: filedUnder(9), AsDraft: true}).Err)
	refused("category_id", try(saved, archive.SubmitDraft{}))
	refused("category_id", try(old.AID, refile(2)))
	refused("category_id", try(old.AID, archive.BulkEdit{Edit: refile(2)}))
	refused("category_id", try(100, archive.Import{MID: 7, Input: filedUnder(2)}))
	refused("category_id", try(101, archive.Import{MID: 7, Input: filedUnder(9)}))
	live := &archive.Input{Content: filedUnder(2).Content}
	refused("live_content.category_id", try(101, archive.Import{MID: 7, Input: filedUnder(1), State: apiv1.State_STATE_IN_REVIEW, Standing: archive.Standing{Live: live}}))

	retried := s.Submit(ctx, once, archive.Submit{MID: 7, Input: filedUnder(9)})
	testenv.OK(t, retried.Err)
	testenv.Equal(t, "the retry's archive", retried.AID, old.AID)
	testenv.Equal(t, "the category after another edit", do(t, s, old.AID, retitle("later", nil)).Content.GetCategoryId(), 9)
	testenv.OK(t, try(old.AID, refile(9)))
	testenv.OK(t, try(100, archive.Import{MID: 7, Input: filedUnder(9), Channel: "again"}))
	testenv.OK(t, try(100, refile(1)))
	testenv.OK(t, try(100, refile(9))) // Its live revision still has that one.
	testenv.OK(t, try(saved, refile(0)))
	testenv.OK(t, try(saved, archive.SubmitDraft{}))
}

func TestACategoryJustAddedElsewhereIsNotRefused(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		here, elsewhere := twoInstances(t, u)
		changeCategories(t, here, addCategory(1))

		changeCategories(t, elsewhere, addCategory(2))
		aid := submit(t, here, archive.Submit{MID: 7, Input: filedUnder(2)})
		changeCategories(t, elsewhere, addCategory(3))
		do(t, here, aid, refile(3))
		changeCategories(t, elsewhere, addCategory(4))
		do(t, here, aid, archive.BulkEdit{Edit: refile(4)})
		changeCategories(t, elsewhere, addCategory(5))
		testenv.OK(t, here.Execute(t.Context(), command.Order{Call: importCall, AID: 100, Command: archive.Import{MID: 7, Input: filedUnder(5)}}).Err)
		changeCategories(t, elsewhere, addCategory(6))
		do(t, here, submit(t, elsewhere, archive.Submit{MID: 7, Input: filedUnder(6), AsDraft: true}), archive.SubmitDraft{})
	})
}

func TestChangesOfTheCategoriesLoseNothing(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		ctx := t.Context()
		a, b := twoInstances(t, u)
		var racing sync.WaitGroup
		rivals := make([]error, 16)
		for i := range rivals {
			kept := []*command.Service{a, b}[i%2].Categories()
			racing.Go(func() {
				rivals[i] = kept.Change(ctx, staffCall, category.Add{Category: category.Category{ID: 100, Name: fmt.Sprint("rival ", i)}})
				if err := kept.Change(ctx, staffCall, addCategory(int32(i+1))); err != nil {
					t.Error(err)
				}
			})
		}
		racing.Wait()
		testenv.OK(t, a.Categories().Refresh(ctx))
		list := a.Categories().List()
		testenv.Equal(t, "categories", len(list), len(rivals)+1)
		for i, err := range rivals {
			testenv.Equal(t, fmt.Sprint("rival ", i, " won"), err == nil, list[len(rivals)].Name == fmt.Sprint("rival ", i))
		}

		once := staffCall
		once.RequestID, once.Body = "once", wrapperspb.String("body")
		testenv.OK(t, a.Categories().Change(ctx, once, category.Remove{ID: 1}))
		changeCategories(t, a, addCategory(1))
		testenv.OK(t, b.Categories().Change(ctx, once, category.Remove{ID: 1}))
		testenv.Equal(t, "a late retry leaves what was added since", b.Categories().List().Allows(1), true)
		once.Body = wrapperspb.String("another")
		testenv.Is(t, b.Categories().Change(ctx, once, category.Remove{ID: 2}), dbproxy.ErrRequestReused)
	})
}

func TestWritesGoByTheLastListWhileTheControlDatabaseIsDown(t *testing.T) {
	t.Parallel()
	u, link := testenv.ProxiedMySQL(t)
	s := command.New(dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1, Servers: []sqldb.URL{testenv.SQLite(t)}}))
	aid := submit(t, s, archive.Submit{MID: 7, Input: filedUnder(9)})
	changeCategories(t, s, addCategory(1))

	link.Cut()
	defer link.Mend()
	submit(t, s, archive.Submit{MID: 7, Input: filedUnder(1)})
	do(t, s, aid, refile(9))
	testenv.Equal(t, "an unknown one is refused", archive.RefusesCategory(s.Submit(t.Context(), creator, archive.Submit{MID: 7, Input: filedUnder(2)}).Err), true)
}

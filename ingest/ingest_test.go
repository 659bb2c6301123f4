package ingest_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/ingest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/query"
)

var call = command.Call{Actor: "admin:1", Origin: eventlog.OriginImport}

func TestLoad(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		store := dbproxytest.Open(t, u)
		s := command.New(store)
		load := func(row *apiv1.ImportRow, want string) {
			t.Helper()
			results, _, err := ingest.Load(t.Context(), s, call, []*apiv1.ImportRow{row})
			testenv.OK(t, err)
			testenv.Equal(t, "outcome", results[0].GetOutcome().String(), "IMPORT_OUTCOME_"+want)
		}
		row := &apiv1.ImportRow{Aid: 170001, Mid: 7, Title: "old", Counts: &apiv1.Counts{View: 5}}
		load(row, "CREATED")
		load(row, "UNCHANGED")
		row.Counts.View = 6
		load(row, "UPDATED")
		row.Title = "new"
		load(row, "UPDATED")
		load(&apiv1.ImportRow{Aid: 170001, Mid: 8, Title: "another creator's"}, "REFUSED")
		load(&apiv1.ImportRow{Aid: 2, Mid: 7}, "REFUSED")

		testenv.OK(t, s.Execute(t.Context(), command.Order{Call: call, AID: 170001, Command: archive.Lock{}}).Err)
		row.Title = "newer"
		load(row, "KEPT")
		a, counts, err := query.NewArchives(store).Get(t.Context(), 7, 170001)
		testenv.OK(t, err)
		testenv.Equal(t, "title", a.Content.GetTitle(), "new")
		testenv.Equal(t, "locked", a.Locked(), true)
		testenv.Equal(t, "views", counts[archive.View], 6)

		unnamed := &apiv1.ImportRow{Mid: 7, Title: "no aid"}
		load(unnamed, "CREATED")
		load(unnamed, "UNCHANGED")
	})
}

func TestAnUnlistedCategoryRefusesOnlyItsRow(t *testing.T) {
	t.Parallel()
	s := command.New(dbproxytest.Open(t, testenv.SQLite(t)))
	testenv.OK(t, s.Categories().Change(t.Context(), call, category.Add{Category: category.Category{ID: 1, Name: "Music"}}))
	results, _, err := ingest.Load(t.Context(), s, call, []*apiv1.ImportRow{{Mid: 7, Title: "a", CategoryId: 2}, {Mid: 7, Title: "b", CategoryId: 1}})
	testenv.OK(t, err)
	testenv.Equal(t, "the first row", results[0].GetOutcome(), apiv1.ImportOutcome_IMPORT_OUTCOME_REFUSED)
	testenv.Equal(t, "its cause names the field", strings.HasPrefix(results[0].GetCause(), "category_id is 2"), true)
	testenv.Equal(t, "the second row", results[1].GetOutcome(), apiv1.ImportOutcome_IMPORT_OUTCOME_CREATED)
}

func TestDerivedAIDIsFrozen(t *testing.T) {
	order, err := ingest.Order(call, &apiv1.ImportRow{Mid: 7, Title: "稿", Tags: []string{"a"}})
	testenv.OK(t, err)
	testenv.Equal(t, "aid", order.AID, 2051176328240951)
}

func TestRowsForOneArchiveAddUp(t *testing.T) {
	store := dbproxytest.Open(t, testenv.SQLite(t))
	s := command.New(store)
	check := func(wantCounts archive.Counts, rows ...*apiv1.ImportRow) {
		t.Helper()
		_, _, err := ingest.Load(t.Context(), s, call, rows)
		testenv.OK(t, err)
		a, counts, err := query.NewArchives(store).Get(t.Context(), 7, 1)
		testenv.OK(t, err)
		testenv.Equal(t, "private", a.Private(), true)
		testenv.Equal(t, "text", a.Content.GetTitle()+a.Content.GetDescription()+a.Content.GetSource(), "two about")
		testenv.Equal(t, "counts", counts, wantCounts)
	}
	check(archive.Counts{archive.View: 5, archive.Like: 2},
		&apiv1.ImportRow{
			Aid: 1, Mid: 7, Title: "one", Description: " about", Source: "there",
			Visibility: apiv1.Visibility_VISIBILITY_PRIVATE, Counts: &apiv1.Counts{View: 1, Like: 2, Coin: 3},
		},
		&apiv1.ImportRow{Aid: 1, Mid: 7, Title: "two", Counts: &apiv1.Counts{View: 5}, ClearFields: []string{"source", "counts.coin"}})
	check(archive.Counts{archive.View: 6, archive.Like: 2}, &apiv1.ImportRow{Aid: 1, Mid: 7, Title: "two", Counts: &apiv1.Counts{View: 6}})
	check(archive.Counts{archive.View: 6}, &apiv1.ImportRow{Aid: 1, Mid: 7, Title: "two", ClearFields: []string{"counts.like"}})
}

func TestRowsThatCannotBeUnderstoodAreRefused(t *testing.T) {
	newer := &apiv1.ImportRow{}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	for name, row := range map[string]*apiv1.ImportRow{
		"a field of a newer program": newer,
		"a cleared visibility":       {ClearFields: []string{"visibility"}},
		"a reason with no state":     {LockReason: "piracy"},
		"a live part with no cid":    {State: apiv1.State_STATE_IN_REVIEW, LiveContent: &apiv1.Content{Title: "t", Parts: []*apiv1.Part{{}}}},
	} {
		row.Mid, row.Title = 7, "t"
		_, err := ingest.Order(call, row)
		testenv.Equal(t, name+" is refused", err != nil, true)
	}
}

package verify_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func oneShard(c *server.Config) { c.Shards = 1 }

// Archives 1 to 3 are at positions 1 to 3. Then 1 is edited and 3 is purged.
func TestFindsDamageToTheStore(t *testing.T) {
	for damage, want := range map[string]string{
		"UPDATE snapshots SET position = position + 1000 WHERE aid = 2": "snapshot 2 DIFFERS [position]",
		"UPDATE snapshots SET due = 1 << 60 WHERE aid = 2":              "snapshot 2 DIFFERS [due]",
		"UPDATE snapshots SET state = x'ff' WHERE aid = 2":              "snapshot 2 DAMAGED []",
		"DELETE FROM snapshots WHERE aid = 2":                           "snapshot 2 MISSING []",
		"DELETE FROM log WHERE position = 2":                            "log 0 MISSING []; snapshot 2 EXTRA []",
		"UPDATE log SET payload = x'ff' WHERE position = 2":             "log 2 DAMAGED []",
		"DELETE FROM texts WHERE position = 1":                          "log 1 DAMAGED []",
		"DELETE FROM texts WHERE position = 2":                          "snapshot 2 DAMAGED []",
		"INSERT INTO texts VALUES (0, 3, x'00')":                        "log 3 EXTRA []",
		"REPLACE INTO snapshots SELECT * FROM earlier WHERE aid = 1":    "snapshot 1 DIFFERS [version",
	} {
		t.Run(damage, func(t *testing.T) {
			t.Parallel()
			u := testenv.SQLite(t)
			server, db := servertest.Start(t, u, oneShard), u.Sibling("shard_0")
			pt.Import(t, server.Store, 1, 3, "first")
			pt.Exec(t, db, "CREATE TABLE earlier AS SELECT * FROM snapshots")
			pt.Import(t, server.Store, 1, 1, "second")
			for _, request := range []string{"DELETE /v1/archives/3", "POST /v1/archives/3:purge"} {
				testenv.Equal(t, request, server.REST(server.Token(auth.Principal{Role: auth.Admin}), request, "").Status, http.StatusOK)
			}
			pt.Settle(t, server.Store, server.List, server.Public)
			server.Verify()

			pt.Exec(t, db, damage)
			var found []string
			for _, f := range server.Findings(false) {
				found = append(found, describe(f))
			}
			if got := strings.Join(found, "; "); !strings.HasPrefix(got, want) || len(found) != strings.Count(want, ";")+1 {
				t.Errorf("found %s, want %s", got, want)
			}
		})
	}
}

func describe(f *apiv1.Finding) string {
	return fmt.Sprint(f.GetSubject(), " ", f.GetAid(), " ", strings.TrimPrefix(f.GetProblem().String(), "PROBLEM_"), " ", f.GetFields())
}

// A page of the log ends within a history, and the list has more strays than a scan holds.
func TestPagesLeaveNothingOut(t *testing.T) {
	t.Parallel()
	const edited, edits, strays = 600, 7, 2100
	server := servertest.Start(t, testenv.SQLite(t), oneShard)
	for i := range edits {
		pt.Import(t, server.Store, 1, edited, fmt.Sprint("edit ", i))
	}
	pt.Import(t, server.Store, 2*strays, 2*strays, "last")
	pt.Settle(t, server.Store, server.List, server.Public)

	items := make([]projections.Item, strays)
	for i := range items {
		items[i] = pt.Item(idgen.AID(edited+1+i), 1, "stray")
	}
	testenv.Eventually(t, func() error {
		at, err := projections.CheckpointOf(t.Context(), server.List, 0)
		testenv.OK(t, err)
		return server.List.Apply(t.Context(), at.Next(items...))
	})
	testenv.Equal(t, "findings", len(server.Findings(true)), strays)
	server.Verify()
}

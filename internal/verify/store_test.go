package verify_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// Tokens are made from a snapshot's position, and read models are excused by it.
func TestFindsASnapshotWithTheWrongPosition(t *testing.T) {
	t.Parallel()
	server := damageable(t, testenv.SQLite(t))
	placement, err := server.Store.Control().Placement(t.Context(), server.Store.ShardOf(3).Number())
	testenv.OK(t, err)
	pt.Exec(t, placement.URL, "UPDATE snapshots SET position = position + 1000 WHERE aid = 3")

	var got string
	for _, f := range server.Findings(false) {
		got += fmt.Sprint(f.GetSubject(), " ", f.GetAid(), " ", f.GetFields())
	}
	testenv.Equal(t, "findings", got, "snapshot 3 [position]")
}

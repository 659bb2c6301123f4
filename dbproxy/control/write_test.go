package control_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// A change that is made to a stale plan leases the same narrow ids twice.
func TestAWriteReadsWhatWasCommittedBeforeItsLock(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		const changes = 20
		c, err := control.Open(t.Context(), control.Config{URL: u})
		testenv.OK(t, err)
		testenv.Close(t, c)
		var changing errgroup.Group
		for range changes {
			changing.Go(func() error {
				return c.ChangeIDPlan(t.Context(), func(plan *control.IDPlan) error {
					plan.Term++
					return nil
				})
			})
		}
		testenv.OK(t, changing.Wait())
		plan, err := c.IDPlan(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "changes kept", plan.Term, changes)
	})
}

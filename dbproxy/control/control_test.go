package control_test

import (
	"context"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestInstancesShareOneStore(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		var (
			all     [4]*control.Control
			opening errgroup.Group
		)
		for i := range all {
			opening.Go(func() (err error) {
				all[i], err = control.Open(t.Context(), control.Config{URL: u})
				return err
			})
		}
		testenv.OK(t, opening.Wait())
		for _, c := range all {
			testenv.Close(t, c)
			testenv.Equal(t, "store", c.ID(), all[0].ID())
		}

		ids := map[int64]bool{}
		for i := range idgen.Nodes + 8 {
			id, err := all[i%len(all)].IDs(control.AIDs).Next(t.Context())
			testenv.OK(t, err)
			ids[id] = true
		}
		testenv.Equal(t, "distinct ids from more generators than nodes", len(ids), idgen.Nodes+8)

		ctx, stop := context.WithCancel(t.Context())
		var keepers sync.WaitGroup
		defer keepers.Wait()
		defer stop()
		for i, holder := range []string{"a", "b"} {
			leases := all[i].Leases(holder, testenv.Logger(t))
			keepers.Go(func() { _ = leases.Run(ctx) })
			testenv.OK(t, leases.Do(ctx, "job", func(_ context.Context, token control.Token) error {
				testenv.Equal(t, "token of "+holder, int(token), i+1)
				return nil
			}))
		}
	})
}

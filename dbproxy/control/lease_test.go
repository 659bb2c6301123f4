package control_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// keeper returns an instance's leases, kept until the test ends.
func keeper(t *testing.T, u sqldb.URL, holder string) (*control.Control, *control.Leases) {
	t.Helper()
	ctl, err := control.Open(t.Context(), control.Config{URL: u})
	testenv.OK(t, err)
	testenv.Close(t, ctl)
	leases := ctl.Leases(holder, testenv.Logger(t))
	var running sync.WaitGroup
	running.Go(func() { _ = leases.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return ctl, leases
}

func TestADeadHoldersLease(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		holder string
		left   time.Duration
		taken  bool
	}{
		"passes to another once it expires": {"other", 200 * time.Millisecond, true},
		"does not before":                   {"other", 14 * time.Second, false},
		"passes on if the clock went back":  {"other", time.Hour, true},
		"returns to its restarted holder":   {"dead", time.Hour, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctl, leases := keeper(t, testenv.SQLite(t), tt.holder)
			testenv.OK(t, ctl.DB().Write(t.Context(), func(tx *sqldb.Tx) error {
				tx.Queue("INSERT INTO leases VALUES ('work', 'dead', 7, "+ctl.DB().Now()+" + ?)", tt.left.Microseconds())
				return nil
			}))
			outageTimeout, want := time.Second, control.Token(0)
			if tt.taken {
				outageTimeout, want = time.Minute, 8
			}
			ctx, cancel := context.WithTimeout(t.Context(), outageTimeout)
			defer cancel()
			var got control.Token
			_ = leases.Do(ctx, "work", func(_ context.Context, token control.Token) error { got = token; return nil })
			testenv.Equal(t, "token", got, want)
		})
	}
}

func TestACutOffHolderStopsWorkingAndResumes(t *testing.T) {
	t.Parallel()
	u, proxy := testenv.ProxiedMySQL(t)
	_, leases := keeper(t, u, "one")
	var tokens []control.Token
	testenv.OK(t, leases.Do(t.Context(), "work", func(ctx context.Context, token control.Token) error {
		if tokens = append(tokens, token); len(tokens) == 1 {
			proxy.Cut()
			<-ctx.Done()
			proxy.Mend()
		}
		return nil
	}))
	if len(tokens) != 2 || tokens[1] <= tokens[0] {
		t.Errorf("the work ran under the tokens %v; want two, rising", tokens)
	}
}

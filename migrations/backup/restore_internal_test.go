package backup

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestStalledShardsShareTheRoomOfARestore(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// taken counts the shards that are sent a patch of a size before the reader has to wait.
		taken := func(size int) (shards int) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			room, patch := semaphore.NewWeighted(maxRestoreBytes), dbproxy.Patch{Rows: []dbproxy.Row{make(dbproxy.Row, size)}}
			for shards < 256 && (&target{patches: make(chan dbproxy.Patch, 1)}).send(ctx, room, patch) == nil {
				shards++
			}
			return shards
		}
		testenv.Equal(t, "patches of a mebibyte", taken(1<<20), 16)
		testenv.Equal(t, "patches larger than the room", taken(maxRestoreBytes+1), 1)
	})
}

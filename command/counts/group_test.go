package counts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// Sendings of a few batches are grouped at random, and reach the shard in any order or never.
// Each batch adds a digit of its own, so the total shows how often each counted.
func TestABatchCountsOnceHoweverItIsGrouped(t *testing.T) {
	t.Parallel()
	const kinds, rounds = 6, 30
	ctx, random := t.Context(), rand.New(rand.NewPCG(8, 9))
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 1})
	shard := store.Shards()[0]
	pt.Import(t, store, 1, 1, "video")

	var want int64
	for round := range rounds {
		var steps []func()
		var acknowledged [kinds]int64
		for range 4 {
			var batches []*batch
			amounts := map[*batch]int{}
			for range 1 + random.IntN(kinds) {
				kind := random.IntN(kinds)
				b := split(&apiv1.RecordInteractionsRequest{
					BatchId:      fmt.Sprint(round, "/", kind),
					Interactions: []*apiv1.Interaction{{Aid: 1, Kind: apiv1.Kind_KIND_VIEW, Delta: new(int64(1) << (4 * kind))}},
				}, 1)
				batches, amounts[b] = append(batches, b), kind
			}
			for group, seated := range joinGroup(ctx, shard, batches) {
				// Some never learn that they have a member.
				seated = slices.DeleteFunc(seated, func(*batch) bool { return random.IntN(3) == 0 })
				steps = append(steps, func() {
					journal(ctx, shard, group, seated)
					for _, b := range seated {
						testenv.OK(t, b.errs[0])
						acknowledged[amounts[b]] = 1 << (4 * amounts[b])
					}
				})
			}
		}
		for _, i := range random.Perm(len(steps)) {
			steps[i]()
		}
		for _, amount := range acknowledged {
			want += amount
		}

		_, err := MergeShard(ctx, shard, 0)
		testenv.OK(t, err)
		record, _, err := command.Archives(shard).Record(ctx, 1)
		testenv.OK(t, err)
		testenv.Equal(t, fmt.Sprint("views after round ", round), fmt.Sprintf("%x", record.Totals.Counts[0]), fmt.Sprintf("%x", want))
	}
}

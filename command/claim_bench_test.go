package command_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// BenchmarkClaim claims a task and puts it back, ahead of a line of others. Those
// others are rows of the index only, since a claim reads nothing else of them.
func BenchmarkClaim(b *testing.B) {
	for engine, place := range map[string]func(testing.TB) sqldb.URL{"sqlite": testenv.SQLite, "mysql": testenv.MySQL} {
		b.Run(engine, func(b *testing.B) {
			store := dbproxytest.OpenConfig(b, control.Config{URL: place(b), Shards: 1})
			s := command.New(store, withFlows(b))
			aid := s.Submit(b.Context(), creator, through("tv", 1)).AID
			back := command.Order{Call: worker, AID: aid, Command: archive.Retry{Selection: archive.Selection{Step: "encode"}, Force: true}}

			at, err := store.Control().Placement(b.Context(), 0)
			testenv.OK(b, err)
			db, err := sqldb.Open(b.Context(), at.URL, sqldb.Options{})
			testenv.OK(b, err)
			testenv.Close(b, db)
			queues, filled := sqldb.NewTable("queues", "shard, aid, step, status", "urgency, since, tasks"), 0
			for _, waiting := range []int{1000, 1_000_000} {
				for ; filled < waiting; filled += 1000 {
					testenv.OK(b, db.Write(b.Context(), func(tx *sqldb.Tx) error {
						for i := range 1000 {
							tx.Insert(queues, 0, filled+i, "encode", int32(flow.Waiting), 0, filled+i, 1)
						}
						return nil
					}))
				}
				b.Run(fmt.Sprint(waiting), func(b *testing.B) {
					for b.Loop() {
						testenv.Equal(b, "claimed", claimNow(b, s, 1)[0].AID, aid)
						testenv.OK(b, s.Execute(b.Context(), back).Err)
					}
				})
			}
		})
	}
}

// BenchmarkTask claims and passes the tasks of archives with so many parts.
func BenchmarkTask(b *testing.B) {
	for _, parts := range []int{10, 100, archive.MaxParts} {
		b.Run(fmt.Sprint(parts), func(b *testing.B) {
			s := command.New(dbproxytest.OpenConfig(b, control.Config{URL: testenv.MySQL(b), Shards: 1}), withFlows(b))
			for left := 0; b.Loop(); left-- {
				if left == 0 {
					testenv.OK(b, s.Submit(b.Context(), creator, through("tv", parts)).Err)
					left = parts
				}
				task := claimNow(b, s, 1)[0]
				testenv.OK(b, s.Execute(b.Context(), command.Order{Call: worker, AID: task.AID, Command: archive.Answer{Lease: task.Leases[0], Outcome: archive.Completed}}).Err)
			}
		})
	}
}

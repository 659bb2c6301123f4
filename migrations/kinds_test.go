package migrations

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAMoveCarriesEveryKindOfStreamAndTheMinimumVersion(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, target sqldb.URL) {
		in, other := open(t, testenv.SQLite(t)), eventlog.Kind[idgen.AID]{Number: 3, MaxID: idgen.MaxAID}
		in.serve()
		// The two kinds share their ids, and each change adds a byte to its stream's state.
		bump := func(stream eventlog.Stream, minVersion eventlog.ProgramVersion) {
			w := dbproxytest.Bump(stream)
			decide := w.MakeChange
			w.MakeChange = func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
				change, err := decide(now, stored)
				change.MinVersion, change.Snapshot.Owner = minVersion, 7
				return change, err
			}
			testenv.OK(t, in.shard.Write(t.Context(), w)[0].Err)
		}
		bump(archive.Kind.Stream(1), 0)
		bump(other.Stream(1), 0)
		bump(other.Stream(2), 0)
		in.start(target, Options{})
		in.ready()

		// These come after the copying, so only catching up can carry them.
		bump(other.Stream(1), eventlog.ThisProgram)
		bump(other.Stream(3), 0)
		_, err := in.CutOver(t.Context(), 0)
		testenv.OK(t, err)
		in.ends(job.Done)
		testenv.Equal(t, "the place", in.place().String(), target.String())

		for kind, want := range map[eventlog.Kind[idgen.AID]]string{archive.Kind.Kind: "map[1:1]", other: "map[1:2 2:1 3:1]"} {
			records, err := dbproxytest.Records(t.Context(), kind, in.shard)
			testenv.OK(t, err)
			changes := map[idgen.AID]int{}
			for _, r := range records {
				changes[r.ID] = len(r.State)
			}
			testenv.Equal(t, "the changes of each stream", fmt.Sprint(changes), want)
			owned, err := dbproxy.StreamsOf(kind, in.shard).OwnedBy(t.Context(), 7, 0, 10)
			testenv.OK(t, err)
			testenv.Equal(t, "the owner's streams", len(owned), len(records))
		}
		entries, head, err := in.shard.Log(t.Context(), 0, 10)
		testenv.OK(t, err)
		testenv.Equal(t, "the last entry's stream", entries[len(entries)-1].Stream, other.Stream(3))
		testenv.Equal(t, "the minimum version", head.MinVersion, eventlog.ThisProgram)
	})
}

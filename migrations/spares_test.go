package migrations

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func secretOf(aid idgen.AID) string { return fmt.Sprint("the secret of ", aid, ".") }

// record logs an archive's one change, with a text, or else its purge.
func (in *instance) record(aid idgen.AID, kind eventlog.Type) {
	in.t.Helper()
	testenv.OK(in.t, in.shard.Write(in.t.Context(), dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
		at := h.Position + 1
		change := dbproxy.Change{
			Entries:  []eventlog.Entry{{Position: at, Type: kind, Stream: archive.Kind.Stream(aid), Version: 1, Payload: []byte{}}},
			Snapshot: eventlog.Snapshot{State: []byte{1}},
		}
		if kind != eventlog.TypePurge {
			change.Texts, change.Snapshot.Refs = eventlog.Texts{at: []byte(secretOf(aid))}, []eventlog.Position{at}
		}
		return change, nil
	}})[0].Err)
}

// withOldCopy returns a serving instance whose shard has archives 1 to 3, and has just moved from old.
func withOldCopy(t *testing.T, store sqldb.URL) (in *instance, old sqldb.URL) {
	t.Helper()
	in = open(t, store)
	in.serve()
	for aid := range idgen.AID(3) {
		in.record(aid+1, eventlog.TypeChange)
	}
	old = in.place()
	in.start(testenv.SQLite(t), Options{Cutover: true})
	in.ends(job.Done)
	return in, old
}

func (in *instance) purger() *SparePurger { return NewSparePurger(in.store, in.board, in.log) }

func TestPurgesReachAnOldCopy(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, store sqldb.URL) {
		in, old := withOldCopy(t, store)
		in.record(1, eventlog.TypePurge) // while no purger runs
		purger := in.purger()
		purger.round(t.Context())
		testenv.Equal(t, "texts after an earlier purge", count(t, old, "texts"), 2)
		in.record(2, eventlog.TypePurge)
		purger.round(t.Context())
		testenv.Equal(t, "the text that is left", count(t, old, "texts WHERE position = 3"), 1)
		testenv.Equal(t, "texts", count(t, old, "texts"), 1)
		if old.Engine() == sqldb.SQLite {
			testenv.OK(t, testenv.NoFileHolds(filepath.Dir(old.File()), secretOf(2)))
		}

		plan, _, err := in.Rollback(t.Context(), 0, Options{})
		testenv.OK(t, err)
		testenv.Equal(t, "the copy is reused", plan.Reuse, true)
		in.ends(job.Done)
		testenv.Equal(t, "the place", in.place().String(), old.String())

		_, _, err = in.Drop(t.Context(), 0, sqldb.URL{}, false)
		testenv.OK(t, err)
		in.ends(job.Done)
		purger.round(t.Context())
		testenv.OK(t, purger.Check(t.Context()))
	})
}

func TestPurgesReachACopyWithAnotherHistory(t *testing.T) {
	t.Parallel()
	in, old := withOldCopy(t, testenv.SQLite(t))
	// The copy is from before a restore, and had its archives in another order and more entries.
	execute(t, old, "UPDATE log SET aid = aid + 10")
	execute(t, old, "UPDATE log SET aid = 14 - aid")
	execute(t, old, "UPDATE head SET position = 100")
	testenv.OK(t, in.shard.ReportLoss(t.Context(), 0))
	in.record(1, eventlog.TypePurge)
	in.purger().round(t.Context())
	testenv.Equal(t, "texts", count(t, old, "texts"), 2)
	testenv.Equal(t, "the purged one", count(t, old, "texts WHERE position = 3"), 0)
}

func TestPurgesReachTheTargetOfAStalledMove(t *testing.T) {
	t.Parallel()
	in, target := open(t, testenv.SQLite(t)), testenv.SQLite(t)
	stalled, resume := in.stallAt(copied)
	in.serve()
	in.record(1, eventlog.TypeChange)
	in.record(2, eventlog.TypeChange)
	in.start(target, Options{Cutover: true})
	<-stalled

	// The texts are ahead of the log, as they may be while the tables are copied.
	execute(t, target, "ALTER TABLE log RENAME TO whole")
	execute(t, target, "CREATE TABLE log AS SELECT * FROM whole WHERE 0")
	in.record(1, eventlog.TypePurge)
	spare, err := dbproxy.OpenCopy(t.Context(), target, 0)
	testenv.OK(t, err)
	testenv.OK(t, in.shard.EraseFrom(t.Context(), spare, archive.Kind.Stream(1)))
	testenv.OK(t, spare.Close())
	testenv.Equal(t, "texts without a log", count(t, target, "texts"), 1)
	execute(t, target, "DROP TABLE log")
	execute(t, target, "ALTER TABLE whole RENAME TO log")

	// The move stores a page that it read before the purge.
	purger := in.purger()
	purger.round(t.Context())
	execute(t, target, "INSERT INTO texts VALUES (0, 1, CAST('"+secretOf(1)+"' AS BLOB))")
	progress := (*purger.progress.Of(0))[0]
	progress.began = progress.began.Add(-repurgeEvery)
	purger.round(t.Context())
	testenv.OK(t, testenv.NoFileHolds(filepath.Dir(target.File()), secretOf(1)))

	resume()
	in.ends(job.Done)
	testenv.Equal(t, "the place", in.place().String(), target.String())
	testenv.Equal(t, "texts", count(t, target, "texts"), 1)
}

func TestASpareThatPurgesCannotReachRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	old, proxy := testenv.ProxiedMySQL(t)
	in := open(t, testenv.SQLite(t))
	in.serve()
	in.record(1, eventlog.TypeChange)
	for _, to := range []sqldb.URL{old, testenv.SQLite(t)} {
		in.start(to, Options{Cutover: true})
		in.ends(job.Done)
	}
	purger := in.purger()
	rounds := func() error {
		for range failuresToAlarm {
			purger.round(t.Context())
		}
		return purger.Check(t.Context())
	}
	testenv.OK(t, rounds())

	proxy.Cut()
	testenv.OK(t, rounds()) // It lacks no purge.
	in.record(1, eventlog.TypePurge)
	err := rounds()
	testenv.Is(t, err, sqldb.ErrUnavailable)
	testenv.Equal(t, err.Error(), strings.Contains(err.Error(), "gaojian shard drop 0 --place '"+old.String()+"' --forget"), true)

	proxy.Mend()
	testenv.OK(t, rounds())
	testenv.Equal(t, "texts", count(t, old, "texts"), 0)
}

func TestAMissingSpareRaisesAnAlarmUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	in, old := withOldCopy(t, testenv.SQLite(t))
	testenv.OK(t, os.Rename(old.File(), old.File()+".away"))
	purger := in.purger()
	for range failuresToAlarm {
		purger.round(t.Context())
	}
	testenv.Equal(t, "alarmed", purger.Check(t.Context()) != nil, true)

	_, _, err := in.Drop(t.Context(), 0, old, true)
	testenv.OK(t, err)
	in.ends(job.Done)
	purger.round(t.Context())
	testenv.OK(t, purger.Check(t.Context()))
}

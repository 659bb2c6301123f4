package backup_test

import (
	"slices"
	"testing"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/backup"
)

func TestABackupCarriesEveryKindOfStreamAndTheMinimumVersion(t *testing.T) {
	t.Parallel()
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		source, other := filled(t, testenv.SQLite(t)), eventlog.Kind[idgen.AID]{Number: 3, MaxID: idgen.MaxAID}
		stream := other.Stream(1) // An archive has the same id.
		write := dbproxytest.Bump(stream)
		testenv.OK(t, source.ShardOf(stream).Write(t.Context(), write)[0].Err)
		full, first := take(t, source, nil)

		decide := write.MakeChange
		write.MakeChange = func(now dbproxy.Moment, stored dbproxy.Stored) (dbproxy.Change, error) {
			change, err := decide(now, stored)
			change.MinVersion = eventlog.ThisProgram
			return change, err
		}
		testenv.OK(t, source.ShardOf(stream).Write(t.Context(), write)[0].Err)
		incremental, _ := take(t, source, &first)

		target := dbproxytest.Open(t, u)
		_, err := restore(t.Context(), target, nil, full, incremental)
		testenv.OK(t, err)
		testenv.Equal(t, "the same rows", slices.Equal(dump(t, target), dump(t, source)), true)
		record, head, err := dbproxy.StreamsOf(other, target.ShardOf(stream)).Record(t.Context(), 1)
		testenv.OK(t, err)
		testenv.Equal(t, "the stream's changes", len(record.State), 2)
		testenv.Equal(t, "the minimum version", head.MinVersion, eventlog.ThisProgram)
	})
}

func TestABackupThatAsksForANewerProgramIsRefused(t *testing.T) {
	t.Parallel()
	path, _ := take(t, filled(t, testenv.SQLite(t)), nil)
	file, err := backup.Open(path)
	testenv.OK(t, err)
	testenv.Close(t, file)
	file.Shards[1].MinVersion = eventlog.ThisProgram + 1 // as a newer program would have written it
	_, err = backup.Link([]*backup.File{file})
	refused(t, "BACKUP_SCHEMA_DIFFERS")(0, err)
}

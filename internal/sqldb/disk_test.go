package sqldb_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAFullDiskIsAnOutageWithAReasonOfItsOwn(t *testing.T) {
	t.Parallel()
	full := open(t, testenv.SQLite(t)).Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("PRAGMA max_page_count = 3")
		tx.Queue("CREATE TABLE t AS SELECT zeroblob(100000)")
		return nil
	})
	for err, want := range map[error]fault.Reason{
		full: "DISK_FULL",
		&mysql.MySQLError{Number: 1114, Message: "The table 'texts' is full"}:                                         "DISK_FULL",
		&mysql.MySQLError{Number: 1030, Message: "Got error 28 - 'No space left on device' from storage engine"}:      "DISK_FULL",
		&mysql.MySQLError{Number: 3, Message: "Error writing file '/tmp/ML' (OS errno 28 - No space left on device)"}: "DISK_FULL",
		&mysql.MySQLError{Number: 1030, Message: "Got error 280 from storage engine"}:                                 "STORE_UNAVAILABLE",
	} {
		err = sqldb.Classify(err)
		testenv.Is(t, err, sqldb.ErrUnavailable)
		testenv.Equal(t, "the reason of "+err.Error(), fault.From(err).Reason, want)
		testenv.Equal(t, "its code", fault.From(err).Code, fault.Unavailable)
	}
}

func TestAServersDiskIsFullUntilItStoresARow(t *testing.T) {
	t.Parallel()
	u := testenv.MySQL(t)
	migrated(t, u, ddl.Shard)
	synctest.Test(t, func(t *testing.T) {
		db := open(t, u)
		write := func(queue func(*sqldb.Tx)) error {
			return db.Write(t.Context(), func(tx *sqldb.Tx) error { queue(tx); return nil })
		}
		refuse := func(tx *sqldb.Tx) { tx.Queue("SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114") }
		store := func(tx *sqldb.Tx) { tx.Upsert(sqldb.NewTable("texts", "shard, position", "body"), 0, 1, []byte{}) }

		testenv.OK(t, db.CheckDisk(t.Context()))
		testenv.Is(t, write(refuse), sqldb.ErrDiskFull)
		testenv.OK(t, write(store))
		testenv.Is(t, db.CheckDisk(t.Context()), sqldb.ErrDiskFull) // A small row may fit in a full disk.
		time.Sleep(time.Minute)
		testenv.OK(t, db.CheckDisk(t.Context()))

		testenv.Is(t, write(refuse), sqldb.ErrDiskFull)
		testenv.OK(t, write(func(*sqldb.Tx) {}))
		time.Sleep(time.Minute)
		testenv.Is(t, db.CheckDisk(t.Context()), sqldb.ErrDiskFull)
		time.Sleep(time.Hour)
		testenv.OK(t, db.CheckDisk(t.Context()))
	})
}

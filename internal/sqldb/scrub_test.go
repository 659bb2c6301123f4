package sqldb_test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// shuffled fills two kinds of table in no order, so that SQLite moves rows between pages, and
// then deletes the rows that say "secret". It returns the others.
func shuffled(t *testing.T, db *sqldb.DB, erases bool) map[int]string {
	t.Helper()
	random, kept := rand.New(rand.NewPCG(1, 2)), map[int]string{}
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
		tx.Queue("CREATE TABLE a (id INTEGER PRIMARY KEY, body TEXT)")
		tx.Queue("CREATE TABLE b (id INTEGER PRIMARY KEY, body TEXT) WITHOUT ROWID")
		for _, id := range random.Perm(3000) {
			body := strings.Repeat([]string{"secret", "public"}[id%2], []int{3, 20, 50, 120, 1500}[random.IntN(5)])
			if id%2 == 1 {
				kept[id] = body
			}
			tx.Queue("INSERT INTO a VALUES (?, ?)", id, body)
			tx.Queue("INSERT INTO b VALUES (?, ?)", id, body)
		}
		return nil
	}))
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
		if erases {
			tx.Erases()
		}
		for _, half := range random.Perm(1500) {
			tx.Queue("DELETE FROM a WHERE id = ?", 2*half)
			tx.Queue("DELETE FROM b WHERE id = ?", 2*half)
		}
		return nil
	}))
	return kept
}

func TestAScrubLeavesNoTraceAndHarmsNoRow(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	db := open(t, u)
	kept := shuffled(t, db, false)
	testenv.OK(t, db.Scrub(t.Context()))
	testenv.OK(t, testenv.NoFileHolds(filepath.Dir(u.File()), "secret"))

	var (
		integrity string
		found     int
	)
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(&integrity), "PRAGMA integrity_check"), sqldb.Select(func(rows *sql.Rows) error {
		var (
			id   int
			body string
		)
		err := rows.Scan(&id, &body)
		testenv.Equal(t, fmt.Sprint("row ", id), body, kept[id])
		found++
		return err
	}, "SELECT id, body FROM a UNION ALL SELECT id, body FROM b")))
	testenv.Equal(t, "integrity", integrity, "ok")
	testenv.Equal(t, "rows", found, 2*len(kept))
}

func TestAScrubOutwaitsAReader(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	db := open(t, u)
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue("CREATE TABLE other (id)"); return nil }))
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(func(*sql.Rows) error {
		shuffled(t, db, true)
		testenv.Eventually(t, func() error {
			if db.CheckScrub() == nil {
				return errors.New("the scrub is not reported as stuck")
			}
			return nil
		})
		return nil
	}, "SELECT name FROM sqlite_schema LIMIT 1")))
	testenv.Eventually(t, db.CheckScrub)
	testenv.OK(t, testenv.NoFileHolds(filepath.Dir(u.File()), "secret"))
}

func TestAScrubFollowsACrash(t *testing.T) {
	t.Parallel()
	u, crashed := testenv.SQLite(t), t.TempDir()
	db := open(t, u)
	// A reader keeps the files as a crash would leave them.
	testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error { tx.Queue("CREATE TABLE other (id)"); return nil }))
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(func(*sql.Rows) error {
		shuffled(t, db, true)
		return os.CopyFS(crashed, os.DirFS(filepath.Dir(u.File())))
	}, "SELECT name FROM sqlite_schema LIMIT 1")))
	testenv.Equal(t, "the crash left the text", testenv.NoFileHolds(crashed, "secret") != nil, true)

	open(t, sqldb.FileURL(filepath.Join(crashed, u.Name())))
	testenv.Eventually(t, func() error { return testenv.NoFileHolds(crashed, "secret") })
}

func TestAScrubOfALargeFileGoesInSteps(t *testing.T) {
	t.Parallel()
	u := testenv.SQLite(t)
	holds := func(text string) bool { return testenv.NoFileHolds(filepath.Dir(u.File()), text) != nil }
	synctest.Test(t, func(t *testing.T) {
		db := open(t, u)
		write := func(erases bool, statements ...string) {
			testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
				if erases {
					tx.Erases()
				}
				for _, statement := range statements {
					tx.Queue(statement)
				}
				return nil
			}))
		}
		// A stray copy is what SQLite leaves between the cell pointers and the cells of a table's page.
		stray := func(table, text string) string {
			return fmt.Sprintf("UPDATE sqlite_dbpage SET data = CAST(substr(data, 1, 100) || '%s' || substr(data, %d) AS BLOB)"+
				" WHERE pgno = (SELECT rootpage FROM sqlite_schema WHERE name = '%s')", text, 101+len(text), table)
		}
		write(false, "CREATE TABLE early (body)", "CREATE TABLE filler AS SELECT zeroblob(20000000)", "CREATE TABLE late (body)",
			"INSERT INTO early VALUES ('first row'), ('second row')")
		write(true, stray("late", "late stray"), "DELETE FROM early WHERE body = 'first row'")
		time.Sleep(1500 * time.Millisecond)
		testenv.Equal(t, "the row and the far copy after one step", [2]bool{holds("first row"), holds("late stray")}, [2]bool{false, true})

		// An erasure in the middle of a pass does not wait for it, and gets a pass of its own.
		write(true, stray("early", "early stray"), "DELETE FROM early")
		time.Sleep(time.Second)
		testenv.Equal(t, "the second row after its first step", holds("second row"), false)
		time.Sleep(10 * time.Second)
		testenv.Equal(t, "a stray copy in the end", holds("stray"), false)
	})
}

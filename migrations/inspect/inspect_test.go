package inspect_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl/ddltest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/inspect"
)

// open returns a store whose two shards have 50 and 51 entries.
func open(t *testing.T, server sqldb.URL) inspect.Inspector {
	store := dbproxytest.OpenConfig(t, control.Config{URL: testenv.SQLite(t), Shards: 2, Servers: []sqldb.URL{server}})
	for i, shard := range store.Shards() {
		var writes []dbproxy.Write
		for aid := idgen.AID(1); len(writes) < 50+i; aid++ {
			if store.ShardOf(archive.Kind.Stream(aid)) == shard {
				writes = append(writes, dbproxy.Write{Stream: archive.Kind.Stream(aid), MakeChange: func(h dbproxy.Moment, _ dbproxy.Stored) (dbproxy.Change, error) {
					entry := eventlog.Entry{Position: h.Position + 1, Type: eventlog.TypeChange, Stream: archive.Kind.Stream(aid), Version: 1, Actor: `it's\`, Payload: []byte("稿\xff\n")}
					return dbproxy.Change{Entries: []eventlog.Entry{entry}, Snapshot: eventlog.Snapshot{State: []byte{1}}}, nil
				}})
			}
		}
		testenv.OK(t, shard.Write(t.Context(), writes...)[0].Err)
	}
	return inspect.Inspector{Store: store}
}

func TestQuery(t *testing.T) {
	t.Parallel()
	for engine, server := range map[string]func(testing.TB) sqldb.URL{"sqlite": testenv.SQLite, "mysql": testenv.MySQL, "vitess": ddltest.Vitess} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			ctx, in := t.Context(), open(t, server(t))
			run := func(req *apiv1.QueryShardsRequest) string {
				result, err := in.Query(ctx, req)
				if err != nil {
					t.Log(err)
					return string(fault.From(err).Reason)
				}
				var rows []string
				for _, row := range result.GetRows() {
					text := fmt.Sprint(row.GetShard())
					for _, value := range row.GetValues() {
						text += fmt.Sprint(" ", value.AsInterface())
					}
					rows = append(rows, text)
				}
				if result.GetTruncated() {
					rows = append(rows, "…")
				}
				return strings.Join(rows, "; ")
			}
			for query, want := range map[string]string{
				"select count(*) from log;":                   "0 50; 1 51",
				`select 'a_b' like 'a\_b', 'axb' like 'a\_b'`: "0 1 0; 1 1 0",
				"select 1 + 1, null":                          "0 2 <nil>; 1 2 <nil>",
				`SELECT l.payload FROM LOG l JOIN snapshots USING (aid) WHERE l.position = 51 AND actor = 'it''s\\'`: `1 稿\xff\n`,
				"with t as (select position from log) select max(position) from t":                                   "0 50; 1 51",
				"select position from log where position > 49 order by 1 desc":                                       "0 50; 1 51; 1 50",
				"select count(*) from log where shard = 1 or aid < 0":                                                "0 0; 1 51",
			} {
				testenv.Equal(t, query, run(&apiv1.QueryShardsRequest{Sql: query}), want)
			}
			const all = "select position from log order by position limit 100"
			testenv.Equal(t, "limited", run(&apiv1.QueryShardsRequest{Sql: all, Shards: []int32{1}, MaxRows: 2}), "1 1; 1 2; …")
			testenv.Equal(t, "exactly at the limit", run(&apiv1.QueryShardsRequest{Sql: "select shard from head", MaxRows: 2}), "0 0; 1 1")
			const slow = "select 1 union all select sum(a.aid * b.aid % 7 + c.aid * d.aid + e.aid * f.aid) from log a, log b, log c, log d, log e, log f"
			testenv.Equal(t, "slow", run(&apiv1.QueryShardsRequest{Sql: slow, Timeout: durationpb.New(300 * time.Millisecond)}), "QUERY_TIMED_OUT")

			// Were the parser to let a write through, the database would refuse it.
			place, err := in.Store.Control().Placement(ctx, 0)
			testenv.OK(t, err)
			for _, write := range []string{"DELETE FROM log WHERE shard = 0", "SELECT 1) LIMIT 1) SELECT 1; DELETE FROM log WHERE shard = 0; --"} {
				_, err = sqldb.Sandbox(ctx, place.URL, write, 1, 10*time.Second, func([]sql.NullString) bool { return true })
				testenv.Equal(t, write+" is refused", err != nil, true)
			}
			testenv.Equal(t, "entries", run(&apiv1.QueryShardsRequest{Sql: "select count(*) from log"}), "0 50; 1 51")
		})
	}
}

func TestOnlyAPlainSelectIsAdmitted(t *testing.T) {
	t.Parallel()
	in := open(t, testenv.SQLite(t))
	for query, want := range map[string]string{
		"":                                     "one SELECT",
		"delete from log":                      "one SELECT",
		"select 1; drop table log":             "one SELECT",
		"with t as (select 1) delete from log": "one SELECT",
		"pragma query_only = 0":                "cannot be read",
		"select * from log for update":         "lock",
		"select (select 1 from head lock in share mode)":           "lock",
		"select 1 union select 2 for update":                       "lock",
		"select * from log into outfile 'x'":                       "INTO",
		"select 1 /*! into outfile 'x' */":                         "INTO",
		"select * from mysql.user":                                 "a shard's tables are",
		"select 1 from log where exists (select 1 from other.log)": "a shard's tables are",
		"select * from sqlite_schema":                              "a shard's tables are",
		"with log as (select 1) select * from log":                 "hide",
		"select get_lock('x', 1)":                                  "must not use",
		"select @a := 1":                                           "must not use",
		"select 1 from log order by SLEEP(9)":                      "must not call",
		"select load_file('x')":                                    "must not call",
		"select " + strings.Repeat("1+", 9000) + "1":               "at most",
	} {
		if _, err := in.Query(t.Context(), &apiv1.QueryShardsRequest{Sql: query}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got the error %v, want one with %q", query, err, want)
		}
	}
}

package dbproxy_test

import (
	"errors"
	"testing"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAWrongLikelyNewChangesNoOutcome(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		shard := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}).Shards()[0]
		hinted := func(id eventlog.StreamID, key, digest byte) dbproxy.Write {
			w := bump(id)
			w.LikelyNew, w.Request = true, dbproxy.Request{Key: dbproxy.Hash{key}, Digest: dbproxy.Hash{digest}}
			return w
		}
		write := func(w dbproxy.Write) dbproxy.Outcome { return shard.Write(t.Context(), w)[0] }

		testenv.OK(t, write(hinted(1, 1, 1)).Err)
		testenv.Equal(t, "a retry is replayed", write(hinted(2, 1, 1)).Replayed, true)
		testenv.Equal(t, "another body is refused", errors.Is(write(hinted(2, 1, 2)).Err, dbproxy.ErrRequestReused), true)
		testenv.Equal(t, "versions of a stored archive", len(write(hinted(1, 2, 1)).Result), 2)

		refused := hinted(2, 1, 1)
		refused.MakeChange = func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) {
			return dbproxy.Change{}, errors.New("no")
		}
		testenv.Equal(t, "a receipt comes before a refusal", write(refused).Replayed, true)

		head, err := shard.Head(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "entries", head.Position, 2)
	})
}

func TestAJournalEntryThatIsLikelyNewIsStoredOnce(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		shard := dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}).Shards()[0]
		entry := func(key, digest byte) dbproxy.Write {
			return dbproxy.Write{
				LikelyNew: true, Request: dbproxy.Request{Key: dbproxy.Hash{key}, Digest: dbproxy.Hash{digest}},
				MakeChange: func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) {
					return dbproxy.Change{Journal: []byte{1}}, nil
				},
			}
		}
		testenv.Equal(t, "twice in a commit", shard.Write(t.Context(), entry(1, 1), entry(1, 1))[1].Replayed, true)
		outcomes := shard.Write(t.Context(), entry(2, 1), entry(1, 1))
		testenv.Equal(t, "the new one is replayed", outcomes[0].Replayed, false)
		testenv.Equal(t, "the old one is replayed", outcomes[1].Replayed, true)
		testenv.Is(t, shard.Write(t.Context(), entry(1, 2))[0].Err, dbproxy.ErrRequestReused)

		entries, _, err := dbproxy.ReadRows(t.Context(), shard, dbproxy.ScanColumn[int], "SELECT seq FROM journal WHERE shard = 0")
		testenv.OK(t, err)
		testenv.Equal(t, "entries", len(entries), 2)
	})
}

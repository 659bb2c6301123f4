package dbproxy

import (
	"context"
	"database/sql"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// ReceiptLife is how long a request is remembered.
const ReceiptLife = 25 * time.Hour

// Hash is a 128-bit digest.
type Hash [16]byte

// Request makes a write take effect once. The zero value makes no such promise.
type Request struct {
	Key    Hash // of who asks, of what, under which request id
	Digest Hash // of what is asked
}

// ErrRequestReused refuses a request id that came before with another body.
var ErrRequestReused = fault.New(fault.Conflict, "REQUEST_ID_REUSED",
	"this id was already used for a different request; give each request an id of its own")

type receipt struct {
	Request
	sequence eventlog.Sequence
	result   []byte
}

// answer returns the outcome of a request that has the receipt's key.
func (r receipt) answer(request Request) Outcome {
	if r.Digest != request.Digest {
		return Outcome{Err: ErrRequestReused}
	}
	return Outcome{Result: r.result, Replayed: true}
}

// selectReceipts asks for an order only to steer SQLite, which would otherwise read all of the shard's receipts.
func (s *Shard) selectReceipts(into map[Hash]receipt, keys [][]byte) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			r           receipt
			key, digest []byte
		)
		err := rows.Scan(&key, &digest, &r.result)
		copy(r.Key[:], key)
		copy(r.Digest[:], digest)
		into[r.Key] = r
		return err
	}, "SELECT request, digest, result FROM receipts WHERE shard = ? AND request IN ? ORDER BY request", s.number, sqldb.Blobs(keys))
}

func (t *Tx) putReceipt(r receipt) {
	t.Insert(receiptsTable, t.head.Shard, r.sequence, r.Key[:], r.Digest[:], t.head.Now, append([]byte{}, r.result...))
}

func (s *Shard) expireReceipts(ctx context.Context) {
	for retry.Sleep(ctx, time.Minute) == nil {
		if err := s.TrimReceipts(ctx, ReceiptLife); err != nil && ctx.Err() == nil {
			s.log.Warn("old receipts were not removed", "error", err)
		}
	}
}

// TrimReceipts forgets the requests older than age, a few at a time so that writes hardly wait.
func (s *Shard) TrimReceipts(ctx context.Context, age time.Duration) error {
	const chunk = 500
	type stamp struct {
		sequence eventlog.Sequence
		time     eventlog.Time
	}
	for more := true; more; {
		oldest, head, err := ReadRows(ctx, s, func(rows *sql.Rows, r *stamp) error { return rows.Scan(&r.sequence, &r.time) },
			"SELECT seq, time FROM receipts WHERE shard = ? ORDER BY seq LIMIT ?", s.number, chunk)
		expired := 0
		for expired < len(oldest) && oldest[expired].time.Add(age) <= head.Now {
			expired++
		}
		if err != nil || expired == 0 {
			return err
		}
		err = s.Transact(ctx, noQueries, func(t *Tx) error {
			t.Queue("DELETE FROM receipts WHERE shard = ? AND seq <= ?", s.number, oldest[expired-1].sequence)
			return nil
		})
		if err != nil {
			return err
		}
		more = expired == chunk
	}
	return nil
}

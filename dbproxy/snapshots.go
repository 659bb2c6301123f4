package dbproxy

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Stored is what a shard holds of one stream, beside its log. It is zero for a stream that does not exist.
type Stored struct {
	Position eventlog.Position // of its last entry
	eventlog.Snapshot
	Totals Totals
	Texts  eventlog.Texts // those of Refs, and perhaps others

	textBytes int // of the texts of Refs
}

// Exists reports whether the stream is stored.
func (s Stored) Exists() bool { return s.Position != 0 }

// Bytes returns the size of the stream's texts and run, which are nearly all of it.
func (s Stored) Bytes() int { return s.textBytes + len(s.Run) }

// lacking returns those of Refs that are not in Texts.
func (s Stored) lacking() (refs []eventlog.Position) {
	for _, ref := range s.Refs {
		if s.Texts[ref] == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

var selectSnapshots = fmt.Sprintf("SELECT s.aid, s.kind, s.position, s.due, s.owner, s.bytes, s.refs, s.state, s.run, t.seq, t.imported, t.changed, t.%s"+
	" FROM snapshots s%[2]s LEFT JOIN totals t%[2]s ON t.shard = s.shard AND t.aid = s.aid WHERE s.shard = ? AND ",
	strings.ReplaceAll(sumColumns, ", ", ", t."), sqldb.Using("PRIMARY"))

// selectStored reads snapshots and totals in one statement, and so as of one
// moment. Their texts change only by a purge, and can be read afterwards.
func (s *Shard) selectStored(each func(eventlog.Stream, Stored), where string, args ...any) sqldb.Query {
	var (
		id, kind                    int64
		stored                      Stored
		refs                        sql.RawBytes
		sequence, imported, changed sql.NullInt64
		sums                        [len(Sums{})]sql.NullInt64
	)
	// Plain pointer types spare database/sql its reflection.
	into := []any{
		&id, &kind, (*int64)(&stored.Position), (*int64)(&stored.Due), (*int64)(&stored.Owner),
		&stored.textBytes, &refs, &stored.State, &stored.Run, &sequence, &imported, &changed,
	}
	for i := range sums {
		into = append(into, &sums[i])
	}
	return sqldb.Select(func(rows *sql.Rows) error {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		stream := eventlog.Stream{Kind: eventlog.KindNumber(kind), ID: eventlog.StreamID(id)}
		stored.Refs, stored.Totals = decodeRefs(refs), Totals{}
		if stream.Kind == KindWithTotals {
			stored.Totals = Totals{Sequence: eventlog.Sequence(sequence.Int64), Imported: imported.Int64 != 0, Changed: eventlog.Time(changed.Int64)}
			for i, sum := range sums {
				stored.Totals.Counts[i] = sum.Int64
			}
		}
		each(stream, stored)
		return nil
	}, selectSnapshots+where, append([]any{s.number}, args...)...)
}

func (tx *Tx) putSnapshot(stream eventlog.Stream, s *Stored, mustBeNew bool) {
	refs, textBytes := []byte{}, 0
	for _, ref := range s.Refs {
		refs, textBytes = binary.AppendUvarint(refs, uint64(ref)), textBytes+len(s.Texts[ref])
	}
	put := tx.Upsert
	if mustBeNew {
		put = tx.Insert
	}
	put(snapshotsTable, tx.head.Shard, stream.ID, s.Position, s.Due, textBytes, refs, s.State, append([]byte{}, s.Run...), stream.Kind, s.Owner)
}

// decodeRefs returns none if they are damaged. That stream then fails to load for lack of its texts, and the others do not.
func decodeRefs(encoded []byte) (refs []eventlog.Position) {
	for len(encoded) > 0 {
		ref, size := binary.Uvarint(encoded)
		if size <= 0 {
			return nil
		}
		refs, encoded = append(refs, eventlog.Position(ref)), encoded[size:]
	}
	return refs
}

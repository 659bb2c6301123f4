package dbproxy

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Key is the first column of a row's primary key after the shard's number: a
// position, a stream's id or a sequence. Several rows may share it.
type Key int64

// Every key lies in the range after MinKey and through MaxKey.
const (
	MinKey Key = math.MinInt64
	MaxKey Key = math.MaxInt64
)

// Row is a row's columns but the shard's number, in the same bytes on every
// engine: an integer is a varint, and any other value follows its length.
type Row []byte

// Key returns the row's key.
func (r Row) Key() Key {
	key, _ := binary.Varint(r)
	return Key(key)
}

// Patch says which rows a part of a table holds: these and no others. So it can
// be applied twice. The part is Keys, or if there are none, the range after
// After and through Through.
type Patch struct {
	Table          Table
	After, Through Key
	Keys           []Key // ascending
	Rows           []Row // in order of primary key
}

// Covers reports whether the patch decides the rows with a key.
func (p Patch) Covers(key Key) bool {
	if len(p.Keys) > 0 {
		_, found := slices.BinarySearch(p.Keys, key)
		return found
	}
	return p.After < key && key <= p.Through
}

// Size returns the bytes in the patch's rows.
func (p Patch) Size() (size int) {
	for _, row := range p.Rows {
		size += len(row)
	}
	return size
}

// where returns the condition that selects the patch's part.
func (p Patch) where(l *layout, shard idgen.Shard) (string, []any) {
	if len(p.Keys) > 0 {
		return " WHERE shard = ? AND " + l.key() + " IN ?", []any{shard, sqldb.List(p.Keys)}
	}
	return " WHERE shard = ? AND " + l.key() + " > ? AND " + l.key() + " <= ?", []any{shard, p.After, p.Through}
}

// selectRows reads up to limit rows of the patch's part.
func (l *layout) selectRows(each func(Row), shard idgen.Shard, part Patch, limit int) sqldb.Query {
	numbers, bytes := make([]int64, len(l.types)), make([]sql.RawBytes, len(l.types))
	into := make([]any, len(l.types))
	for i, kind := range l.types {
		into[i] = &bytes[i]
		if kind == integerColumn {
			into[i] = &numbers[i]
		}
	}
	var scratch []byte
	where, args := part.where(l, shard)
	return sqldb.Select(func(rows *sql.Rows) error {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		scratch = scratch[:0]
		for i, kind := range l.types {
			if kind == integerColumn {
				scratch = binary.AppendVarint(scratch, numbers[i])
			} else {
				scratch = append(binary.AppendVarint(scratch, int64(len(bytes[i]))), bytes[i]...)
			}
		}
		each(slices.Clone(scratch))
		return nil
	}, "SELECT "+strings.Join(l.columns, ", ")+" FROM "+l.Name+sqldb.Using("PRIMARY")+where+
		" ORDER BY "+strings.Join(l.Key[1:], ", ")+" LIMIT ?", append(args, limit)...)
}

// values appends a row's columns to into.
func (l *layout) values(into []any, row Row) ([]any, error) {
	for _, kind := range l.types {
		n, size := binary.Varint(row)
		if size <= 0 || kind != integerColumn && (n < 0 || n > int64(len(row)-size)) {
			return nil, fmt.Errorf("a row of %s is cut short", l.Name)
		}
		row = row[size:]
		switch kind {
		case integerColumn:
			into = append(into, n)
		case textColumn:
			into, row = append(into, string(row[:n])), row[n:]
		case blobColumn:
			into, row = append(into, []byte(row[:n])), row[n:]
		}
	}
	if len(row) > 0 {
		return nil, fmt.Errorf("a row of %s has too many columns", l.Name)
	}
	return into, nil
}

// overlaps reports whether two patches may decide the same row.
func (p Patch) overlaps(q Patch) bool {
	return p.Table == q.Table && (len(p.Keys)+len(q.Keys) > 0 || p.After < q.Through && q.After < p.Through)
}

// selectCut sets cut to the first eraseChunk rows of a range, if it has more.
func (l *layout) selectCut(cut *Patch, shard idgen.Shard, part Patch) sqldb.Query {
	where, args := part.where(l, shard)
	return sqldb.Select(func(rows *sql.Rows) error {
		*cut = part
		return rows.Scan(&cut.Through)
	}, "SELECT "+l.key()+" FROM "+l.Name+sqldb.Using("PRIMARY")+where+" ORDER BY "+l.key()+" LIMIT 1 OFFSET ?", append(args, eraseChunk)...)
}

package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
)

// With secure_delete, SQLite zeroes a row where it is when it is deleted. But when it moves rows
// between pages it can leave old copies in a page's unallocated space, which nothing short of
// VACUUM clears. This file zeroes that space, through the sqlite_dbpage table.
// The layout of a page is in section 1.6 of https://www.sqlite.org/fileformat2.html.

const (
	// firstRowPage follows page 1, which holds only the schema.
	firstRowPage = 2
	// wipeChunk is how many pages one statement reads.
	wipeChunk = 256
	// A page's first byte gives its type. Overflow and free-list pages begin with a
	// page number instead, whose first byte is 0 or 1 in a database of fewer pages than this.
	unambiguousPages = 1 << 25 // 128 GiB

	indexInteriorPage = 0x02
	indexLeafPage     = 0x0a
	tableLeafPage     = 0x0d
)

// wipePages zeroes the unallocated space of up to so many pages, from one on.
// It returns the page to go on from, or zero at the end of the database.
func (db *DB) wipePages(ctx context.Context, from, most int64) (next int64, err error) {
	var count int64
	if err := db.Read(ctx, Select(Into(&count), "SELECT page_count FROM pragma_page_count")); err != nil {
		return from, err
	}
	for next = from; next <= count; next += wipeChunk {
		if next-from >= most {
			return next, nil
		}
		if err := db.wipeRange(ctx, next, min(next+wipeChunk-1, count)); err != nil {
			return next, err
		}
	}
	return 0, nil
}

func (db *DB) wipeRange(ctx context.Context, first, last int64) error {
	var all, soiled []int64
	for number := first; number <= last; number++ {
		all = append(all, number)
	}
	err := db.Read(ctx, selectSoiled(all, func(number int64, _ []byte) { soiled = append(soiled, number) }))
	if err != nil || len(soiled) == 0 {
		return err
	}
	// They are read again under the write lock, so that no change to them is undone.
	return db.Write(ctx, func(tx *Tx) error {
		return tx.Read(ctx, selectSoiled(soiled, func(number int64, page []byte) {
			page = bytes.Clone(page)
			clear(unallocated(page))
			tx.Queue("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page, number)
		}))
	})
}

// selectSoiled finds those of the pages whose unallocated space is not all zero. It finds none where
// a page's type cannot be told: in a vast database, or in one that somebody has given auto_vacuum's pointer maps.
func selectSoiled(numbers []int64, each func(number int64, page []byte)) Query {
	return Select(func(rows *sql.Rows) error {
		var (
			number int64
			page   sql.RawBytes
		)
		if err := rows.Scan(&number, &page); err != nil {
			return err
		}
		if space := unallocated(page); bytes.Count(space, []byte{0}) < len(space) {
			each(number, page)
		}
		return nil
	}, "SELECT pgno, data FROM sqlite_dbpage WHERE pgno IN ?"+
		" AND (SELECT page_count FROM pragma_page_count) < ? AND (SELECT auto_vacuum FROM pragma_auto_vacuum) = 0", List(numbers), unambiguousPages)
}

// unallocated returns the space between the cell pointers and the cells of a page that holds rows, and nothing for any other.
func unallocated(page []byte) []byte {
	var header int
	switch page[0] {
	case tableLeafPage, indexLeafPage:
		header = 8
	case indexInteriorPage:
		header = 12
	default:
		return nil
	}
	cells, end := int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	start := header + 2*cells
	if start > end || end > len(page) {
		return nil
	}
	return page[start:end]
}

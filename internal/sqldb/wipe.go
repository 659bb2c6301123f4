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
	// wipeChunk is how many pages one statement reads.
	wipeChunk = 256
	// A page's first byte gives its type. Overflow and free-list pages begin with a
	// page number instead, whose first byte is 0 or 1 in a database of fewer pages than this.
	unambiguousPages = 1 << 25 // 128 GiB

	indexInteriorPage = 0x02
	indexLeafPage     = 0x0a
	tableLeafPage     = 0x0d
)

// wipeUnallocated reads the whole database, zeroes the unallocated space of its pages, and reports whether it had to.
func (db *DB) wipeUnallocated(ctx context.Context) (wiped bool, err error) {
	var count int64
	if err := db.Read(ctx, Select(Into(&count), "SELECT page_count FROM pragma_page_count")); err != nil {
		return false, err
	}
	for first := int64(2); first <= count; first += wipeChunk { // Page 1 holds only the schema.
		var chunk, soiled []int64
		for number := first; number < first+wipeChunk && number <= count; number++ {
			chunk = append(chunk, number)
		}
		if err := db.Read(ctx, selectSoiled(chunk, func(number int64, _ []byte) { soiled = append(soiled, number) })); err != nil {
			return false, err
		}
		if len(soiled) == 0 {
			continue
		}
		// They are read again under the write lock, so that no change to them is undone.
		err := db.Write(ctx, func(tx *Tx) error {
			return tx.Read(ctx, selectSoiled(soiled, func(number int64, page []byte) {
				page = bytes.Clone(page)
				clear(unallocated(page))
				tx.Queue("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page, number)
			}))
		})
		if err != nil {
			return false, err
		}
		wiped = true
	}
	return wiped, nil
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

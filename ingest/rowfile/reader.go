// Package rowfile reads import files (CSV, TSV, JSON, JSONL and xlsx) and writes
// exports that read back to the same fields.
//
// Text is kept exactly. A value that could mean two things is refused, never
// guessed, and no state or visibility that a file gives is dropped on the way to
// "public". A bad row costs only itself. Field limits are left to the server.
package rowfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/fault"
)

// Options say how to read a file. The zero value suits an export.
type Options struct {
	Map      map[Field]string // the column that feeds a field
	Set      map[Field]string // the value of a field in every row; "" leaves it out
	Timezone *time.Location   // of times that name no zone; nil is UTC
	Encoding string           // of text with no byte-order mark; "" is UTF-8
}

// Row is one row of a file. Exactly one of Archive and Err is set.
type Row struct {
	Line    int // where the row starts, from 1
	Archive *apiv1.ImportRow
	Err     error
}

// record is a row whose cells have found their columns but are not yet parsed.
type record struct {
	line  int
	item  int // the place in a JSON array, which may be all on one line
	cells []cell
	err   error
}

type cell struct {
	column *column
	text   string
	json   bool // text is a JSON array or object
	null   bool // JSON's, which leaves a field out where an empty text would clear it
}

// source yields the records of one format. A record is valid until the next call.
type source interface {
	next() (record, error)
}

// Reader streams the rows of one file. Only BytesRead may be called concurrently.
type Reader struct {
	input   countingReader
	size    int64
	layout  *layout
	source  source
	closers []io.Closer
	err     error
}

// Open opens the file at path, or standard input for "-", and finds its format
// and its columns. It fails if the options or the columns could give no row.
func Open(path string, opts Options) (*Reader, error) {
	if path == "-" {
		return newReader(os.Stdin, "", opts)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := newReader(file, filepath.Ext(path), opts)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		r.size = info.Size()
	}
	r.closers = append(r.closers, file)
	return r, nil
}

func newReader(input io.Reader, extension string, opts Options) (*Reader, error) {
	layout, err := newLayout(opts)
	if err != nil {
		return nil, err
	}
	r := &Reader{input: countingReader{from: input}, size: -1, layout: layout}
	if r.source, err = r.openSource(extension, cmp.Or(opts.Encoding, "utf-8")); err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// openSource goes by content, since standard input has no name and names mislead.
func (r *Reader) openSource(extension, encoding string) (source, error) {
	input := bufio.NewReader(&r.input)
	magic, err := input.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.Equal(magic, []byte("PK\x03\x04")):
		book, err := openWorkbook(input)
		if err != nil {
			return nil, err
		}
		r.closers = append(r.closers, book)
		return book.table(r.layout)
	case bytes.Equal(magic, []byte("\xd0\xcf\x11\xe0")):
		return nil, badFile("this is an xls file or has a password; save it as xlsx or CSV with no password")
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return nil, badFile("this file is compressed; pipe it through gunzip and import -")
	}
	text, err := newWindow(input, encoding)
	if err != nil {
		return nil, err
	}
	r.layout.transcoded = text.transcoded
	if jsonStart.MatchString(text.text) || slices.Contains([]string{".json", ".jsonl", ".ndjson"}, strings.ToLower(extension)) {
		return openJSON(text, r.layout)
	}
	return openDelimited(text, r.layout)
}

// Next returns the next row, good or bad. Its error is io.EOF after the last row,
// or a fault of the whole file, after which there are no more rows.
func (r *Reader) Next() (Row, error) {
	if r.err != nil {
		return Row{}, r.err
	}
	var rec record
	if rec, r.err = r.source.next(); r.err != nil {
		return Row{}, r.err
	}
	row := Row{Line: rec.line, Err: rec.err}
	if row.Err == nil {
		row.Archive, row.Err = r.layout.build(rec.cells)
	}
	if row.Err != nil && rec.item > 0 {
		row.Err = fmt.Errorf("item %d: %w", rec.item, row.Err)
	}
	return row, nil
}

// Ignored returns the columns that feed no field. It is complete only after the last row.
func (r *Reader) Ignored() []string { return slices.Clone(r.layout.ignored) }

// Unread returns those of Ignored that could say that an archive is hidden, as any can whose meaning is not known.
func (r *Reader) Unread() []string { return r.layout.unreadNames() }

// SetsState reports whether the options give every row its state.
func (r *Reader) SetsState() bool { return r.layout.isSet("state") }

// BytesRead returns how much of the file has been taken in, which runs ahead of the rows.
func (r *Reader) BytesRead() int64 { return r.input.count.Load() }

// Size returns the file's length in bytes, or -1 for standard input or a pipe.
func (r *Reader) Size() int64 { return r.size }

// Close releases the file and any temporary files. Standard input stays open.
func (r *Reader) Close() error {
	var first error
	for _, closer := range r.closers {
		first = cmp.Or(first, closer.Close())
	}
	r.closers = nil
	return first
}

type countingReader struct {
	from  io.Reader
	count atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.count.Add(int64(n))
	return n, err
}

func badFile(format string, args ...any) error {
	return fault.New(fault.Invalid, "INVALID_FILE", format, args...)
}

package ingest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/rowfile"
)

// Spool holds a file's rows on disk until the last has been read. Only then is it
// known which row counts for an archive, and an earlier one must never be stored:
// it may be public where the last is private.
//
// It takes eight bytes of memory a row, and a map entry for each repeated archive.
type Spool struct {
	file      *os.File
	rows      int
	last      map[identity]int // by archive that is named more than once, the row that counts
	contested bool
}

// Row is a row of a spool.
type Row struct {
	rowfile.Row
	// Superseded marks a valid row that a later one replaces.
	Superseded bool
}

const spoolBuffer = 256 << 10

// NewSpool reads all of rows into a temporary file.
func NewSpool(ctx context.Context, rows iter.Seq[rowfile.Row]) (*Spool, error) {
	file, err := os.CreateTemp("", "gaojian-import-")
	if err != nil {
		return nil, errSpool(err)
	}
	// Where an open file can lose its name, even a killed process leaves no rows behind.
	_ = os.Remove(file.Name())
	s := &Spool{file: file, last: map[identity]int{}}
	aids, err := s.fill(ctx, rows)
	if err == nil {
		err = s.findLast(ctx, repeated(aids))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func errSpool(err error) error {
	return fmt.Errorf("keep the rows in a temporary file (TMPDIR names its directory): %w", err)
}

// A record is a header and a body: an encoded row, or the cause of a bad one.
type spoolHeader struct {
	Line, Size uint64
	Bad        bool
}

func (s *Spool) fill(ctx context.Context, rows iter.Seq[rowfile.Row]) (aids []idgen.AID, err error) {
	out := bufio.NewWriterSize(s.file, spoolBuffer)
	var body []byte
	for row := range rows {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if row.Err == nil {
			body, row.Err = proto.MarshalOptions{}.MarshalAppend(body[:0], row.Archive)
		}
		if row.Err == nil {
			aids = append(aids, identityOf(row.Archive).aid)
		} else {
			body = append(body[:0], row.Err.Error()...)
		}
		// A failed write is reported by the next too.
		_ = binary.Write(out, binary.LittleEndian, spoolHeader{Line: uint64(row.Line), Size: uint64(len(body)), Bad: row.Err != nil})
		if _, err := out.Write(body); err != nil {
			return nil, errSpool(err)
		}
		s.rows++
	}
	if err := out.Flush(); err != nil {
		return nil, errSpool(err)
	}
	return aids, nil
}

// repeated returns, in order, the aids that occur more than once.
func repeated(aids []idgen.AID) (found []idgen.AID) {
	slices.Sort(aids)
	for i := 1; i < len(aids); i++ {
		if aids[i] == aids[i-1] && (i == 1 || aids[i] != aids[i-2]) {
			found = append(found, aids[i])
		}
	}
	return found
}

func (s *Spool) findLast(ctx context.Context, aids []idgen.AID) error {
	if len(aids) == 0 {
		return nil
	}
	owners := make([]int64, len(aids))
	return s.read(ctx, func(n int, row rowfile.Row) error {
		if row.Err != nil {
			return nil //nolint:nilerr // Each reports a bad row.
		}
		id := identityOf(row.Archive)
		if i, found := slices.BinarySearch(aids, id.aid); found && valid(row.Archive) {
			s.contested = s.contested || owners[i] != 0 && owners[i] != id.mid
			s.last[id], owners[i] = n, id.mid
		}
		return nil
	})
}

func valid(row *apiv1.ImportRow) bool {
	_, err := Order(command.Call{}, row)
	return err == nil
}

// Len returns the number of rows.
func (s *Spool) Len() int { return s.rows }

// Ordered reports whether rows must be loaded in their order, because two creators
// claim one aid and the first is to have it. Otherwise any order gives the same archives.
func (s *Spool) Ordered() bool { return s.contested }

// Each calls each with every row in turn, until it fails.
func (s *Spool) Each(ctx context.Context, each func(Row) error) error {
	return s.read(ctx, func(n int, row rowfile.Row) error {
		superseded := len(s.last) > 0 && row.Err == nil && n < s.last[identityOf(row.Archive)] && valid(row.Archive)
		return each(Row{Row: row, Superseded: superseded})
	})
}

func (s *Spool) read(ctx context.Context, each func(n int, row rowfile.Row) error) error {
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return errSpool(err)
	}
	in := bufio.NewReaderSize(s.file, spoolBuffer)
	var body []byte
	for n := 0; n < s.rows && ctx.Err() == nil; n++ {
		var header spoolHeader
		if err := binary.Read(in, binary.LittleEndian, &header); err != nil {
			return errSpool(err)
		}
		body = slices.Grow(body[:0], int(header.Size))[:header.Size]
		_, err := io.ReadFull(in, body)
		row := rowfile.Row{Line: int(header.Line)}
		if header.Bad {
			row.Err = errors.New(string(body))
		} else if err == nil {
			row.Archive = new(apiv1.ImportRow)
			err = proto.Unmarshal(body, row.Archive)
		}
		if err != nil {
			return errSpool(err)
		}
		if err := each(n, row); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Close removes the temporary file.
func (s *Spool) Close() error {
	defer os.Remove(s.file.Name()) // On most systems it is gone already.
	return s.file.Close()
}

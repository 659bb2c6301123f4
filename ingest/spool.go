package ingest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

// Spool holds a file's rows on disk until the last has been read. Only then is it
// known what an archive's rows come to, and an earlier one must never be stored alone:
// it may be public where the last is private.
//
// It takes eight bytes of memory a row, and a map entry for each repeated archive.
type Spool struct {
	file      *os.File
	rows      int
	repeats   map[identity][]int64 // by archive that is named more than once, the offsets of its valid rows
	contested bool
}

// Row is a row of a spool.
type Row struct {
	rowfile.Row
	// Superseded marks a valid row that a later one has taken in.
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
	s := &Spool{file: file, repeats: map[identity][]int64{}}
	aids, err := s.fill(ctx, rows)
	if err == nil {
		err = s.findRepeats(ctx, repeated(aids))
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

func (s *Spool) findRepeats(ctx context.Context, aids []idgen.AID) error {
	if len(aids) == 0 {
		return nil
	}
	owners := make([]int64, len(aids))
	return s.read(ctx, func(offset int64, row rowfile.Row) error {
		if row.Err != nil {
			return nil //nolint:nilerr // Each reports a bad row.
		}
		id := identityOf(row.Archive)
		if i, found := slices.BinarySearch(aids, id.aid); found && valid(row.Archive) {
			s.contested = s.contested || owners[i] != 0 && owners[i] != id.mid
			s.repeats[id], owners[i] = append(s.repeats[id], offset), id.mid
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

// Each calls each with every row in turn, until it fails. An archive's last valid row comes joined with its earlier ones.
func (s *Spool) Each(ctx context.Context, each func(Row) error) error {
	return s.read(ctx, func(offset int64, row rowfile.Row) error {
		if len(s.repeats) == 0 || row.Err != nil {
			return each(Row{Row: row})
		}
		offsets := s.repeats[identityOf(row.Archive)]
		at, valid := slices.BinarySearch(offsets, offset)
		if !valid || at < len(offsets)-1 {
			return each(Row{Row: row, Superseded: valid})
		}
		var err error
		if row.Archive, err = s.joinAt(ctx, offsets); err != nil {
			return err
		}
		return each(Row{Row: row})
	})
}

func (s *Spool) joinAt(ctx context.Context, offsets []int64) (joined *apiv1.ImportRow, err error) {
	for _, offset := range offsets {
		row, _, err := readRecord(io.NewSectionReader(s.file, offset, math.MaxInt64-offset))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if joined == nil {
			joined = row.Archive
		} else {
			joined = join(joined, row.Archive)
		}
	}
	return joined, nil
}

func (s *Spool) read(ctx context.Context, each func(offset int64, row rowfile.Row) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, math.MaxInt64), spoolBuffer)
	var offset int64
	for n := 0; n < s.rows && ctx.Err() == nil; n++ {
		row, size, err := readRecord(in)
		if err != nil {
			return err
		}
		if err := each(offset, row); err != nil {
			return err
		}
		offset += size
	}
	return ctx.Err()
}

// readRecord returns the next row, and the bytes that its record takes.
func readRecord(in io.Reader) (row rowfile.Row, size int64, err error) {
	var header spoolHeader
	if err := binary.Read(in, binary.LittleEndian, &header); err != nil {
		return row, 0, errSpool(err)
	}
	body := make([]byte, header.Size)
	if _, err := io.ReadFull(in, body); err != nil {
		return row, 0, errSpool(err)
	}
	row.Line, size = int(header.Line), int64(binary.Size(header)+len(body))
	if header.Bad {
		row.Err = errors.New(string(body))
		return row, size, nil
	}
	row.Archive = new(apiv1.ImportRow)
	if err := proto.Unmarshal(body, row.Archive); err != nil {
		return row, 0, errSpool(err)
	}
	return row, size, nil
}

// Close removes the temporary file.
func (s *Spool) Close() error {
	defer os.Remove(s.file.Name()) // On most systems it is gone already.
	return s.file.Close()
}

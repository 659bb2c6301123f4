// Package backup copies a store to a file while it serves, and back: all of it, a
// lost shard or a lost control database.
//
// Each shard in a backup is exactly as it was at one commit. A restore writes
// nothing until every file has been checked, lets nobody see a half-filled shard,
// and begins a new era.
//
// A file is a line that names the format, a zstd stream of gob records, the
// manifest as JSON, the manifest's length in four bytes, and the SHA-256 of all that.
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	magic       = "gaojian backup 1\n"
	lengthSize  = 4
	maxManifest = 1 << 20
)

// ID names one backup.
type ID string

// Manifest says what a backup holds.
type Manifest struct {
	ID     ID `json:"id"`
	Parent ID `json:"parent,omitempty"` // the backup that this one continues
	control.Record
	// Adopting means that a legacy database shared the archives.
	Adopting bool                       `json:"adopting,omitempty"`
	Shards   []ShardEnd                 `json:"shards"`
	Columns  map[dbproxy.Table][]string `json:"columns"`
}

// ShardEnd is the commit as of which a backup has a shard. An incremental backup goes on from there.
type ShardEnd struct {
	dbproxy.Point
	Era   eventlog.Era `json:"era"`
	Check uint32       `json:"check"` // the fingerprint of the log's entry at the position
	// MinVersion is the lowest version of the program that understands the shard's rows.
	MinVersion eventlog.ProgramVersion `json:"min_version,omitempty"`
}

// record is a patch of one shard. Its field names are part of the format.
type record struct {
	Shard idgen.Shard
	Patch dbproxy.Patch
}

// writer writes a file. Several shards may add to it at once.
type writer struct {
	out        io.Writer // which feeds sum
	sum        hash.Hash
	compressor *zstd.Encoder

	mu      sync.Mutex
	records *gob.Encoder
}

func newWriter(out io.Writer) (w *writer, err error) {
	w = &writer{sum: sha256.New()}
	w.out = io.MultiWriter(out, w.sum)
	if _, err := io.WriteString(w.out, magic); err != nil {
		return nil, err
	}
	// Without goroutines of its own, an abandoned compressor leaves nothing behind.
	w.compressor, err = zstd.NewWriter(w.out, zstd.WithEncoderConcurrency(1))
	w.records = gob.NewEncoder(w.compressor)
	return w, err
}

func (w *writer) add(shard idgen.Shard, patch dbproxy.Patch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.records.Encode(record{Shard: shard, Patch: patch})
}

func (w *writer) finish(manifest Manifest) error {
	text, err := json.Marshal(manifest)
	if err := errors.Join(err, w.compressor.Close()); err != nil {
		return err
	}
	if _, err := w.out.Write(binary.BigEndian.AppendUint32(text, uint32(len(text)))); err != nil {
		return err
	}
	_, err = w.out.Write(w.sum.Sum(nil))
	return err
}

// File is a backup whose checksum has been found right.
type File struct {
	Manifest
	Name string // for messages

	file        *os.File
	whole, body *io.SectionReader
	progress    io.Writer // is given the body as it is read
}

// Open reads a whole backup to check it.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f, err := Check(file, path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// Check is Open for a file that is open already.
func Check(file *os.File, name string) (*File, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	damaged := fault.New(fault.Invalid, "BACKUP_DAMAGED", "%s is damaged or cut short: its checksum is wrong; use another copy", name)
	start := make([]byte, len(magic))
	if _, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var tail [lengthSize + sha256.Size]byte
	end := size - int64(len(tail))
	switch {
	case string(start) != magic:
		return nil, fault.New(fault.Invalid, "NOT_A_BACKUP", "%s is not a backup that this version of gaojian can read, or its start is damaged", name)
	case end < int64(len(magic)):
		return nil, damaged
	}

	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, end+lengthSize)); err != nil {
		return nil, err
	}
	if _, err := file.ReadAt(tail[:], end); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(tail[:]))
	bodySize := end - length - int64(len(magic))
	if !bytes.Equal(sum.Sum(nil), tail[lengthSize:]) || length > maxManifest || bodySize < 0 {
		return nil, damaged
	}
	f := &File{Name: name, file: file, progress: io.Discard, whole: io.NewSectionReader(file, 0, size), body: io.NewSectionReader(file, int64(len(magic)), bodySize)}
	if err := json.NewDecoder(io.NewSectionReader(file, end-length, length)).Decode(&f.Manifest); err != nil || len(f.Shards) == 0 {
		return nil, damaged.Because(err)
	}
	return f, nil
}

// Bytes returns the file as it is stored.
func (f *File) Bytes() io.Reader { return io.NewSectionReader(f.whole, 0, f.whole.Size()) }

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

func (f *File) records(each func(record) error) error {
	body, err := zstd.NewReader(io.TeeReader(io.NewSectionReader(f.body, 0, f.body.Size()), f.progress))
	if err != nil {
		return err
	}
	defer body.Close()
	for records := gob.NewDecoder(body); ; {
		var r record
		if err := records.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read %s: %w", f.Name, err)
		}
		if widen, known := r.Patch.Table.Widen(f.Columns[r.Patch.Table]); known {
			for i, row := range r.Patch.Rows {
				r.Patch.Rows[i] = widen(row)
			}
		}
		if err := each(r); err != nil {
			return err
		}
	}
}

package backup

import (
	"errors"
	"io"
	"slices"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
)

// Chain is a full backup and the incremental ones that follow it, oldest first.
type Chain []*File

// OpenChain checks the files, which may be named in any order.
func OpenChain(paths ...string) (Chain, error) {
	var files Chain
	for _, path := range paths {
		f, err := Open(path)
		if err != nil {
			return nil, errors.Join(err, files.Close())
		}
		files = append(files, f)
	}
	chain, err := Link(files)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return chain, nil
}

// Link puts files in order, and refuses any set but one whole chain that this version can restore.
func Link(files []*File) (chain Chain, err error) {
	broken := func(format string, args ...any) error {
		return fault.New(fault.Invalid, "BROKEN_CHAIN", format+"; give one full backup, and every incremental one from there on", args...)
	}
	if len(files) == 0 {
		return nil, broken("there are no files")
	}
	for rest, last := slices.Clone(files), ID(""); len(rest) > 0; {
		next := slices.IndexFunc(rest, func(f *File) bool { return f.Parent == last })
		switch {
		case next >= 0:
			chain, last = append(chain, rest[next]), rest[next].ID
			rest = slices.Delete(rest, next, next+1)
		case last == "":
			return nil, broken("%s is incremental", rest[0].Name)
		default:
			return nil, broken("%s does not continue %s", rest[0].Name, chain.Last().Name)
		}
	}
	for _, f := range chain {
		if slices.ContainsFunc(f.Shards, func(end ShardEnd) bool { return end.MinVersion > eventlog.ThisProgram }) {
			return nil, fault.New(fault.Precondition, "BACKUP_SCHEMA_DIFFERS", "%s holds facts from a later version of gaojian; restore with that version", f.Name)
		}
		for table, columns := range f.Columns {
			if _, known := table.Widen(columns); !known {
				return nil, fault.New(fault.Precondition, "BACKUP_SCHEMA_DIFFERS",
					"the table %s in %s is from a later version of gaojian; restore with that version", table, f.Name)
			}
		}
	}
	return chain, nil
}

// Last returns the backup whose state the chain restores.
func (c Chain) Last() *File { return c[len(c)-1] }

// Size returns the bytes in all the files.
func (c Chain) Size() (size int64) {
	for _, f := range c {
		size += f.whole.Size()
	}
	return size
}

// Watch has a restore copy what it reads to progress.
func (c Chain) Watch(progress io.Writer) {
	for _, f := range c {
		f.progress = progress
	}
}

// Close closes every file.
func (c Chain) Close() error {
	errs := make([]error, len(c))
	for i, f := range c {
		errs[i] = f.Close()
	}
	return errors.Join(errs...)
}

package mapping

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gaojian/gaojian/ingest/rowfile"
	"github.com/gaojian/gaojian/internal/fault"
)

// Layout is a mapping that has been checked against the live schema.
type Layout struct {
	mapping Mapping
	zone    *time.Location
	archive *Bound
	video   *Bound  // nil if there is no such table
	codecs  []codec // the archive table's fields, but for its ids and its soft delete
}

// Bound is a live table with its mapping.
type Bound struct {
	Table
	// AID is the column that names a row's archive, and Key the one that names the row.
	AID, Key Column

	fields  []Field // in the order selected
	columns map[Field]Column
	codes   map[Field]codebook
}

// codebook translates between a column's values and the numbers of an enum.
type codebook struct {
	values map[string]int32
	codes  map[int32]string
}

// ErrUnfit matches the fault of a mapping that does not fit the live schema.
var ErrUnfit = fault.New(fault.Precondition, "MAPPING_UNFIT", "the mapping does not fit the database")

// Bind checks a mapping against the live schema. Its fault names everything that is wrong.
func Bind(ctx context.Context, on Session, m Mapping) (*Layout, error) {
	return bindLayout(ctx, on, m, AID, MID, Title)
}

// BindAccess is Bind for only the fields that say whose an archive is and who may see it.
// It still works after a change to any other column.
func BindAccess(ctx context.Context, on Session, m Mapping) (*Layout, error) {
	access := TableMapping{Table: m.Archive.Table, Columns: map[Field]string{}, Codes: map[Field]Codes{}}
	for _, field := range []Field{AID, MID, State, Visibility, Deleted, PublishAt} {
		if column, mapped := m.Archive.Columns[field]; mapped {
			access.Columns[field] = column
		}
		if codes, coded := m.Archive.Codes[field]; coded {
			access.Codes[field] = codes
		}
	}
	m.Archive, m.Video = access, nil
	return bindLayout(ctx, on, m, AID, MID)
}

func bindLayout(ctx context.Context, on Session, m Mapping, required ...Field) (*Layout, error) {
	schema, err := Describe(ctx, on)
	if err != nil {
		return nil, err
	}
	var bad complaints
	l := &Layout{mapping: m}
	if l.zone, err = m.zone(); err != nil {
		bad.add("%v", err)
	}
	l.archive = bind(&bad, schema, m.Archive, append(rowfile.Fields(), Deleted), required...)
	sources := 0
	if m.Video != nil {
		l.video, sources = bind(&bad, schema, *m.Video, append(slices.Collect(maps.Keys(videoColumns)), Deleted), CID, AID), 1
	}
	for _, field := range l.archive.fields {
		if field == Parts || field == Duration {
			sources++
		}
		if field != AID && field != BVID && field != Deleted {
			l.codecs = append(l.codecs, l.codec(field, l.archive.columns[field]))
		}
	}
	if sources > 1 {
		bad.add("the parts come from more than one of the video table, parts and duration_seconds; keep one")
	}
	if len(bad) > 0 {
		return nil, fault.New(ErrUnfit.Code, ErrUnfit.Reason, "%s: %s", ErrUnfit.Message, strings.Join(bad, "; "))
	}
	return l, nil
}

type complaints []string

func (c *complaints) add(format string, args ...any) { *c = append(*c, fmt.Sprintf(format, args...)) }

// bind checks one table. The first of the required fields is its key.
func bind(bad *complaints, schema Schema, m TableMapping, known []Field, required ...Field) *Bound {
	b := &Bound{Table: schema[m.Table], columns: map[Field]Column{}, codes: map[Field]codebook{}}
	if b.Name == "" {
		bad.add("there is no table %q, or the user lacks the SELECT privilege on it", m.Table)
		return b
	} else if b.Engine != "InnoDB" {
		bad.add("%s has the engine %s, and consistent reads need InnoDB", b.Name, b.Engine)
	}
	for _, field := range required {
		if m.Columns[field] == "" {
			bad.add("no column of %s is mapped to %s", b.Name, field)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(m.Columns)) {
		switch c, exists := b.column(m.Columns[field]); {
		case !slices.Contains(known, field):
			bad.add("%s is not a field of %s; the fields are %v", field, b.Name, slices.Sorted(slices.Values(known)))
		case !exists:
			bad.add("%s has no column %q for %s", b.Name, m.Columns[field], field)
		case slices.Contains(slices.Collect(maps.Values(b.columns)), c):
			bad.add("%s is mapped to more than one field", c)
		case (field == AID || field == CID) && c.Bits() == 0:
			bad.add("%s must be an integer to be the %s", c, field)
		case field == required[0] && !c.Unique:
			bad.add("%s needs a primary or unique key of its own", c)
		case field == AID && !c.Indexed:
			bad.add("%s needs an index that starts with it", c)
		default:
			b.fields, b.columns[field] = append(b.fields, field), c
			if field == State || field == Visibility || field == Copyright || field == Deleted && (m.Codes[field] != nil || !c.numeric() && !c.temporal()) {
				b.codes[field] = bindCodes(bad, field, c, m.Codes[field])
			}
		}
	}
	for field := range m.Codes {
		if m.Columns[field] == "" || len(words(field)) == 0 {
			bad.add("%s has codes for %s, which is not mapped or takes none", b.Name, field)
		}
	}
	b.AID, b.Key = b.columns[AID], b.columns[required[0]]
	return b
}

func bindCodes(bad *complaints, field Field, c Column, codes Codes) codebook {
	book, numbers := codebook{values: map[string]int32{}, codes: map[int32]string{}}, map[string]int32{}
	for n, word := range words(field) {
		numbers[word] = n
	}
	choices := slices.Sorted(maps.Keys(numbers))
	for _, word := range slices.Sorted(maps.Keys(codes)) {
		n, known := numbers[word]
		if !known {
			bad.add("the codes %v of %s are listed as %s; in a file from `gaojian legacy draft`, put each under one of %v", codes[word], c, word, choices)
			return book
		}
		for _, code := range slices.Backward(codes[word]) {
			if _, repeated := book.values[code]; repeated {
				bad.add("the code %q of %s is listed twice", code, c)
			}
			book.values[code], book.codes[n] = n, code
		}
	}
	if len(book.codes) == 0 || field == Deleted && len(book.codes) < len(numbers) {
		bad.add("%s needs codes for %v", c, choices)
	}
	return book
}

func (b *Bound) has(field Field) bool {
	_, mapped := b.columns[field]
	return mapped
}

// Tables returns the archive table and then the video table, if there is one.
func (l *Layout) Tables() []*Bound {
	if l.video == nil {
		return []*Bound{l.archive}
	}
	return []*Bound{l.archive, l.video}
}

// HasCounts reports whether any counter is mapped.
func (l *Layout) HasCounts() bool { return slices.ContainsFunc(l.archive.fields, isCounter) }

func isCounter(field Field) bool { return strings.HasPrefix(string(field), "counts.") }

// NarrowColumns returns the id columns that a wide id would overflow.
func (l *Layout) NarrowColumns() (narrow []Column) {
	for _, t := range l.Tables() {
		for _, c := range slices.Compact([]Column{t.Key, t.AID}) {
			if c.Narrow() {
				narrow = append(narrow, c)
			}
		}
	}
	return narrow
}

package rowfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// headerSearchRows is how many rows may stand above the header.
const headerSearchRows = 50

// grid is rows of cells: a delimited file or a worksheet.
type grid interface {
	nextRow() (gridRow, error)
}

type gridRow struct {
	line   int
	cells  []string // valid until the next row is read
	sparse bool     // empty cells at the end are left out
	err    error
}

// header is a row that may name the columns.
type header struct {
	line  int
	names []string
	fit   int
}

func (h header) beats(other header) bool {
	if h.fit == 0 && other.fit == 0 {
		// No field is named, so the widest row makes the most useful error.
		return len(h.names) > len(other.names)
	}
	return h.fit > other.fit
}

func findHeader(g grid, l *layout) (header, error) {
	var best header
	for seen := 0; seen <= headerSearchRows; {
		row, err := g.nextRow()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return header{}, err
		}
		if blank(row.cells) {
			continue
		}
		seen++
		if h := (header{row.line, slices.Clone(row.cells), l.fit(row.cells)}); h.beats(best) {
			best = h
		}
	}
	return best, nil
}

// table is the rows of a grid that stand below its header.
type table struct {
	grid    grid
	header  header
	columns []*column
	unnamed *column // for cells beyond the header
	needed  int     // how many cells reach the last column that feeds a field
	guarded bool    // the file is an export, whose text is guarded from spreadsheets
	cells   []cell
}

func newTable(g grid, h header, l *layout) (source, error) {
	if err := l.bind(h.names); err != nil {
		return nil, err
	}
	t := &table{grid: g, header: h, unnamed: new(column)}
	for i, name := range h.names {
		c := l.column(name)
		t.columns = append(t.columns, c)
		if len(c.fields) > 0 {
			t.needed = i + 1
		}
		t.guarded = t.guarded || c.key == exportMarkKey
	}
	return t, nil
}

func (t *table) next() (record, error) {
	for {
		row, err := t.grid.nextRow()
		if err != nil {
			return record{}, err
		}
		if row.line > t.header.line && !blank(row.cells) && !t.repeatsHeader(row.cells) {
			return t.record(row), nil
		}
	}
}

// repeatsHeader spots the seam of two files that were joined.
func (t *table) repeatsHeader(cells []string) bool {
	return len(cells) > 1 && slices.EqualFunc(cells, t.header.names, func(cell, name string) bool {
		return strings.TrimPrefix(cell, "\ufeff") == name
	})
}

func (t *table) record(row gridRow) record {
	have, want := len(row.cells), len(t.columns)
	switch {
	case row.err != nil:
		return record{line: row.line, err: row.err}
	case !row.sparse && (have < t.needed || have > want && !blank(row.cells[want:])):
		return record{line: row.line, err: fmt.Errorf(
			"the row has %d cells and the header has %d; give every column a cell, and quote a cell that holds the separator or a line break", have, want)}
	}
	t.cells = t.cells[:0]
	for i, c := range t.columns {
		var text string // A sparse row leaves out the blank cells at its end.
		if i < have {
			text = row.cells[i]
		}
		if t.guarded {
			text = unguard(text)
		}
		t.cells = append(t.cells, cell{column: c, text: text})
	}
	for _, text := range row.cells[min(have, want):] {
		t.cells = append(t.cells, cell{column: t.unnamed, text: text})
	}
	return record{line: row.line, cells: t.cells}
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

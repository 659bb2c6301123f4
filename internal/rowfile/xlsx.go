package rowfile

import (
	"cmp"
	"io"
	"regexp"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	// A zip file is read from its end, so the packed workbook is held in memory.
	maxWorkbookBytes = 256 << 20
	maxUnpackedBytes = 4 << 30
)

// misleading matches stored numbers that only their display explains: a
// duration kept as a part of a day, and an id that may have been cut to 15 digits.
var misleading = regexp.MustCompile(`^(0\.\d+|\d(\.\d+)?[eE]-\d+|\d{15,}0)$`)

type workbook struct {
	file    *excelize.File
	cursors []*excelize.Rows
}

func openWorkbook(input io.Reader) (*workbook, error) {
	limited := &io.LimitedReader{R: input, N: maxWorkbookBytes + 1}
	file, err := excelize.OpenReader(limited, excelize.Options{UnzipSizeLimit: maxUnpackedBytes})
	switch {
	case err == nil:
		return &workbook{file: file}, nil
	case limited.N == 0:
		return nil, badFile("the workbook is larger than %d MiB; save it as CSV", maxWorkbookBytes>>20)
	}
	return nil, badWorkbook(err)
}

func badWorkbook(err error) error {
	return badFile("the file is not a readable xlsx workbook (%v); save it again as xlsx or CSV", err)
}

// table reads the one visible sheet that lists archives.
func (b *workbook) table(l *layout) (source, error) {
	var best header
	var chosen string
	for _, name := range b.file.GetSheetList() {
		if visible, err := b.file.GetSheetVisible(name); err != nil || !visible {
			continue
		}
		h, err := findHeader(&sheet{book: b, name: name}, l)
		switch {
		case err != nil:
			return nil, err
		case h.fit >= completeFit && best.fit >= completeFit:
			return nil, badFile("sheets %q and %q both list archives; hide all but one, and import each in turn", chosen, name)
		case h.beats(best):
			best, chosen = h, name
		}
	}
	if props, err := b.file.GetWorkbookProps(); err == nil && props.Date1904 != nil {
		l.clock.from1904 = *props.Date1904
	}
	return newTable(&sheet{book: b, name: chosen}, best, l)
}

func (b *workbook) Close() error {
	var first error
	for _, rows := range b.cursors {
		first = cmp.Or(first, rows.Close())
	}
	return cmp.Or(first, b.file.Close())
}

// sheet reads cells as stored, since a display drops digits and seconds. The
// second cursor moves only when a display is needed.
type sheet struct {
	book          *workbook
	name          string
	stored, shown cursor
}

type cursor struct {
	rows *excelize.Rows
	line int
}

func (s *sheet) nextRow() (gridRow, error) {
	cells, err := s.read(&s.stored, s.stored.line+1, excelize.Options{RawCellValue: true})
	if err != nil {
		return gridRow{}, err
	}
	var shown []string
	for i, text := range cells {
		if !misleading.MatchString(text) {
			continue
		}
		if shown == nil {
			if shown, err = s.read(&s.shown, s.stored.line, excelize.Options{}); err != nil {
				return gridRow{}, err
			}
		}
		if i < len(shown) && strings.ContainsAny(shown[i], ":E") {
			cells[i] = shown[i]
		}
	}
	return gridRow{line: s.stored.line, cells: cells, sparse: true}, nil
}

func (s *sheet) read(c *cursor, line int, opts excelize.Options) (cells []string, err error) {
	if c.rows == nil {
		if c.rows, err = s.book.file.Rows(s.name); err != nil {
			return nil, badWorkbook(err)
		}
		s.book.cursors = append(s.book.cursors, c.rows)
	}
	for ; c.line < line; c.line++ {
		if !c.rows.Next() {
			if err := c.rows.Error(); err != nil {
				return nil, badWorkbook(err)
			}
			return nil, io.EOF
		}
	}
	if cells, err = c.rows.Columns(opts); err != nil {
		return nil, badWorkbook(err)
	}
	return cells, nil
}

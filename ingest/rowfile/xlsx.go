package rowfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/xuri/excelize/v2"
)

const (
	// A zip file is read from its end, so the packed workbook is held in memory.
	maxWorkbookBytes = 256 << 20
	maxUnpackedBytes = 4 << 30
)

var (
	// dayFraction matches how a duration such as 2:24 is stored.
	dayFraction = regexp.MustCompile(`^(\d{1,4}\.\d+|\d(\.\d+)?[eE]-\d+)$`)
	errMerged   = errors.New("the state or visibility is a cell merged with the row above; unmerge it, and fill in every row")
)

type workbook struct {
	packed  []byte
	file    *excelize.File
	cursors []*excelize.Rows
}

func openWorkbook(input io.Reader) (*workbook, error) {
	packed, err := io.ReadAll(io.LimitReader(input, maxWorkbookBytes+1))
	if err != nil {
		return nil, err
	}
	if len(packed) > maxWorkbookBytes {
		return nil, badFile("the workbook is larger than %d MiB; save it as CSV", maxWorkbookBytes>>20)
	}
	file, err := excelize.OpenReader(bytes.NewReader(packed), excelize.Options{UnzipSizeLimit: maxUnpackedBytes})
	if err != nil {
		if file != nil {
			_ = file.Close() // It may have unpacked sheets into temporary files.
		}
		return nil, badWorkbook(err)
	}
	return &workbook{packed: packed, file: file}, nil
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
	s := &sheet{book: b, name: chosen}
	for i, name := range best.names {
		for _, m := range l.candidates(columnKey(name)) {
			switch f := fields[m.field]; {
			case f.kind == kindText || f.kind == kindList:
				s.texts = append(s.texts, i)
			case f.kind == kindID || f.name == "mid":
				s.ids = append(s.ids, i)
			case f.kind == kindAccess:
				s.access = append(s.access, i)
			case f.name == "duration_seconds":
				s.durations = append(s.durations, i)
			}
		}
	}
	var err error
	if s.survey, err = surveyWorkbook(b.packed, s.access); err != nil {
		return nil, err
	}
	b.packed = nil
	return newTable(s, best, l)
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
	survey        *survey

	texts, ids, access, durations []int // columns, by what they feed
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
	row := gridRow{line: s.stored.line, cells: cells, sparse: true}
	var shown []string
	for i, text := range cells {
		if slices.Contains(s.ids, i) && s.survey.longNumbers[text] {
			// Spelled as a rounded id, it is refused or recovered as one.
			cells[i] = fmt.Sprintf("%c.%sE+%d", text[0], text[1:15], len(text)-1)
		}
		// A title that Excel took for a date means what it shows, and so does a duration.
		meansWhatItShows := slices.Contains(s.texts, i) && number.MatchString(text) || slices.Contains(s.durations, i) && dayFraction.MatchString(text)
		if !meansWhatItShows {
			continue
		}
		if shown == nil {
			if shown, err = s.read(&s.shown, row.line, excelize.Options{}); err != nil {
				return gridRow{}, err
			}
		}
		if i < len(shown) {
			cells[i] = shown[i]
		}
	}
	for _, i := range s.access {
		if (i >= len(cells) || cells[i] == "") && s.survey.merged[place{i, row.line}] {
			row.err = errMerged
		}
	}
	return row, nil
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

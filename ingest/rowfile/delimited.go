package rowfile

import (
	"errors"
	"regexp"
	"strings"
)

var (
	separatorLine = regexp.MustCompile(`^(?i)"?sep=([\t -~])"?[,;\t]*(\r\n|\r|\n)`)
	errOpenQuote  = errors.New(`a quote is never closed; close it, and write a quote inside a cell as ""`)
)

// delimited splits CSV and its relatives. encoding/csv will not do: it turns
// CRLF inside a cell into LF, and puts no bound on a row.
type delimited struct {
	*window
	separator byte
	padded    bool // spaces follow each separator
	cells     []string
}

// openDelimited reads with the separator that gives the best header.
func openDelimited(w *window, l *layout) (source, error) {
	separators := ",\t;|"
	if m := separatorLine.FindStringSubmatch(w.text); m != nil {
		separators = m[1]
		w.skip(len(m[0]))
	}
	var best header
	d := &delimited{window: w}
	for _, separator := range []byte(separators) {
		h, err := findHeader(&delimited{window: w.head(), separator: separator}, l)
		if err != nil {
			return nil, err
		}
		if h.beats(best) {
			best, d.separator = h, separator
		}
	}
	d.padded = len(best.names) > 1
	for i, name := range best.names {
		d.padded = d.padded && (i == 0 || strings.HasPrefix(name, " "))
	}
	return newTable(d, best, l)
}

func (d *delimited) nextRow() (gridRow, error) {
	if err := d.skipAny("\r\n"); err != nil {
		return gridRow{}, err
	}
	row := gridRow{line: d.line}
	_, err := d.take(func(text string) (n int) {
		n, row.err = d.split(text)
		return n
	})
	row.cells = d.cells
	return row, err
}

// split fills d.cells from the row that starts text, and returns the row's
// length, or -1 if more text is needed.
func (d *delimited) split(text string) (int, error) {
	var problem error
	d.cells = d.cells[:0]
	for at := 0; ; at++ {
		for d.padded && at < len(text) && text[at] == ' ' {
			at++
		}
		value, n := d.quoted(text[at:])
		if n < 0 {
			if !d.last {
				return -1, nil
			}
			problem = errOpenQuote
		}
		if n <= 0 {
			n = d.cellEnd(text[at:])
			value = text[at : at+n]
			if at+n == len(text) || text[at+n] != d.separator {
				value = strings.TrimRight(value, "\r")
			}
		}
		d.cells = append(d.cells, value)
		at += n
		switch {
		case at == len(text) && !d.last:
			return -1, nil
		case at == len(text) || text[at] != d.separator:
			return at, problem
		}
	}
}

func (d *delimited) cellEnd(text string) int {
	for i := range len(text) {
		if text[i] == d.separator || text[i] == d.newline[0] {
			return i
		}
	}
	return len(text)
}

// quoted reads the quoted cell that starts text. Its length is -1 if the quote
// is not closed, and 0 if the cell is not quoted, as in `"Hello" again`.
func (d *delimited) quoted(text string) (string, int) {
	if !strings.HasPrefix(text, `"`) {
		return "", 0
	}
	for at := 1; ; at++ {
		i := strings.IndexByte(text[at:], '"')
		if i < 0 {
			return "", -1
		}
		at += i + 1
		if strings.HasPrefix(text[at:], `"`) {
			continue
		}
		end := at + d.cellEnd(text[at:])
		if strings.Trim(text[at:end], " \r") != "" {
			return "", 0
		}
		return strings.ReplaceAll(text[1:at-1], `""`, `"`), end
	}
}

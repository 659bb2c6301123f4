package rowfile

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxRowBytes has room for an export of the largest archive, with two revisions and their escapes.
	maxRowBytes = 16 << 20
	chunkBytes  = 256 << 10
)

// window is the decoded text that has been read and not yet consumed.
// Cells are substrings of it, so most text is never copied again.
type window struct {
	text       string
	last       bool // the file ends where text does
	line       int  // of the start of text
	newline    string
	transcoded bool // the encoding is not UTF-8, so bad bytes have become U+FFFD

	from  io.Reader
	chunk []byte
	err   error
}

func newWindow(input io.Reader, name string) (*window, error) {
	charset, err := htmlindex.Get(name)
	if err != nil {
		return nil, badFile("--encoding %q is not known; try utf-8, gbk, gb18030, big5, shift_jis, euc-kr, utf-16le or windows-1252", name)
	}
	w := &window{line: 1, newline: "\n", transcoded: charset != unicode.UTF8}
	if !w.transcoded {
		charset = encoding.Nop // the UTF-8 decoder would hide bad bytes from the validator
	}
	w.from = transform.NewReader(input, transform.Chain(unicode.BOMOverride(charset.NewDecoder()), encoding.UTF8Validator))
	if err := w.grow(); err != nil {
		return nil, err
	}
	first, _, _ := strings.Cut(w.text, "\n")
	switch {
	case w.err != nil:
		return nil, w.err
	case strings.Contains(first, "\x00"):
		return nil, badFile("the file is not text in this encoding; if it is UTF-16, give --encoding utf-16le")
	case w.last && strings.TrimSpace(w.text) == "":
		return nil, badFile("the file is empty")
	case strings.Contains(strings.TrimRight(first, "\r"), "\r"):
		// Otherwise a bare CR is part of a cell.
		w.newline = "\r"
	}
	return w, nil
}

// grow reads more text. It at least doubles the window, so scanning a long row
// again after each call is linear work. Text before a fault is served first.
func (w *window) grow() error {
	if w.err != nil {
		return w.err
	}
	if len(w.text) >= maxRowBytes {
		return badFile("line %d: the row is longer than %d MiB; look for a quote or a bracket that is not closed", w.line, maxRowBytes>>20)
	}
	size := min(max(chunkBytes, len(w.text)), maxRowBytes-len(w.text))
	if size > len(w.chunk) {
		w.chunk = make([]byte, size)
	}
	n, err := io.ReadFull(w.from, w.chunk[:size])
	w.text += string(w.chunk[:n])
	switch {
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		w.last = true
	case errors.Is(err, encoding.ErrInvalidUTF8):
		w.err = badFile("line %d is not UTF-8; name the file's encoding, as in --encoding gbk", w.line+strings.Count(w.text, w.newline))
	default:
		w.err = err
	}
	return nil
}

// take consumes the prefix that measure finds, reading more while measure
// returns a negative length. If the file ends first, it consumes the rest.
func (w *window) take(measure func(text string) int) (string, error) {
	for {
		if n := measure(w.text); n >= 0 {
			return w.skip(n), nil
		}
		if w.last {
			return w.skip(len(w.text)), nil
		}
		if err := w.grow(); err != nil {
			return "", err
		}
	}
}

func (w *window) skip(n int) string {
	taken := w.text[:n]
	w.text = w.text[n:]
	w.line += strings.Count(taken, w.newline)
	return taken
}

// skipAny consumes any run of the characters in set. It returns io.EOF if nothing follows.
func (w *window) skipAny(set string) error {
	for {
		w.skip(len(w.text) - len(strings.TrimLeft(w.text, set)))
		if w.text != "" {
			return nil
		}
		if w.last {
			return io.EOF
		}
		if err := w.grow(); err != nil {
			return err
		}
	}
}

// head returns a window on the text at hand, for looking ahead.
func (w *window) head() *window {
	return &window{text: w.text, last: true, line: w.line, newline: w.newline}
}

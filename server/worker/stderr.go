package worker

import (
	"crypto/rand"
	"strings"
	"unicode"
)

// longestLine is how many bytes of a line are kept.
const longestLine = 1000

// stderrLines reads a program's standard error, and keeps its last line and the last one that it marked for the creator.
type stderrLines struct {
	// mark begins a line for the creator. It is random because programs quote their input in
	// their errors: a title or a file could otherwise start a marked line that ends in a credential.
	mark string

	last, marked string
	line         []byte // the start of the one that is being written
}

func newStderrLines() *stderrLines { return &stderrLines{mark: "for-creator-" + rand.Text()} }

func (s *stderrLines) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\n' || b == '\r' {
			s.endLine()
		} else if len(s.line) < longestLine {
			s.line = append(s.line, b)
		}
	}
	return len(p), nil
}

func (s *stderrLines) endLine() {
	line := strings.Join(strings.FieldsFunc(strings.ToValidUTF8(string(s.line), ""), unicode.IsControl), " ")
	s.line = s.line[:0]
	if text, isMarked := strings.CutPrefix(line, s.mark); isMarked {
		s.marked = strings.TrimSpace(text)
	} else if strings.TrimSpace(line) != "" {
		s.last = line
	}
}

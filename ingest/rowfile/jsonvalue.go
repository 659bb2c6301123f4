package rowfile

import (
	"errors"
	"iter"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// These functions take JSON apart without decoding it. Values stay substrings of
// the file, so little is copied and no id passes through a float.

const jsonSpace = " \t\r\n"

// lenient leaves a repeated name to the row's own check, and bad bytes to the file's, whose messages say more.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// elements yields the offset and text of each value in an array, or of each name and value
// in an object. One that is cut short runs to the end of the text.
//
// It passes over invalid values, where a decoder would stop. Otherwise one bad row would
// hide what follows it, such as a visibility that a file gives for all its rows.
func elements(container string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 1; at < len(container); {
			if c := container[at]; c <= ' ' || c == ',' || c == ':' {
				at++
				continue
			}
			n := valueLength(container[at:])
			if n < 0 {
				n = len(container) - at
			}
			if n == 0 || !yield(at, container[at:at+n]) {
				return
			}
			at += n
		}
	}
}

type member struct {
	name  string
	value string // as JSON
	at    int    // the offset of value in its object
}

func members(object string) iter.Seq[member] {
	return func(yield func(member) bool) {
		var name string
		for at, value := range elements(object) {
			if name == "" {
				name = value
				continue
			}
			if !yield(member{scalar(name), value, at}) {
				return
			}
			name = ""
		}
	}
}

// scalar returns the text of a string, "" for null, and any other value as written.
func scalar(value string) string {
	switch {
	case value == "null":
		return ""
	case len(value) < 2 || value[0] != '"':
		return value
	case !strings.Contains(value, `\`):
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // It reports half a surrogate pair, which it has replaced by U+FFFD.
	return string(text)
}

func isContainer(value string) bool { return value[0] == '{' || value[0] == '[' }

// checkJSON says what keeps a text from being exactly one JSON value.
func checkJSON(text string) error {
	if jsontext.Value(text).IsValid(lenient) {
		return nil
	}
	err := json.Unmarshal([]byte(text), new(jsontext.Value), lenient)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return syntax.Err // The rest names the library, and an offset that is not the file's.
	}
	return err
}

// valueLength returns the length of the value that starts text, or -1 if it does not end there.
// It only matches quotes and brackets. A decoder would stop inside an invalid row, and lose the rows after it.
func valueLength(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if depth == 0 && i < len(text) {
				return i + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth <= 0 {
				return i + 1 + depth
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

package rowfile

import (
	"encoding/json"
	"iter"
	"strings"
)

// These functions find the bounds of JSON values and leave checking them to
// encoding/json. Numbers stay text, so no id passes through a float. They are
// safe on text that is cut short or invalid.

const jsonSpace = " \t\r\n"

// valueLength returns the length of the value that starts text, or -1 if it does not end there.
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

// elements yields the offset and text of each value in an array, or of each
// key and value in an object. One that is cut short runs to the end of the text.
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
		var key string
		for at, value := range elements(object) {
			if key == "" {
				key = value
				continue
			}
			if !yield(member{scalar(key), value, at}) {
				return
			}
			key = ""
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
	var text string
	if json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	return text
}

func isContainer(value string) bool { return value[0] == '{' || value[0] == '[' }

func checkJSON(text string) error {
	data := []byte(text)
	if json.Valid(data) {
		return nil
	}
	return json.Unmarshal(data, new(json.RawMessage))
}

package api

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// blame returns the field of a JSON body at which protojson failed, as in "parts[2].filename",
// and what is wrong with it. The name is empty if the fault is not one field's.
func blame(err error, body []byte, message protoreflect.MessageDescriptor) (name, problem string) {
	path, atName := pathAt(body, offsetOf(err, body))
	var (
		field  protoreflect.FieldDescriptor
		atList bool // the path has reached a list, but none of its items
	)
	for step := range path.Tokens() {
		if atList {
			name, atList = name+"["+step+"]", false
			continue
		}
		if field != nil {
			if !isObject(field) {
				break
			}
			name, message = name+".", field.Message()
		}
		name, field = name+step, fieldNamed(message, step)
		if field == nil {
			return name, notAField
		}
		atList = field.IsList()
	}
	switch {
	case field == nil || atName: // protojson objects to a known name only if it is repeated.
		return "", ""
	case atList:
		return name, "must be a list"
	default:
		return name, "must be " + wanted(field)
	}
}

// protojson gives the place of an error only in its text. Should that change,
// requests are still refused, as malformed, and TestRESTRefusals fails.
var errorPlace = regexp.MustCompile(`\(line (\d+):(\d+)\)`)

// offsetOf returns the byte of the body at which protojson failed, or zero if its error does not say.
func offsetOf(err error, body []byte) int {
	place := errorPlace.FindStringSubmatch(err.Error())
	if place == nil {
		return 0
	}
	line, _ := strconv.Atoi(place[1])
	column, _ := strconv.Atoi(place[2])
	rest := body
	for range line - 1 {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	for range column - 1 {
		_, size := utf8.DecodeRune(rest)
		rest = rest[size:]
	}
	return len(body) - len(rest)
}

// pathAt returns the path to the token at an offset, and whether that token is a member's name.
func pathAt(body []byte, offset int) (path jsontext.Pointer, atName bool) {
	decoder := jsontext.NewDecoder(bytes.NewReader(body), jsontext.AllowInvalidUTF8(true))
	for decoder.InputOffset() <= int64(offset) {
		if _, err := decoder.ReadToken(); err != nil {
			return "", false
		}
	}
	container, tokens := decoder.StackIndex(decoder.StackDepth())
	return decoder.StackPointer(), container == '{' && tokens%2 == 1
}

var wants = map[string]string{
	"string":                    "text in UTF-8",
	"bool":                      "true or false",
	"int32":                     "a whole number that fits 32 bits",
	"int64":                     "a whole number that fits 64 bits",
	"google.protobuf.Timestamp": "a time with its zone, such as 2030-01-02T20:00:00+08:00",
	"google.protobuf.Duration":  "a number of seconds, such as 1.5s",
}

// wanted describes the values of a field.
func wanted(field protoreflect.FieldDescriptor) string {
	switch {
	case field.Enum() != nil:
		var names []string
		for i, values := 1, field.Enum().Values(); i < values.Len(); i++ {
			names = append(names, string(values.Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case field.Message() != nil:
		return cmp.Or(wants[string(field.Message().FullName())], "an object")
	default:
		return cmp.Or(wants[field.Kind().String()], "of the type "+field.Kind().String())
	}
}

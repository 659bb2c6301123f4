package content

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Values reads and writes the Fields of one message.
//
// It is on the path of every write, so it goes straight to the generated struct: protobuf's own reflection allocates for each list.
type Values struct {
	message reflect.Value
	places  []int // for each of Fields, the index of its member in the struct
}

// placesByType holds Values.places for each type of message.
var placesByType sync.Map

// Of returns the values of a message, which must have all of Fields. A nil message reads as an empty one, and cannot be written.
func Of(m proto.Message) Values {
	pointer := reflect.ValueOf(m)
	message := pointer.Elem()
	if pointer.IsNil() {
		message = reflect.Zero(pointer.Type().Elem())
	}
	places, known := placesByType.Load(message.Type())
	if !known {
		places, _ = placesByType.LoadOrStore(message.Type(), placesIn(message.Type()))
	}
	return Values{message, places.([]int)}
}

func placesIn(message reflect.Type) []int {
	places := make([]int, len(Fields))
	for i, f := range Fields {
		places[i] = slices.IndexFunc(reflect.VisibleFields(message), func(member reflect.StructField) bool {
			return member.Tag.Get("json") == string(f.Name)+",omitempty"
		})
		if places[i] < 0 {
			panic(fmt.Sprintf("%s lacks the field %s; add it to the proto file", message, f.Name))
		}
	}
	return places
}

func (v Values) of(f *Field) reflect.Value { return v.message.Field(v.places[f.index]) }

// Text returns a Line or Paragraphs.
func (v Values) Text(f *Field) string { return v.of(f).String() }

// SetText sets a Line or Paragraphs.
func (v Values) SetText(f *Field, text string) { v.of(f).SetString(text) }

// Tags returns Tags.
func (v Values) Tags(f *Field) []string {
	tags, _ := reflect.TypeAssert[[]string](v.of(f))
	return tags
}

// SetTags sets Tags.
func (v Values) SetTags(f *Field, tags []string) { *v.of(f).Addr().Interface().(*[]string) = tags }

// Number returns a Number or a Choice.
func (v Values) Number(f *Field) int32 { return int32(v.of(f).Int()) }

// SetNumber sets a Number or a Choice.
func (v Values) SetNumber(f *Field, n int32) { v.of(f).SetInt(int64(n)) }

// Word returns a Number in decimal, or the API's name for a Choice.
func (v Values) Word(f *Field) string {
	if f.Kind == Choice {
		if choice := f.Choices.ByNumber(protoreflect.EnumNumber(v.Number(f))); choice != nil {
			return string(choice.Name())
		}
	}
	return strconv.Itoa(int(v.Number(f)))
}

// Empty reports whether a field has no text, no tags, or zero.
func (v Values) Empty(f *Field) bool {
	if f.Kind == Tags {
		return len(v.Tags(f)) == 0
	}
	return v.of(f).IsZero()
}

// Same reports whether a field has the same value in both.
func (v Values) Same(f *Field, other Values) bool {
	switch {
	case f.IsText():
		return v.Text(f) == other.Text(f)
	case f.Kind == Tags:
		return slices.Equal(v.Tags(f), other.Tags(f))
	default:
		return v.Number(f) == other.Number(f)
	}
}

// Take gives a field the value that it has in another message. The two then share any list.
func (v Values) Take(f *Field, from Values) {
	switch {
	case f.IsText():
		v.SetText(f, from.Text(f))
	case f.Kind == Tags:
		v.SetTags(f, from.Tags(f))
	default:
		v.SetNumber(f, from.Number(f))
	}
}

// Copy gives one message all the Fields of another, and returns it.
func Copy[M proto.Message](to M, from proto.Message) M {
	target, source := Of(to), Of(from)
	for _, f := range Fields {
		target.Take(f, source)
	}
	return to
}

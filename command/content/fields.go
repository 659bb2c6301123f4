// Package content defines, once, the fields of what a revision says.
//
// Fields is the one table. Masks, differences, validation, step inputs, views, import, export,
// legacy's mapping and the pages all range over it. The stored message, the API's messages and the topics'
// stay separate types, and agree only in their fields' names, by which Values reads and writes any of them.
//
// The list of parts is content too, but it is not in the table: each message has its own type of part.
package content

import (
	"errors"
	"net/url"

	"golang.org/x/text/language"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media"
)

// The limits. Those of text count characters.
const (
	MaxTitle       = 200
	MaxDescription = 10_000
	MaxTags        = 100
	MaxTag         = 100
	MaxURL         = 2000
	MaxLanguage    = 100
)

// Fields is every field of content but the parts, in the order in which they are shown.
var Fields = numbered([]*Field{
	{Name: "title", Kind: Line, Label: "Title", Limit: MaxTitle, Required: true, Aliases: "videotitle 标题 视频标题 稿件标题 视频名称 標題"},
	{Name: "description", Kind: Paragraphs, Label: "Description", Limit: MaxDescription, Aliases: "desc 简介 视频简介 稿件简介 描述 视频描述 簡介"},
	{Name: "tags", Kind: Tags, Label: "Tags", Limit: MaxTag, Aliases: "tag 标签 视频标签 標籤"},
	{Name: "category_id", Kind: Number, Label: "Category", Aliases: "tid typeid 分区id 分类id"},
	{Name: "cover_url", Kind: Line, Label: "Cover", Limit: MaxURL, Check: CheckMediaURL, Canonical: canonicalMediaURL, Aliases: "cover pic 封面 封面链接 封面地址 封面url 视频封面"},
	{Name: "copyright", Kind: Choice, Label: "Copyright", Choices: apiv1.Copyright(0).Descriptor().Values(), Aliases: "版权"},
	{Name: "source", Kind: Line, Label: "Source", Limit: MaxURL, Aliases: "转载来源"},
	{Name: "language", Kind: Line, Label: "Language", Limit: MaxLanguage, Check: checkLanguage, Canonical: canonicalLanguage, Added: true},
})

// Field is one thing that a revision says.
type Field struct {
	// Name is the same in every message, mask, flow file, import file and form.
	Name protoreflect.Name
	Kind Kind
	// Label is what the pages call the field, in English.
	Label string
	// Aliases are other names for its column in an import file: lower case, without punctuation, and separated by spaces.
	Aliases string

	Required bool
	// Limit is the most characters in its text, or in each of its tags.
	Limit int
	// Choices are the values of a Choice. The first is "not stated".
	Choices protoreflect.EnumValueDescriptors
	// Check, if not nil, says what is wrong with a text that is not empty.
	Check func(string) error
	// Canonical, if not nil, returns the spelling that is stored for a text that has passed Check.
	Canonical func(string) string

	// Added marks a field that the first release lacked. Files, mappings and pages from that release must keep working,
	// so its column comes last in an export, a cell that does not fit is left unread, and no legacy column is guessed to be it.
	Added bool

	index int // in Fields
}

// Kind is a field's type.
type Kind uint8

// The kinds.
const (
	Line       Kind = iota // a string
	Paragraphs             // a string with line breaks
	Tags                   // a list of strings
	Number                 // an int32 that is not negative
	Choice                 // an enum, stored as an int32
)

func numbered(fields []*Field) []*Field {
	for i, f := range fields {
		f.index = i
	}
	return fields
}

// Named returns the field of that name, or nil.
func Named[Name ~string](name Name) *Field {
	for _, f := range Fields {
		if string(f.Name) == string(name) {
			return f
		}
	}
	return nil
}

// IsText reports whether the field's value is one string.
func (f *Field) IsText() bool { return f.Kind == Line || f.Kind == Paragraphs }

// Parse returns a text as it would be stored, or what Check finds wrong with it.
func (f *Field) Parse(text string) (string, error) {
	if text == "" || f.Check == nil {
		return text, nil
	}
	if err := f.Check(text); err != nil || f.Canonical == nil {
		return text, err
	}
	return f.Canonical(text), nil
}

// CheckMediaURL accepts an address on the web, or anything that names an upload.
func CheckMediaURL(text string) error {
	if _, isUpload := media.Find(text); isUpload {
		return nil
	}
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("must be an http or https URL, or the name of an upload")
	}
	return nil
}

func canonicalMediaURL(text string) string {
	if id, isUpload := media.Find(text); isUpload {
		return id.String()
	}
	return text
}

// checkLanguage also checks the form that would be stored, since an import or a legacy row validates that again.
// It can be longer than the text, and Parse lets through some malformed tags that it refuses once their variants are sorted.
func checkLanguage(text string) error {
	tag, err := language.Parse(text)
	if stored := tag.String(); err == nil && len(stored) <= MaxLanguage {
		if again, err := language.Parse(stored); err == nil && again.String() == stored {
			return nil
		}
	}
	return errors.New("must be a language tag, such as en or zh-Hans")
}

func canonicalLanguage(text string) string { return language.Make(text).String() }

package archive

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Field is the API's name for something that a creator sets.
type Field string

// The fields.
const (
	FieldTitle       Field = "title"
	FieldDescription Field = "description"
	FieldTags        Field = "tags"
	FieldCategory    Field = "category_id"
	FieldCover       Field = "cover_url"
	FieldCopyright   Field = "copyright"
	FieldSource      Field = "source"
	FieldParts       Field = "parts"
	FieldVisibility  Field = "visibility"
	FieldPublishAt   Field = "publish_at"
)

// Editable is every Field.
var Editable = []Field{
	FieldTitle, FieldDescription, FieldTags, FieldCategory, FieldCover,
	FieldCopyright, FieldSource, FieldParts, FieldVisibility, FieldPublishAt,
}

// Draft holds a value for each Field.
type Draft struct {
	Title       string
	Description string
	Tags        []string
	CategoryID  int32
	CoverURL    string
	Copyright   apiv1.Copyright
	Source      string
	Parts       []PartInput
	Visibility  apiv1.Visibility
	PublishAt   eventlog.Time
}

// DraftMessage is any API message that carries a draft's fields.
type DraftMessage interface {
	GetTitle() string
	GetDescription() string
	GetTags() []string
	GetCategoryId() int32
	GetCoverUrl() string
	GetCopyright() apiv1.Copyright
	GetSource() string
	GetVisibility() apiv1.Visibility
	GetPublishAt() *timestamppb.Timestamp
}

// DraftOf returns the draft that m and its parts spell.
func DraftOf(m DraftMessage, parts ...*apiv1.PartInput) Draft {
	f := Draft{
		Title:       m.GetTitle(),
		Description: m.GetDescription(),
		Tags:        m.GetTags(),
		CategoryID:  m.GetCategoryId(),
		CoverURL:    m.GetCoverUrl(),
		Copyright:   m.GetCopyright(),
		Source:      m.GetSource(),
		Visibility:  m.GetVisibility(),
		PublishAt:   eventlog.TimeOfProto(m.GetPublishAt()),
		Parts:       make([]PartInput, len(parts)),
	}
	for i, p := range parts {
		f.Parts[i] = PartInput{CID: idgen.CID(p.GetCid()), Filename: p.GetFilename(), Title: p.Title, Duration: p.DurationSeconds}
	}
	return f
}

// over returns a copy of base with the masked content fields taken from f.
// Parts need cids, so they are left as base has them.
func (f Draft) over(base *storedpb.Content, mask []Field) *storedpb.Content {
	return &storedpb.Content{
		Title:       pick(mask, FieldTitle, f.Title, base.GetTitle()),
		Description: pick(mask, FieldDescription, f.Description, base.GetDescription()),
		Tags:        pick(mask, FieldTags, f.Tags, base.GetTags()),
		CategoryId:  pick(mask, FieldCategory, f.CategoryID, base.GetCategoryId()),
		CoverUrl:    pick(mask, FieldCover, f.CoverURL, base.GetCoverUrl()),
		Copyright:   pick(mask, FieldCopyright, int32(f.Copyright), base.GetCopyright()),
		Source:      pick(mask, FieldSource, f.Source, base.GetSource()),
		Parts:       base.GetParts(),
	}
}

func pick[T any](mask []Field, field Field, masked, otherwise T) T {
	if slices.Contains(mask, field) {
		return masked
	}
	return otherwise
}

// Diff names the fields in which two contents differ. Either may be nil.
func Diff(a, b *storedpb.Content) []string {
	var fields []string
	note := func(field Field, same bool) {
		if !same {
			fields = append(fields, string(field))
		}
	}
	note(FieldTitle, a.GetTitle() == b.GetTitle())
	note(FieldDescription, a.GetDescription() == b.GetDescription())
	note(FieldTags, slices.Equal(a.GetTags(), b.GetTags()))
	note(FieldCategory, a.GetCategoryId() == b.GetCategoryId())
	note(FieldCover, a.GetCoverUrl() == b.GetCoverUrl())
	note(FieldCopyright, a.GetCopyright() == b.GetCopyright())
	note(FieldSource, a.GetSource() == b.GetSource())
	note(FieldParts, slices.EqualFunc(a.GetParts(), b.GetParts(), samePart))
	return fields
}

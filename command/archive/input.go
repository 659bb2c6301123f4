package archive

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

// Field is the API's name for something that a creator sets: one of content.Fields, or one of those below.
type Field string

// The fields that the code tells apart.
const (
	FieldTitle       Field = "title"
	FieldDescription Field = "description"
	FieldTags        Field = "tags"
	FieldCover       Field = "cover_url"
	FieldParts       Field = "parts"
	FieldVisibility  Field = "visibility"
	FieldPublishAt   Field = "publish_at"
)

// Editable is every Field.
var Editable = append(contentFields(func(*content.Field) bool { return true }), FieldParts, FieldVisibility, FieldPublishAt)

func contentFields(chosen func(*content.Field) bool) (names []Field) {
	for _, f := range content.Fields {
		if chosen(f) {
			names = append(names, Field(f.Name))
		}
	}
	return names
}

// MaskOf returns the fields that a request names.
func MaskOf(paths []string) []Field {
	mask := make([]Field, len(paths))
	for i, path := range paths {
		mask[i] = Field(path)
	}
	return mask
}

// Input holds a value for each Field.
type Input struct {
	Content    *storedpb.Content // without parts, which have no cids yet; nil is empty
	Parts      []PartInput
	Visibility apiv1.Visibility
	PublishAt  eventlog.Time
}

// InputMessage is any API message that carries the fields of an Input.
type InputMessage interface {
	proto.Message
	GetVisibility() apiv1.Visibility
	GetPublishAt() *timestamppb.Timestamp
}

// InputOf returns the input that m and its parts spell.
func InputOf(m InputMessage, parts ...*apiv1.PartInput) Input {
	input := Input{
		Content:    content.Copy(new(storedpb.Content), m),
		Parts:      make([]PartInput, len(parts)),
		Visibility: m.GetVisibility(),
		PublishAt:  eventlog.TimeOfProto(m.GetPublishAt()),
	}
	for i, p := range parts {
		input.Parts[i] = PartInput{CID: idgen.CID(p.GetCid()), Filename: p.GetFilename(), Title: p.Title, Duration: p.DurationSeconds}
	}
	return input
}

// over returns a clone of base, which may be nil, with the masked fields taken from the input.
// Parts need cids, so the clone shares those of base.
func (f Input) over(base *storedpb.Content, mask []Field) *storedpb.Content {
	return f.overWhere(base, func(field *content.Field) bool { return slices.Contains(mask, Field(field.Name)) })
}

// overWhere is like over, and takes from the input the fields for which taken is true.
func (f Input) overWhere(base *storedpb.Content, taken func(*content.Field) bool) *storedpb.Content {
	clone := storedpb.ShallowClone(base)
	to, from := content.Of(clone), content.Of(f.Content)
	for _, field := range content.Fields {
		switch {
		case !taken(field):
		case field.Canonical != nil && !from.Empty(field):
			to.SetText(field, field.Canonical(from.Text(field)))
		default:
			to.Take(field, from)
		}
	}
	return clone
}

// Diff names the fields in which two contents differ. Either may be nil.
func Diff(a, b *storedpb.Content) (fields []string) {
	left, right := content.Of(a), content.Of(b)
	for _, field := range content.Fields {
		if !left.Same(field, right) {
			fields = append(fields, string(field.Name))
		}
	}
	if !slices.EqualFunc(a.GetParts(), b.GetParts(), samePart) {
		fields = append(fields, string(FieldParts))
	}
	return fields
}

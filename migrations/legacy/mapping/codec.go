package mapping

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/ingest/rowfile"
)

// codec carries one field between a row and its column's text. NULL is the empty text.
type codec struct {
	slot
	field  Field
	column Column
	read   func(row *apiv1.ImportRow, text string) error
	write  func(row *apiv1.ImportRow) string
}

// slot is a field's place in a row.
type slot struct{ parent, leaf protoreflect.FieldDescriptor }

func slotOf(field Field) (s slot) {
	if field == Duration {
		field = Parts
	}
	fields := new(apiv1.ImportRow).ProtoReflect().Descriptor().Fields()
	name, inner, nested := strings.Cut(string(field), ".")
	s.leaf = fields.ByName(protoreflect.Name(name))
	if nested {
		s.parent, s.leaf = s.leaf, s.leaf.Message().Fields().ByName(protoreflect.Name(inner))
	}
	return s
}

func (s slot) in(row *apiv1.ImportRow) protoreflect.Message {
	if s.parent != nil {
		return row.ProtoReflect().Mutable(s.parent).Message()
	}
	return row.ProtoReflect()
}

func (s slot) get(row *apiv1.ImportRow) protoreflect.Value { return s.in(row).Get(s.leaf) }

func (s slot) copy(to, from *apiv1.ImportRow) {
	s.in(to).Clear(s.leaf)
	if s.in(from).Has(s.leaf) {
		s.in(to).Set(s.leaf, s.get(from))
	}
}

func (l *Layout) codec(field Field, column Column) codec {
	c := codec{slot: slotOf(field), field: field, column: column}
	c.read = func(row *apiv1.ImportRow, text string) error {
		parsed, err := rowfile.ParseCell(field, text, l.zone)
		if err != nil { // What follows the cause is advice on flags of `import`.
			cause, _, _ := strings.Cut(err.Error(), ";")
			return errors.New(cause)
		}
		c.copy(row, parsed)
		return nil
	}
	c.write = func(row *apiv1.ImportRow) string { return c.get(row).String() }

	switch book, coded := l.archive.codes[field]; {
	case coded:
		c.read = func(row *apiv1.ImportRow, text string) error {
			n, err := book.read(field, text)
			c.in(row).Set(c.leaf, protoreflect.ValueOfEnum(protoreflect.EnumNumber(n)))
			return err
		}
		c.write = func(row *apiv1.ImportRow) string { return book.codes[int32(c.get(row).Enum())] }
	case field == Tags:
		l.tagCodec(&c)
	case field == Parts:
		c.write = func(row *apiv1.ImportRow) string { return partsJSON(row.GetParts()) }
	case field == Duration:
		c.read = func(row *apiv1.ImportRow, text string) error {
			seconds, err := parseInt32(text)
			if seconds != 0 {
				row.Parts = []*apiv1.Part{{DurationSeconds: seconds}}
			}
			return err
		}
		c.write = func(row *apiv1.ImportRow) string {
			var total int64
			for _, part := range row.GetParts() {
				total += int64(part.GetDurationSeconds())
			}
			return strconv.FormatInt(total, 10)
		}
	case field == CreatedAt, field == PublishedAt, field == PublishAt:
		l.timeCodec(&c)
	case c.leaf.Kind() == protoreflect.StringKind && field != "cover_url":
		c.read = func(row *apiv1.ImportRow, text string) (err error) {
			if f := content.Named(field); f != nil {
				text, err = f.Parse(text)
			}
			c.in(row).Set(c.leaf, protoreflect.ValueOfString(text))
			return err
		}
	}
	return c
}

func (b codebook) read(field Field, text string) (int32, error) {
	if n, listed := b.values[text]; listed {
		return n, nil
	}
	// A word that the mapping does not list, such as "locked", is read as an import would read it. But only a listed word makes a row public.
	n, ok := wordValue(field, text)
	publishes := field == State && (n == int32(open) || n == int32(scheduled)) || field == Visibility && n == int32(public)
	if ok && publishes {
		ok = containsFold(slices.Collect(maps.Keys(b.values)), strings.TrimSpace(text))
	}
	if ok && (n == 0 || b.codes[n] != "") {
		return n, nil
	}
	return 0, errors.New("is not among the mapping's codes")
}

func parseInt32(text string) (int32, error) {
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 32)
	if err != nil {
		return 0, errors.New("is not a whole number of up to 31 bits")
	}
	return int32(n), nil
}

func (l *Layout) tagCodec(c *codec) {
	separator := l.mapping.TagSeparator
	if separator == "" {
		c.write = func(row *apiv1.ImportRow) string {
			text, _ := json.Marshal(append([]string{}, row.GetTags()...)) //nolint:errchkjson // Strings always encode.
			return string(text)
		}
		return
	}
	split := func(text string) (tags []string) {
		for tag := range strings.SplitSeq(text, separator) {
			if tag = strings.TrimSpace(tag); tag != "" {
				tags = append(tags, tag)
			}
		}
		return tags
	}
	c.read = func(row *apiv1.ImportRow, text string) error {
		row.Tags = split(text)
		return nil
	}
	c.write = func(row *apiv1.ImportRow) string {
		return strings.Join(split(strings.Join(row.GetTags(), separator)), separator)
	}
}

func partsJSON(parts []*apiv1.Part) string {
	objects := make([]string, len(parts))
	for i, part := range parts {
		objects[i] = protojson.MarshalOptions{UseProtoNames: true}.Format(part)
	}
	return "[" + strings.Join(objects, ",") + "]"
}

func (l *Layout) timeCodec(c *codec) {
	column, format, zone := c.column, time.RFC3339Nano, l.zone
	if column.temporal() {
		format = time.DateTime
		switch column.Type {
		case "date":
			format = time.DateOnly
		case "timestamp":
			zone = time.UTC
		}
	}
	unit := time.Second
	if l.mapping.Milliseconds {
		unit = time.Millisecond
	}
	if column.temporal() || column.Bits() > 0 {
		c.read = func(row *apiv1.ImportRow, text string) (err error) {
			var t time.Time
			switch {
			case isBlank(text):
				return nil
			case column.temporal():
				t, err = time.ParseInLocation(format, text, zone)
			default:
				var n int64
				n, err = strconv.ParseInt(text, 10, 64)
				t = time.UnixMilli(n * unit.Milliseconds())
			}
			if err != nil {
				return errors.New("is not a time")
			} else if t.Unix() > 0 || t.Unix() < -24*60*60 { // The epoch, in any zone, is how some say "none".
				c.in(row).Set(c.leaf, protoreflect.ValueOfMessage(timestamppb.New(t).ProtoReflect()))
			}
			return nil
		}
	}

	written := format
	var digits int
	if _, err := fmt.Sscanf(strings.TrimPrefix(column.Definition, column.Type), "(%d)", &digits); err == nil && column.temporal() {
		written += "." + strings.Repeat("0", digits)
	}
	c.write = func(row *apiv1.ImportRow) string {
		t, _ := c.get(row).Message().Interface().(*timestamppb.Timestamp)
		switch {
		case t == nil:
			return ""
		case column.Bits() > 0:
			return strconv.FormatInt(t.AsTime().UnixMilli()/unit.Milliseconds(), 10)
		}
		return t.AsTime().Truncate(time.Microsecond).In(zone).Format(written)
	}
}

func isBlank(text string) bool {
	return text == "" || text == "0" || strings.HasPrefix(text, "0000-00-00")
}

func samePart(a, b *apiv1.Part) bool { return proto.Equal(a, b) }

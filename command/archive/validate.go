package archive

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// The limits. Those of text count characters.
const (
	MaxParts    = 1000
	MaxFilename = 500
	MaxReason   = 2000
	MaxChannel  = 100
)

var maxTime = eventlog.TimeOf(time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC))

// occasion decides what a list of parts must have.
type occasion int

const (
	submitting occasion = iota // a filename each, and no cids
	editing                    // a filename or a cid each
	importing                  // nothing: other systems rarely export filenames
)

func (f Input) check(bad *fault.Fields, mask []Field, on occasion) {
	values := content.Of(f.Content)
	for _, field := range content.Fields {
		if slices.Contains(mask, Field(field.Name)) {
			checkField(bad, field, values)
		}
	}
	if slices.Contains(mask, FieldParts) {
		checkParts(bad, f.Parts, on)
	}
	// An edit must say which: a cleared field should not publish a private archive.
	_, known := apiv1.Visibility_name[int32(f.Visibility)]
	if slices.Contains(mask, FieldVisibility) && (!known || on == editing && f.Visibility == apiv1.Visibility_VISIBILITY_UNSPECIFIED) {
		bad.Add("visibility", "must be VISIBILITY_PUBLIC or VISIBILITY_PRIVATE")
	}
	if slices.Contains(mask, FieldPublishAt) {
		checkTime(bad, "publish_at", f.PublishAt)
	}
}

// checkComplete names what a draft may lack, and an archive in production may not.
func (f Input) checkComplete(bad *fault.Fields, mask []Field) {
	values := content.Of(f.Content)
	for _, field := range content.Fields {
		if field.Required && slices.Contains(mask, Field(field.Name)) && strings.TrimSpace(values.Text(field)) == "" {
			bad.Add(string(field.Name), "must not be empty")
		}
	}
	if slices.Contains(mask, FieldParts) && len(f.Parts) == 0 {
		bad.Add("parts", "must have at least one part")
	}
}

func checkField(bad *fault.Fields, field *content.Field, values content.Values) {
	switch name := string(field.Name); field.Kind {
	case content.Line, content.Paragraphs:
		text, before := values.Text(field), len(*bad)
		checkText(bad, name, text, field.Limit)
		if field.Check != nil && text != "" && len(*bad) == before {
			if err := field.Check(text); err != nil {
				bad.Add(name, "%v", err)
			}
		}
	case content.Tags:
		checkTags(bad, name, values.Tags(field), field.Limit)
	case content.Number:
		if values.Number(field) < 0 {
			bad.Add(name, "must not be negative")
		}
	case content.Choice:
		if field.Choices.ByNumber(protoreflect.EnumNumber(values.Number(field))) == nil {
			var stated []string
			for i := 1; i < field.Choices.Len(); i++ {
				stated = append(stated, string(field.Choices.Get(i).Name()))
			}
			bad.Add(name, "must be %s", strings.Join(stated, " or "))
		}
	}
}

func checkTags(bad *fault.Fields, name string, tags []string, limit int) {
	if len(tags) > content.MaxTags {
		bad.Add(name, "has %d tags; the most is %d", len(tags), content.MaxTags)
		return
	}
	for i, tag := range tags {
		if strings.TrimSpace(tag) == "" || textProblem(tag, limit) != "" { // Only a bad tag pays for its name.
			checkRequired(bad, fmt.Sprintf("%s[%d]", name, i), tag, limit)
		}
	}
}

func checkOwner(bad *fault.Fields, mid idgen.MID, channel string) {
	if mid < 1 {
		bad.Add("mid", "is required and must be a positive number")
	}
	checkText(bad, "channel", channel, MaxChannel)
}

func checkTime(bad *fault.Fields, name string, t eventlog.Time) {
	if t < 0 || t > maxTime {
		bad.Add(name, "must be between the years 1970 and 9999")
	}
}

func checkRequired(bad *fault.Fields, name, text string, limit int) {
	if strings.TrimSpace(text) == "" {
		bad.Add(name, "must not be empty")
		return
	}
	checkText(bad, name, text, limit)
}

func checkText(bad *fault.Fields, name, text string, limit int) {
	if problem := textProblem(text, limit); problem != "" {
		bad.Add(name, "%s", problem)
	}
}

func textProblem(text string, limit int) string {
	switch {
	case len(text) > limit && utf8.RuneCountInString(text) > limit:
		return fmt.Sprintf("has %d characters; the most is %d", utf8.RuneCountInString(text), limit)
	case !utf8.ValidString(text):
		return "is not valid UTF-8"
	case strings.IndexByte(text, 0) >= 0:
		return "must not contain a NUL character"
	}
	return ""
}

func checkParts(bad *fault.Fields, parts []PartInput, on occasion) {
	if len(parts) > MaxParts {
		bad.Add("parts", "has %d parts; the most is %d", len(parts), MaxParts)
		return
	}
	seen := map[idgen.CID]bool{}
	for i, part := range parts {
		var own fault.Fields
		switch {
		case part.CID != 0 && on == submitting:
			own.Add("cid", "is given by the server; leave it out")
		case part.CID < 0:
			own.Add("cid", "must be a positive number")
		case seen[part.CID]:
			own.Add("cid", "is that of an earlier part")
		case part.CID != 0:
			seen[part.CID] = true
		}
		if on == submitting || on == editing && (part.CID == 0 || part.Filename != "") {
			checkRequired(&own, "filename", part.Filename, MaxFilename)
		} else {
			checkText(&own, "filename", part.Filename, MaxFilename)
		}
		if part.Title != nil {
			checkText(&own, "title", *part.Title, content.MaxTitle)
		}
		if part.Duration != nil && *part.Duration < 0 {
			own.Add("duration_seconds", "must not be negative")
		}
		for _, field := range own {
			bad.Add(fmt.Sprintf("parts[%d].%s", i, field.Name), "%s", field.Problem)
		}
	}
}

package web

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"
	"google.golang.org/protobuf/reflect/protoreflect"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

// outOfRange stands in for a number or a time that cannot be used. The API
// refuses it, and names the other bad fields in the same reply.
const outOfRange = -1

// parse returns the changes that a form makes to a stored archive, or to nil for a submit, and the fields that they name.
// It notes in the form what it cannot read. The API judges the rest.
//
// A box may not show its stored value exactly, as when a title has a line break. So only what differs is sent.
func (v *visit) parse(f form, stored *apiv1.Archive) (changes *apiv1.ArchiveChanges, mask []string) {
	changes = new(apiv1.ArchiveChanges)
	before, values := formOf(stored, v.Zone), content.Of(changes)
	for _, field := range content.Fields {
		name := string(field.Name)
		text, sent := f.Fields[name]
		if !sent || text == before.Fields[name] {
			continue
		}
		mask = append(mask, name)
		switch field.Kind {
		case content.Line:
			values.SetText(field, strings.TrimSpace(text))
		case content.Paragraphs:
			values.SetText(field, text)
		case content.Tags:
			values.SetTags(field, respell(typedTags(text), content.Of(stored).Tags(field)))
		case content.Number:
			n, ok := parseCategory(text)
			if !ok {
				n, f.Errors[name] = outOfRange, v.t(errBadCategory.text)
			}
			values.SetNumber(field, n)
		case content.Choice:
			if choice := field.Choices.ByName(protoreflect.Name(text)); choice != nil {
				values.SetNumber(field, int32(choice.Number()))
			}
		}
	}
	if !slices.Equal(f.Parts, before.Parts) {
		changes.Parts, mask = v.parseParts(f, before.Parts), append(mask, "parts")
	}
	if stored == nil || f.Publishing != before.Publishing {
		changes.Visibility, changes.PublishAt = v.parsePublishing(f, stored)
		mask = append(mask, "visibility", "publish_at")
	}
	return changes, mask
}

// respell gives typed tags back the line breaks that the browser changed in the stored ones.
func respell(typed, stored []string) []string {
	spellings := map[string]string{}
	for _, tag := range stored {
		spellings[asLines.Replace(tag)] = tag
	}
	for i, tag := range typed {
		typed[i] = cmp.Or(spellings[tag], tag)
	}
	return typed
}

func (v *visit) parseParts(f form, before []partForm) (parts []*apiv1.PartInput) {
	stored := partsByCID(before)
	for i, part := range f.Parts {
		was, exists := stored[part.CID]
		input := new(apiv1.PartInput)
		if exists {
			input.Cid, _ = strconv.ParseInt(part.CID, 10, 64) // formOf wrote it.
		}
		if !exists || part.Filename != was.Filename {
			// The API takes an empty name to mean the stored one, but refuses a blank.
			input.Filename = cmp.Or(strings.TrimSpace(part.Filename), " ")
		}
		if !exists || part.Title != was.Title {
			input.Title = &part.Title
		}
		if !exists || part.Duration != was.Duration {
			seconds, ok := parseClock(part.Duration)
			if !ok {
				seconds, f.Errors[partField(i, "duration_seconds")] = outOfRange, v.t("Enter a length such as 4:05.")
			}
			input.DurationSeconds = &seconds
		}
		parts = append(parts, input)
	}
	return parts
}

// narrow undoes the full-width digits and colons of a Chinese keyboard.
func narrow(text string) string { return strings.TrimSpace(width.Narrow.String(text)) }

func parseCategory(text string) (int32, bool) {
	if text = narrow(text); text == "" {
		return 0, true
	}
	n, err := strconv.ParseUint(text, 10, 31)
	return int32(n), err == nil
}

// parseClock reads seconds, m:ss or h:mm:ss.
func parseClock(text string) (int32, bool) {
	if text = narrow(text); text == "" {
		return 0, true
	}
	var seconds uint64
	for i, piece := range strings.Split(text, ":") {
		n, err := strconv.ParseUint(piece, 10, 31)
		if seconds = seconds*60 + n; err != nil || i > 2 || i > 0 && n > 59 || seconds > math.MaxInt32 {
			return 0, false
		}
	}
	return int32(seconds), true
}

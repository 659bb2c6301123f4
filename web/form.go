package web

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/width"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

// localTime is how a datetime-local input spells its value.
const localTime = "2006-01-02T15:04"

var (
	errBadCategory = refuse(http.StatusBadRequest, "Enter the category as a whole number.")
	errNoTags      = refuse(http.StatusBadRequest, "Enter at least one tag.")

	// What browsers do to the text of a textarea, and of an input.
	asLines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	asLine  = strings.NewReplacer("\r", "", "\n", "")
)

// form is an archive as it is typed, so that whatever was wrong can be shown again.
type form struct {
	Fields map[string]string // by the API's names
	Parts  []partForm
	Errors map[string]string
}

type partForm struct{ CID, Filename, Title, Duration string }

// field is one input, with what is wrong with it.
type field struct{ ID, Name, Label, Value, Error string }

// Field returns the input for one of the API's fields.
func (f form) Field(name, label string) field {
	return field{ID: name, Name: name, Label: label, Value: f.Fields[name], Error: f.Errors[name]}
}

type partInputs struct {
	CID                       string
	Filename, Title, Duration field
}

// PartInputs returns the inputs for a part. Past the last, they are those of a new one.
func (f form) PartInputs(i int) partInputs {
	var part partForm
	if i < len(f.Parts) {
		part = f.Parts[i]
	}
	input := func(name, value string) field {
		return field{ID: fmt.Sprintf("part-%d-%s", i, name), Name: "part_" + name, Value: value, Error: f.Errors[partField(i, name)]}
	}
	return partInputs{CID: part.CID, Filename: input("filename", part.Filename), Title: input("title", part.Title), Duration: input("duration_seconds", part.Duration)}
}

func partField(i int, name string) string { return fmt.Sprintf("parts[%d].%s", i, name) }

// formOf returns what a browser would send back for an archive that nobody touched.
func formOf(a *apiv1.Archive, zone *time.Location) form {
	f := form{Fields: map[string]string{"visibility": a.GetVisibility().String(), "publish_at": ""}}
	values := content.Of(a)
	for _, c := range content.Fields {
		f.Fields[string(c.Name)] = inputText(c, values)
	}
	if a.GetPublishAt() != nil {
		f.Fields["publish_at"] = a.GetPublishAt().AsTime().In(zone).Format(localTime)
	}
	for _, p := range a.GetParts() {
		part := partForm{CID: fmt.Sprint(p.GetCid()), Filename: asLine.Replace(p.GetFilename()), Title: asLine.Replace(p.GetTitle())}
		if p.GetDurationSeconds() != 0 {
			part.Duration = clock(p.GetDurationSeconds())
		}
		f.Parts = append(f.Parts, part)
	}
	return f
}

// inputText returns what a browser would send back for one field.
func inputText(f *content.Field, values content.Values) string {
	switch {
	case f.Kind == content.Line:
		return asLine.Replace(values.Text(f))
	case f.Kind == content.Paragraphs:
		return asLines.Replace(values.Text(f))
	case f.Kind == content.Tags:
		return asLines.Replace(joinTags(values.Tags(f)))
	case f.Kind == content.Number && values.Empty(f):
		return ""
	default:
		return values.Word(f)
	}
}

// Added returns the names of the inputs that the page does not place by hand. A form from an older program
// is shown again without those that it lacked, since an empty input would clear the field at the next save.
func (f form) Added() (names []string) {
	for _, c := range content.Fields {
		if _, has := f.Fields[string(c.Name)]; has && c.Added {
			names = append(names, string(c.Name))
		}
	}
	return names
}

// addedText is the value of a field that the pages do not place by hand.
type addedText struct{ Name, Text string }

// addedTexts returns the added fields for which an archive has a value.
func addedTexts(archive proto.Message) (texts []addedText) {
	values := content.Of(archive)
	for _, f := range content.Fields {
		if f.Added && !values.Empty(f) {
			texts = append(texts, addedText{string(f.Name), inputText(f, values)})
		}
	}
	return texts
}

// typed reads the form that was sent, in the zone that it was shown in.
func (v *visit) typed() (form, error) {
	v.useZone(v.value("zone"))
	f := formOf(nil, v.Zone)
	f.Errors = map[string]string{}
	for name := range f.Fields {
		f.Fields[name] = asLines.Replace(v.value(name))
	}
	sent := v.r.PostForm
	for _, name := range f.Added() {
		if !sent.Has(name) { // The page came from an older program, and must not clear what it never showed.
			delete(f.Fields, name)
		}
	}
	cids, files, titles, durations := sent["part_cid"], sent["part_filename"], sent["part_title"], sent["part_duration_seconds"]
	if len(files) != len(cids) || len(titles) != len(cids) || len(durations) != len(cids) {
		return f, errBadAddress
	}
	for i := range cids {
		// A row that was added and left empty is no part.
		if part := (partForm{CID: cids[i], Filename: files[i], Title: titles[i], Duration: durations[i]}); part != (partForm{}) {
			f.Parts = append(f.Parts, part)
		}
	}
	// Unless it is the only one: its file name is then asked for.
	if len(f.Parts) == 0 && len(cids) > 0 {
		f.Parts = []partForm{{}}
	}
	return f, nil
}

// changedFrom names the fields that were touched.
func (f form) changedFrom(shown form) (mask []string) {
	for name, value := range f.Fields {
		if value != shown.Fields[name] {
			mask = append(mask, name)
		}
	}
	if !slices.Equal(f.Parts, shown.Parts) {
		mask = append(mask, "parts")
	}
	slices.Sort(mask)
	return mask
}

// catchUp brings in what was saved since the form was shown, wherever nothing was typed over it.
func (f *form) catchUp(shown, now *apiv1.Archive, zone *time.Location) {
	before, after := formOf(shown, zone), formOf(now, zone)
	for name, value := range f.Fields {
		if value == before.Fields[name] {
			f.Fields[name] = after.Fields[name]
		} else if name == "tags" {
			tags := splitTags(value)
			for _, tag := range now.GetTags() {
				if !slices.Contains(shown.GetTags(), tag) && !slices.Contains(tags, tag) {
					tags = append(tags, tag)
				}
			}
			f.Fields[name] = joinTags(tags)
		}
	}
	if slices.Equal(f.Parts, before.Parts) {
		f.Parts = after.Parts
		return
	}
	for _, part := range after.Parts {
		same := func(other partForm) bool { return other.CID == part.CID }
		if was := slices.IndexFunc(before.Parts, same); was < 0 {
			f.Parts = append(f.Parts, part)
		} else if untouched := slices.Index(f.Parts, before.Parts[was]); untouched >= 0 {
			f.Parts[untouched] = part
		}
	}
}

// outOfRange stands in for a number or a time that cannot be read. The API
// refuses it, and names the other bad fields in the same reply.
const outOfRange = -1

// parse notes in the form what it cannot read. The API judges the rest.
func (v *visit) parse(f form) *apiv1.ArchiveChanges {
	c := &apiv1.ArchiveChanges{Visibility: apiv1.Visibility(apiv1.Visibility_value[f.Fields["visibility"]])}
	values := content.Of(c)
	for _, field := range content.Fields {
		switch name, text := string(field.Name), f.Fields[string(field.Name)]; field.Kind {
		case content.Line:
			values.SetText(field, strings.TrimSpace(text))
		case content.Paragraphs:
			values.SetText(field, text)
		case content.Tags:
			values.SetTags(field, splitTags(text))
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
	if text := f.Fields["publish_at"]; text != "" {
		// A time that the clocks skip comes back as another.
		if t, err := time.ParseInLocation(localTime, text, v.Zone); err != nil || t.Format(localTime) != text {
			c.PublishAt, f.Errors["publish_at"] = &timestamppb.Timestamp{Seconds: outOfRange}, v.t("There is no such time in %s.", v.Zone)
		} else {
			c.PublishAt = timestamppb.New(t)
		}
	}
	for i, part := range f.Parts {
		seconds, ok := parseClock(part.Duration)
		if !ok {
			seconds, f.Errors[partField(i, "duration_seconds")] = outOfRange, v.t("Enter a length such as 4:05.")
		}
		cid, _ := strconv.ParseInt(part.CID, 10, 64) // A new part has none.
		c.Parts = append(c.Parts, &apiv1.PartInput{Cid: cid, Filename: strings.TrimSpace(part.Filename), Title: &part.Title, DurationSeconds: &seconds})
	}
	return c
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

package web

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

var (
	errBadCategory = refuse(http.StatusBadRequest, "Enter the category as a whole number.")

	// What browsers do to the text of a textarea, and of an input.
	asLines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	asLine  = strings.NewReplacer("\r", "", "\n", "")
)

// form is an archive as it is typed, so that whatever was wrong can be shown again.
type form struct {
	Fields     map[string]string // the content's, by the API's names
	Publishing publishing
	Parts      []partForm
	Errors     map[string]string
}

// partForm is a row of the list of parts. A new one has no CID.
type partForm struct{ CID, Filename, Title, Duration string }

// boxes returns the part's inputs by the API's names.
func (p *partForm) boxes() map[string]*string {
	return map[string]*string{"filename": &p.Filename, "title": &p.Title, "duration_seconds": &p.Duration}
}

// field is one input, with what is wrong with it.
type field struct{ ID, Name, Label, Value, Error string }

// Field returns the input for one of the API's fields.
func (f form) Field(name, label string) field {
	return field{ID: name, Name: name, Label: label, Value: f.Fields[name], Error: f.Errors[name]}
}

type partInputs struct {
	CID                       string
	Filename, Title, Duration field
	Measured                  bool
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
	f := form{Fields: map[string]string{}, Publishing: publishingOf(a, zone), Errors: map[string]string{}}
	values := content.Of(asGiven(a))
	for _, c := range content.Fields {
		f.Fields[string(c.Name)] = inputText(c, values)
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
	f.Publishing = publishing{Choice: choice(v.value("publishing")), At: v.value("publish_at")}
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

// same reports whether two forms hold the same text.
func (f form) same(other form) bool {
	for name, text := range f.Fields {
		if text != other.Fields[name] {
			return false
		}
	}
	return f.Publishing == other.Publishing && slices.Equal(f.Parts, other.Parts)
}

// looksLike is same for what a person can see, which a part's CID is not.
func (f form) looksLike(other form) bool {
	withoutCIDs := func(f form) form {
		f.Parts = slices.Clone(f.Parts)
		for i := range f.Parts {
			f.Parts[i].CID = ""
		}
		return f
	}
	return withoutCIDs(f).same(withoutCIDs(other))
}

// withoutBlankPart drops the empty row that typed keeps, since a draft needs no part.
func (f form) withoutBlankPart() form {
	if slices.Equal(f.Parts, []partForm{{}}) {
		f.Parts = nil
	}
	return f
}

// values is the inverse of typed.
func (f form) values() url.Values {
	values := url.Values{"publishing": {string(f.Publishing.Choice)}, "publish_at": {f.Publishing.At}}
	for name, text := range f.Fields {
		values.Set(name, text)
	}
	for _, part := range f.Parts {
		values.Add("part_cid", part.CID)
		for name, text := range part.boxes() {
			values.Add("part_"+name, *text)
		}
	}
	return values
}

package archive

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// The limits. Those of text count characters.
const (
	MaxTitle       = 200
	MaxDescription = 10_000
	MaxTags        = 100
	MaxTag         = 100
	MaxParts       = 1000
	MaxFilename    = 500
	MaxURL         = 2000
	MaxReason      = 2000
	MaxChannel     = 100
)

var maxTime = eventlog.TimeOf(time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC))

// occasion decides what a list of parts must have.
type occasion int

const (
	submitting occasion = iota // a filename each, and no cids
	editing                    // a filename or a cid each
	importing                  // nothing: other systems rarely export filenames
)

func (f Draft) check(bad *fault.Fields, mask []Field, on occasion) {
	for _, field := range Editable {
		if !slices.Contains(mask, field) {
			continue
		}
		switch name := string(field); field {
		case FieldTitle:
			checkRequired(bad, name, f.Title, MaxTitle)
		case FieldDescription:
			checkText(bad, name, f.Description, MaxDescription)
		case FieldTags:
			checkTags(bad, f.Tags)
		case FieldCategory:
			if f.CategoryID < 0 {
				bad.Add(name, "must not be negative")
			}
		case FieldCover:
			checkCover(bad, f.CoverURL)
		case FieldCopyright:
			if _, known := apiv1.Copyright_name[int32(f.Copyright)]; !known {
				bad.Add(name, "must be COPYRIGHT_ORIGINAL or COPYRIGHT_REPOST")
			}
		case FieldSource:
			checkText(bad, name, f.Source, MaxURL)
		case FieldParts:
			checkParts(bad, f.Parts, on)
		case FieldVisibility:
			// An edit must say which: a cleared field should not publish a private archive.
			_, known := apiv1.Visibility_name[int32(f.Visibility)]
			if !known || on == editing && f.Visibility == apiv1.Visibility_VISIBILITY_UNSPECIFIED {
				bad.Add(name, "must be VISIBILITY_PUBLIC or VISIBILITY_PRIVATE")
			}
		case FieldPublishAt:
			checkTime(bad, name, f.PublishAt)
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

func checkTags(bad *fault.Fields, tags []string) {
	if len(tags) > MaxTags {
		bad.Add("tags", "has %d tags; the most is %d", len(tags), MaxTags)
		return
	}
	for i, tag := range tags {
		if strings.TrimSpace(tag) == "" || textProblem(tag, MaxTag) != "" {
			checkRequired(bad, fmt.Sprintf("tags[%d]", i), tag, MaxTag)
		}
	}
}

func checkCover(bad *fault.Fields, cover string) {
	if problem := textProblem(cover, MaxURL); problem != "" {
		bad.Add("cover_url", "%s", problem)
	} else if cover != "" {
		if u, err := url.Parse(cover); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			bad.Add("cover_url", "must be an http or https URL")
		}
	}
}

func checkParts(bad *fault.Fields, parts []PartInput, on occasion) {
	switch {
	case len(parts) > MaxParts:
		bad.Add("parts", "has %d parts; the most is %d", len(parts), MaxParts)
		return
	case len(parts) == 0 && on != importing:
		bad.Add("parts", "must have at least one part")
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
			checkText(&own, "title", *part.Title, MaxTitle)
		}
		if part.Duration != nil && *part.Duration < 0 {
			own.Add("duration_seconds", "must not be negative")
		}
		for _, field := range own {
			bad.Add(fmt.Sprintf("parts[%d].%s", i, field.Name), "%s", field.Problem)
		}
	}
}

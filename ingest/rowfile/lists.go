package rowfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

const pythonString = `'[^'\\]*'|"[^"\\]*"`

var (
	errNotTags  = errors.New(`is not a list of tags; write a|b or ["a", "b"]`)
	errNotParts = errors.New(`is not a list of parts; write [{"title": "P1", "duration_seconds": 60}], or leave it out with --set parts=`)

	pythonList = regexp.MustCompile(`^\[\s*((` + pythonString + `)\s*,?\s*)+\]$`)
	pythonItem = regexp.MustCompile(pythonString)
)

// parseTags reads a JSON array, a list as Python prints it, or separated text.
func parseTags(text string) ([]string, error) {
	list := strings.TrimSpace(text)
	switch {
	case !strings.HasPrefix(list, "["):
	case checkJSON(list) == nil:
		tags := make([]string, 0, strings.Count(list, `",`)+1)
		for _, value := range elements(list) {
			if isContainer(value) {
				return nil, errNotTags
			}
			if tag := scalar(value); tag != "" {
				tags = append(tags, tag)
			}
		}
		return tags, nil
	case pythonList.MatchString(list):
		tags := pythonItem.FindAllString(list, -1)
		for i, tag := range tags {
			tags[i] = tag[1 : len(tag)-1]
		}
		return tags, nil
	case strings.HasPrefix(list, `["`) || strings.HasPrefix(list, `['`):
		return nil, errNotTags
	}
	// The rarer a separator is inside a tag, the more surely it separates.
	separator := "，"
	if strings.Contains(list, "|") {
		separator = "|"
	} else if strings.Contains(list, ",") {
		separator = ","
	}
	var tags []string
	for tag := range strings.SplitSeq(list, separator) {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

// setParts reads a JSON array of parts. The list is whole if no part leaves a member out.
func (d *draft) setParts(text string) error {
	list := strings.TrimSpace(text)
	if list == "" {
		return nil
	}
	if list[0] != '[' || checkJSON(list) != nil {
		return errNotParts
	}
	d.row.Parts, d.wholeParts = nil, true
	for _, object := range elements(list) {
		if object[0] != '{' {
			return errNotParts
		}
		part := new(apiv1.Part)
		d.row.Parts = append(d.row.Parts, part)
		var given partMembers
		for m := range members(object) {
			if among(repliedMembers, normalize(m.name)) {
				continue
			}
			known, err := setPartMember(part, m)
			if err != nil {
				return fmt.Errorf("has a part %d whose %s, %s, %w", len(d.row.Parts), excerpt(m.name), excerpt(scalar(m.value)), err)
			}
			if known == 0 {
				d.markMember("parts[]." + m.name)
			} else if m.value != "null" {
				given |= known
			}
		}
		d.wholeParts = d.wholeParts && given|partCID == partCID|partFilename|partTitle|partDuration
	}
	return nil
}

// repliedMembers are those of a part in the API's replies that say where this server plays it. An import has no use for them.
const repliedMembers = "media fileurl coverurl durationmeasured"

// partMembers is a set of a part's members.
type partMembers uint8

const (
	partCID partMembers = 1 << iota
	partFilename
	partTitle
	partDuration
)

// setPartMember returns which member m is, or zero if it is none.
func setPartMember(part *apiv1.Part, m member) (known partMembers, err error) {
	text := scalar(m.value)
	switch normalize(m.name) {
	case "cid":
		known = partCID
		part.Cid, err = parseID(cmp.Or(text, "0"))
	case "filename":
		known, part.Filename = partFilename, text
	case "title", "part":
		known, part.Title = partTitle, cmp.Or(text, part.GetTitle())
	case "durationseconds", "duration":
		known = partDuration
		if text != "" {
			part.DurationSeconds, err = parseDuration(text)
		}
	default:
		return 0, nil
	}
	if isContainer(m.value) {
		return known, errors.New("is not a single value")
	}
	return known, err
}

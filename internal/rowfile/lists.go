package rowfile

import (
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
	separator := "|"
	if !strings.Contains(list, separator) {
		if separator = ","; !strings.Contains(list, separator) {
			separator = "，"
		}
	}
	var tags []string
	for tag := range strings.SplitSeq(list, separator) {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

func parseParts(text string) ([]*apiv1.Part, error) {
	list := strings.TrimSpace(text)
	if list == "" {
		return nil, nil
	}
	if list[0] != '[' || checkJSON(list) != nil {
		return nil, errNotParts
	}
	var parts []*apiv1.Part
	for _, object := range elements(list) {
		if object[0] != '{' {
			return nil, errNotParts
		}
		part := new(apiv1.Part)
		parts = append(parts, part)
		for m := range members(object) {
			if err := setPartMember(part, m); err != nil {
				return nil, fmt.Errorf("has a part %d whose %s, %s, %w", len(parts), excerpt(m.name), excerpt(scalar(m.value)), err)
			}
		}
	}
	return parts, nil
}

func setPartMember(part *apiv1.Part, m member) (err error) {
	text := scalar(m.value)
	if text == "" {
		return nil
	}
	switch normalize(m.name) {
	case "cid":
		part.Cid, err = parseID(text)
	case "filename":
		part.Filename = text
	case "title", "part":
		part.Title = text
	case "durationseconds", "duration":
		part.DurationSeconds, err = parseDuration(text)
	default:
		return nil
	}
	if isContainer(m.value) {
		return errors.New("is not a single value")
	}
	return err
}

package web

import (
	"regexp"
	"slices"
	"strings"
)

// Tags are typed as a spreadsheet writes a row: one that holds a separator is in double quotes, with its own doubled.
const tagSeparators = ",，、\n"

var typedTag = regexp.MustCompile(`[^\S\n]*"((?:[^"]|"")*)"[^\S\n]*(?:[` + tagSeparators + `]|$)|([^` + tagSeparators + `]+)`)

// typedTags returns the tags in a box, each once.
func typedTags(text string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(splitTags(text), func(tag string) bool {
		repeated := seen[tag]
		seen[tag] = true
		return repeated
	})
}

func splitTags(text string) (tags []string) {
	for _, match := range typedTag.FindAllStringSubmatch(text, -1) {
		if tag := strings.ReplaceAll(match[1], `""`, `"`) + strings.TrimSpace(match[2]); strings.TrimSpace(tag) != "" {
			tags = append(tags, tag)
		}
	}
	return tags
}

func joinTags(tags []string) string {
	typed := make([]string, len(tags))
	for i, tag := range tags {
		typed[i] = tag
		if strings.ContainsAny(tag, tagSeparators) || strings.HasPrefix(tag, `"`) || tag != strings.TrimSpace(tag) {
			typed[i] = `"` + strings.ReplaceAll(tag, `"`, `""`) + `"`
		}
	}
	return strings.Join(typed, ", ")
}

package idgen

import "regexp"

// pasted matches an id by itself, or in the address of a page about its archive.
var pasted = regexp.MustCompile(`^(?i:av)?(\w+)$|/(?:video|archives|review)/(?i:av)?(\w+)`)

// Find reads an id as people paste it: whatever Parse takes, an aid after "av", or a link that has either.
func Find(word string) (aid AID, found bool) {
	match := pasted.FindStringSubmatch(word)
	if match == nil {
		return 0, false
	}
	aid, err := Parse(match[1] + match[2])
	return aid, err == nil
}

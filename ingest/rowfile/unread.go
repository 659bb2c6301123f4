package rowfile

import (
	"cmp"
	"slices"
	"strings"
)

// shape is a kind of file whose further columns are known to say nothing of who may see an archive.
// Its names are normalized.
type shape struct {
	marks    string // the columns by which it is recognised, all together
	harmless string
	// harmlessIfNo are harmless only while every cell is blank or says no.
	harmlessIfNo string
}

var shapes = []shape{
	{ // This product's API, as `gaojian archive list --json` prints it.
		marks:    "state revision liverevision",
		harmless: "version revision liverevision updatedat deletedat purgeat failure failurestep failurecid failurereason coverproduced",
	},
	{ // Bilibili's list of one creator's videos.
		marks:        "typeid videoreview hideclick",
		harmless:     "author subtitle rank hideclick isunionvideo issteinsgate isliveplayback",
		harmlessIfNo: "review ispay",
	},
}

// envelope is the members that wrap a JSON array of rows to page it, or to say that a call went well.
const envelope = "code message msg ttl success kind etag total totalsize totalcount count page pages pagesize pn ps nextpagetoken " +
	"all inprogress published failed trash draft"

func among(words, key string) bool { return slices.Contains(strings.Fields(words), key) }

func (c *column) label() string { return cmp.Or(c.name, "(no name)") }

// markUnread notes a column whose cells are dropped without being understood.
func (l *layout) markUnread(c *column) {
	c.unread = true
	if !l.isUnread[c.key] && len(l.unread) < maxColumns {
		l.unread, l.isUnread[c.key] = append(l.unread, c), true
		if !slices.Contains(l.ignored, c.label()) {
			l.ignored = append(l.ignored, c.label())
		}
	}
}

// markMember notes as unread a JSON member that is no column of the rows.
func (l *layout) markMember(name string) {
	if !l.isUnread[name] {
		name = strings.Clone(name)
		l.markUnread(&column{name: name, key: name})
	}
}

// noteUnread takes in what a row has in an unread column.
func (l *layout) noteUnread(c cell) {
	text := strings.TrimSpace(c.text)
	if text == "" {
		return
	}
	if c.column.key == "" { // A column with no name counts once it holds something.
		l.markUnread(c.column)
	}
	if yes, ok := answers[strings.ToLower(text)]; (yes || !ok) && len(l.affirmed) < maxColumns {
		l.affirmed[c.column.key] = true
	}
}

// unreadNames returns the unread columns that no recognised shape accounts for.
func (l *layout) unreadNames() []string {
	seen := map[string]bool{}
	for _, c := range l.columns {
		seen[c.key] = true
	}
	var known shape
	for _, s := range shapes {
		if !slices.ContainsFunc(strings.Fields(s.marks), func(key string) bool { return !seen[key] }) {
			known = s
		}
	}
	var names []string
	for _, c := range l.unread {
		if !among(known.harmless, c.key) && (!among(known.harmlessIfNo, c.key) || l.affirmed[c.key]) {
			names = append(names, c.label())
		}
	}
	return names
}

package rowfile

import (
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
)

// clearing says how a file empties a field that is stored.
type clearing struct {
	// byBlank means that a blank cell does. Otherwise it takes a value, such as 0.
	byBlank bool
	empty   func(*draft) bool
}

// A schedule is not here, since a blank cell must not publish early.
var clearings = func() map[Field]clearing {
	all := map[Field]clearing{"channel": {true, func(d *draft) bool { return d.row.GetChannel() == "" }}}
	for _, f := range content.Fields {
		if !f.Required {
			all[Field(f.Name)] = clearing{f.IsText() || f.Kind == content.Tags, func(d *draft) bool { return d.content.Empty(f) }}
		}
	}
	for counter := range archive.Counter(len(archive.Counts{})) {
		all[Field("counts."+counter.String())] = clearing{false, func(d *draft) bool { return archive.CountsOf(d.row.GetCounts())[counter] == 0 }}
	}
	return all
}()

// cleared returns the fields that the row empties, as against those that it leaves out.
func (d *draft) cleared() (names []string) {
	for i, f := range fields {
		given, blank := d.given&(1<<i) != 0, d.blank&(1<<i) != 0
		if !given && !blank {
			continue
		}
		if c, ok := clearings[f.name]; ok && (given || c.byBlank) && c.empty(d) {
			names = append(names, string(f.name))
		}
	}
	if d.wholeParts {
		names = append(names, "parts")
	}
	return names
}

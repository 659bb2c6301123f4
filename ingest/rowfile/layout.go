package rowfile

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"
)

const (
	// maxColumns bounds what is remembered of a JSON file whose keys never repeat.
	maxColumns = 2000
	// completeFit is added to the fit of names that give every required field.
	completeFit = 100
)

var required = []Field{"mid", "title"}

// column is a name in a file, and the fields that it feeds.
type column struct {
	name   string
	key    string // the name, normalized
	fields []int
	flag   flag
	unread bool
}

// layout decides which column feeds which field.
type layout struct {
	mapped     map[string][]match // by column key, from Options.Map
	wanted     []string           // the columns that Options.Map names
	constants  []cell             // from Options.Set
	surest     []rank             // by field: the best rank among the file's columns
	mustGive   uint64             // a bit for each field that counts as blank in a row that leaves it out
	columns    map[string]*column
	ignored    []string // the columns that feed no field, unread or not
	unread     []*column
	isUnread   map[string]bool // by key
	affirmed   map[string]bool // by key, the unread columns with a cell that is neither blank nor a no
	clock      clock
	transcoded bool
}

func newLayout(opts Options) (*layout, error) {
	l := &layout{
		mapped:   map[string][]match{},
		surest:   make([]rank, len(fields)),
		columns:  map[string]*column{},
		isUnread: map[string]bool{},
		affirmed: map[string]bool{},
		clock:    clock{zone: cmp.Or(opts.Timezone, time.UTC)},
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Map)) {
		i, err := l.claim("--map", name)
		if err != nil {
			return nil, err
		}
		key := columnKey(opts.Map[name])
		l.mapped[key] = append(l.mapped[key], match{i, byOption})
		l.wanted = append(l.wanted, opts.Map[name])
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Set)) {
		i, err := l.claim("--set", name)
		if err != nil {
			return nil, err
		}
		if opts.Set[name] == "" || fields[i].gates() && strings.TrimSpace(opts.Set[name]) == "" {
			continue
		}
		c := cell{column: &column{name: "--set " + string(name), fields: []int{i}}, text: opts.Set[name]}
		if err := l.newDraft().fill(i, c); err != nil {
			return nil, badFile("--set %s: %q %v", name, c.text, err)
		}
		l.constants = append(l.constants, c)
	}
	return l, nil
}

// claim gives a field to an option, so that no column feeds it by name.
func (l *layout) claim(option string, name Field) (int, error) {
	key := normalize(string(name))
	m, ok := matches[key]
	if _, isFlag := flags[key]; !ok || isFlag {
		return 0, badFile("%s: there is no field %q; the fields are %s", option, name, strings.Trim(fmt.Sprint(Fields()), "[]"))
	}
	if l.surest[m.field] == byOption {
		return 0, badFile("%s: %s is given twice; keep one --map or --set for it", option, fields[m.field].name)
	}
	l.surest[m.field] = byOption
	return m.field, nil
}

// isSet reports whether Options.Set gives a field a value.
func (l *layout) isSet(name Field) bool {
	return slices.ContainsFunc(l.constants, func(c cell) bool { return fields[c.column.fields[0]].name == name })
}

// columnKey keeps apart names such as "#" and "👍", which normalize to nothing.
func columnKey(name string) string { return cmp.Or(normalize(name), strings.TrimSpace(name)) }

// candidates returns the fields that a column could feed.
func (l *layout) candidates(key string) []match {
	found := l.mapped[key]
	m, ok := matchName(key)
	if !ok || l.surest[m.field] == byOption {
		return found
	}
	// Mapping a column corrects a guess at its meaning, but cannot take the title away.
	if len(found) == 0 || m.rank == byName && !fields[m.field].added() || slices.Contains(required, fields[m.field].name) {
		return append(slices.Clip(found), m)
	}
	return found
}

// fit scores how much a row of names looks like a header: by the fields that they feed, and
// above all by whether the required ones are among them.
func (l *layout) fit(names []string) int {
	fed := l.fed(names)
	if fed != 0 && l.missing(fed) == "" {
		return completeFit + bits.OnesCount64(fed)
	}
	return bits.OnesCount64(fed)
}

// fed returns a bit for each field that names could feed.
func (l *layout) fed(names []string) (set uint64) {
	for _, name := range names {
		for _, m := range l.candidates(columnKey(name)) {
			set |= 1 << m.field
		}
	}
	return set
}

func (l *layout) missing(fed uint64) Field {
	for _, c := range l.constants {
		fed |= 1 << c.column.fields[0]
	}
	for _, name := range required {
		if fed&(1<<matches[string(name)].field) == 0 {
			return name
		}
	}
	return ""
}

// bind takes in the file's column names, and fails if they could give no row.
func (l *layout) bind(names []string) error {
	for _, want := range l.wanted {
		key := columnKey(want)
		if !slices.ContainsFunc(names, func(name string) bool { return columnKey(name) == key }) {
			return badFile("--map: there is no column %q; the file's columns are %s", want, listNames(names))
		}
	}
	if name := l.missing(l.fed(names)); name != "" {
		return badFile("no column gives %[1]s; add --map %[1]s=COLUMN or --set %[1]s=VALUE. The file's columns are %s", name, listNames(names))
	}
	for _, name := range names {
		for _, m := range l.candidates(columnKey(name)) {
			l.surest[m.field] = max(l.surest[m.field], m.rank)
		}
	}
	for _, name := range names {
		l.column(name)
	}
	return nil
}

func (l *layout) column(name string) *column {
	if c, ok := l.columns[name]; ok {
		return c
	}
	name = strings.Clone(name)
	c := &column{name: strings.TrimSpace(name), key: columnKey(name)}
	c.flag = flags[c.key]
	for _, m := range l.candidates(c.key) {
		if m.rank == byLink && l.surest[matches["aid"].field] != 0 {
			continue
		}
		if m.rank >= l.surest[m.field] || fields[m.field].kind == kindAccess {
			c.fields = append(c.fields, m.field)
			if c.flag.no == "private" && c.flag.field == fields[m.field].name {
				l.mustGive |= 1 << m.field // Many JSON writers leave out a member that is false.
			}
		}
	}
	if len(l.columns) < maxColumns {
		l.columns[name] = c
	}
	switch {
	case len(c.fields) > 0, c.key == "", isExportsOwn(c.key):
	case !l.replaced(c.key):
		l.markUnread(c)
	case len(l.ignored) < maxColumns:
		l.ignored = append(l.ignored, c.name)
	}
	return c
}

// replaced reports whether a column that feeds nothing is known, and gave way to another or to an option.
// One that could hide an archive gives way only to a value that is set outright.
func (l *layout) replaced(key string) bool {
	m, known := matchName(key)
	return known && (!fields[m.field].gates() || l.isSet(fields[m.field].name))
}

func listNames(names []string) string {
	const most = 60
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, excerpt(name))
	}
	if len(names) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-most))
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}

// excerpt makes a user's text short and safe to print on a terminal.
func excerpt(text string) string {
	if short := fmt.Sprintf("%.60s", text); len(short) < len(text) {
		text = short + "…"
	}
	return fmt.Sprintf("%q", text)
}

package rowfile

import (
	"slices"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// Meaning is what a column's name says of it.
type Meaning struct {
	Field Field
	// Exact means that the name is the field's own, and not another for it.
	Exact bool
	// Yes and No are set for a yes-or-no column, to the words that its answers stand for.
	Yes, No string
}

// MeaningOf returns the field that an import would take from a column of that name.
// It does not guess at a field that the first release lacked, since the column may mean something else.
func MeaningOf(column string) (Meaning, bool) {
	key := normalize(column)
	m, ok := matchName(key)
	return Meaning{Field: fields[m.field].name, Exact: m.rank == byName, Yes: flags[key].yes, No: flags[key].no}, ok && m.rank != byLink && !fields[m.field].standing() && !fields[m.field].added()
}

// ParseCell returns a row with one of Fields set, as an import would read text.
func ParseCell(name Field, text string, zone *time.Location) (*apiv1.ImportRow, error) {
	d := (&layout{clock: clock{zone: zone}, isUnread: map[string]bool{}}).newDraft()
	i := slices.IndexFunc(fields, func(f *field) bool { return f.name == name })
	return d.row, d.fill(i, cell{column: new(column), text: text})
}

package rowfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// maxNesting is how deep objects are searched for columns, or for the array of rows.
const maxNesting = 4

var jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{\]])`)

// jsonRows reads objects from an array, from lines, or one after another.
// A member of a nested object is the column "outer.inner".
type jsonRows struct {
	*window
	layout  *layout
	byLine  bool // a row ends with its line, so a broken one cannot swallow the next
	inArray bool
	opening string // what wraps the array, up to its bracket
	item    int
	cells   []cell
}

func openJSON(w *window, l *layout) (source, error) {
	if err := w.skipAny(jsonSpace); err != nil {
		return nil, err
	}
	for valueLength(w.text) < 0 && w.text[0] == '{' && !w.last && len(w.text) < maxRowBytes {
		if err := w.grow(); err != nil {
			return nil, err
		}
	}
	j := &jsonRows{window: w, layout: l}
	first := w.text
	if n := valueLength(first); n > 0 {
		first = first[:n]
	}
	if at := j.findRows(first); at >= 0 {
		if err := j.checkWrapper(first); err != nil {
			return nil, err
		}
		j.inArray, j.opening = true, w.skip(at+1)
	} else {
		j.byLine = !strings.Contains(first, w.newline) || checkJSON(first) != nil
	}
	names, problem := j.sampleNames()
	if names == nil {
		return j, problem
	}
	return j, l.bind(names)
}

// findRows returns the offset of the array of rows in the file's first value,
// or -1 if that value is itself a row.
func (j *jsonRows) findRows(value string) int {
	switch value[0] {
	case '[':
		return 0
	case '{':
		at, fit := j.bestArray(value, maxNesting)
		if own := j.layout.fit(j.memberNames(value)); fit > own || own == 0 {
			return at
		}
	}
	return -1
}

// bestArray finds the array in object whose first element looks most like a row.
func (j *jsonRows) bestArray(object string, depth int) (at, fit int) {
	at, fit = -1, -1
	for m := range members(object) {
		if len(j.layout.candidates(normalize(m.name))) > 0 {
			continue
		}
		inner, innerFit := 0, -1
		if m.value[0] == '{' && depth > 0 {
			inner, innerFit = j.bestArray(m.value, depth-1)
		} else if m.value[0] == '[' && jsonStart.MatchString(m.value) {
			innerFit = 0
			for _, first := range elements(m.value) {
				innerFit = j.layout.fit(j.memberNames(first))
				break
			}
		}
		if innerFit > fit {
			at, fit = m.at+inner, innerFit
		}
	}
	return at, fit
}

func (j *jsonRows) memberNames(object string) []string {
	var names []string
	j.flatten(object, "", maxNesting, func(name, _ string) { names = append(names, name) })
	return names
}

// flatten visits the columns of an object. An inner object is one column if it could feed a field or lies too deep.
func (j *jsonRows) flatten(object, prefix string, depth int, visit func(name, value string)) {
	for m := range members(object) {
		name := prefix + m.name
		if m.value[0] == '{' && depth > 0 && len(j.layout.candidates(normalize(name))) == 0 {
			j.flatten(m.value, name+".", depth-1, visit)
		} else {
			visit(name, m.value)
		}
	}
}

// sampleNames stands in for a header: the columns of the rows at hand.
// Its error is the fault of the first bad one.
func (j *jsonRows) sampleNames() (names []string, problem error) {
	ahead := *j
	ahead.window = j.head()
	seen := map[string]bool{}
	for {
		line, text, err := ahead.nextValue()
		if err != nil {
			return names, problem // err is reported if reading reaches it
		}
		if err := checkRow(text); err != nil {
			if problem == nil {
				problem = badFile("line %d: %v", line, err)
			}
			continue
		}
		for _, name := range j.memberNames(text) {
			if !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
}

func (j *jsonRows) next() (record, error) {
	line, text, err := j.nextValue()
	if err != nil {
		return record{}, err
	}
	rec := record{line: line, item: j.item, err: checkRow(text)}
	if rec.err != nil {
		return rec, nil
	}
	j.cells = j.cells[:0]
	j.flatten(text, "", maxNesting, func(name, value string) {
		c := cell{column: j.layout.column(name), text: scalar(value), json: isContainer(value), null: value == "null"}
		if value[0] == '{' && len(c.column.fields) == 0 {
			j.layout.markUnread(c.column) // Its name may be known, but its members are not.
		}
		j.cells = append(j.cells, c)
	})
	rec.cells = j.cells
	return rec, nil
}

func checkRow(text string) error {
	if err := checkJSON(text); err != nil {
		return fmt.Errorf("the row is not valid JSON: %w", err)
	}
	if text[0] != '{' {
		return errors.New(`a row must be a JSON object, such as {"mid": 1, "title": "A title"}`)
	}
	return nil
}

func (j *jsonRows) nextValue() (line int, text string, err error) {
	// Joined files leave byte-order marks between rows.
	err = j.skipAny(jsonSpace + ",\ufeff")
	switch {
	case errors.Is(err, io.EOF) && j.inArray:
		return 0, "", badFile("line %d: the file ends inside its JSON array, so rows may be missing", j.line)
	case err != nil:
		return 0, "", err
	case j.inArray && j.text[0] == ']':
		return 0, "", j.finishArray()
	case j.inArray:
		j.item++
	}
	line = j.line
	text, err = j.take(func(text string) int {
		if j.byLine {
			return strings.Index(text, j.newline)
		}
		if n := valueLength(text); n != 0 {
			return n
		}
		return 1 // a stray bracket is a bad row
	})
	return line, strings.TrimRight(text, jsonSpace+","), err
}

// finishArray returns io.EOF if no rows could hide in the rest of the file.
func (j *jsonRows) finishArray() error {
	line := j.line
	rest, err := j.take(func(string) int { return -1 })
	if err != nil {
		return err
	}
	wrapper := j.opening + rest
	if err := checkJSON(wrapper); err != nil {
		return badFile("line %d: what surrounds the array of rows is not valid JSON (%v); a file holds one array, or one object a line", line, err)
	}
	if wrapper[0] == '{' {
		if _, fit := j.bestArray(wrapper, maxNesting); fit >= completeFit {
			return badFile("the file holds a second array of archives, which was not read; put each array in a file of its own")
		}
		j.markWrapper(wrapper)
	}
	return cmp.Or(j.checkWrapper(wrapper), io.EOF)
}

// markWrapper notes as unread what stands around the array of rows, since it may speak for them all.
func (j *jsonRows) markWrapper(wrapper string) {
	j.flatten(wrapper, "", maxNesting, func(name, value string) {
		key, text := normalize(name[strings.LastIndexByte(name, '.')+1:]), normalize(scalar(value))
		harmless := among(envelope, key) || key == "status" && among("ok success 200", text)
		if isContainer(value) {
			harmless = text == "" // as the array of rows is here
		}
		if !harmless {
			j.layout.markMember(name)
		}
	})
}

// checkWrapper refuses a state or a visibility that is given once for all the
// rows. Other words there, such as "status": "ok", are not about archives.
func (j *jsonRows) checkWrapper(wrapper string) error {
	if wrapper[0] != '{' {
		return nil
	}
	for m := range members(wrapper) {
		key, text := normalize(m.name), scalar(m.value)
		for _, match := range j.layout.candidates(key) {
			f, d := fields[match.field], &draft{layout: j.layout, row: new(apiv1.ImportRow)}
			if f.kind == kindAccess && d.fill(match.field, cell{column: &column{flag: flags[key]}, text: text}) == nil && d.given != 0 {
				return badFile("%s stands outside the array of rows; move it into each row", excerpt(m.name))
			}
		}
	}
	return nil
}

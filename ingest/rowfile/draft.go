package rowfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/idgen"
)

// draft is a row while its cells are parsed.
type draft struct {
	*layout
	row        *apiv1.ImportRow
	content    content.Values // of row
	duration   *int32
	rounded    string // an aid that lost digits in a spreadsheet
	given      uint64 // a bit for each field that has a value
	blank      uint64 // likewise, that has a blank cell
	wholeParts bool   // the parts replace the stored ones, members and all
}

func (l *layout) newDraft() *draft {
	row := new(apiv1.ImportRow)
	return &draft{layout: l, row: row, content: content.Of(row), blank: l.mustGive}
}

// build parses a record's cells. Its error names every bad cell.
func (l *layout) build(cells []cell) (*apiv1.ImportRow, error) {
	d := l.newDraft()
	var problems []string
	for _, group := range [][]cell{cells, l.constants} {
		for at, c := range group {
			if len(c.column.fields) == 0 {
				l.noteUnread(c)
			}
			for _, i := range c.column.fields {
				err := d.checkRepeat(i, c, group[:at])
				if err == nil {
					err = d.fill(i, c)
				}
				if err != nil && fields[i].added() && l.surest[i] != byOption {
					// The column may mean something else, so it is treated like any other that is not understood.
					d.given &^= 1 << i
					l.markUnread(c.column)
					l.noteUnread(c)
				} else if err != nil {
					problems = append(problems, fmt.Sprintf("column %s: %s %v", excerpt(c.column.name), excerpt(c.text), err))
				}
			}
			if len(problems) > len(fields) {
				break
			}
		}
	}
	if problems != nil {
		return nil, errors.New(strings.Join(problems, "; "))
	}
	if err := d.finish(); err != nil {
		return nil, err
	}
	d.settleStanding(cells)
	d.row.ClearFields = d.cleared()
	return d.row, nil
}

// checkRepeat refuses a second, different value for a field.
func (d *draft) checkRepeat(i int, c cell, earlier []cell) error {
	f := fields[i]
	if d.given&(1<<i) == 0 || f.kind == kindID || f.kind == kindAccess || c.text == "" {
		return nil
	}
	for _, other := range slices.Backward(earlier) {
		if other.text == "" || !slices.Contains(other.column.fields, i) {
			continue
		}
		if other.text == c.text {
			break
		}
		return fmt.Errorf("differs from column %s, which also gives %s; choose one with --map %[2]s=COLUMN, or rename one", excerpt(other.column.name), f.name)
	}
	return nil
}

func (d *draft) fill(i int, c cell) error {
	f, text := fields[i], c.text
	if c.json && (f.kind != kindList || text[0] != '[') && f.kind != kindObject {
		if f.gates() {
			return fmt.Errorf("cannot be the %s, which is a single value", f.name)
		}
		return fmt.Errorf("cannot be the %s; map another column, or leave it out with --set %[1]s=", f.name)
	}
	if d.transcoded && strings.Contains(text, "\ufffd") {
		return errors.New("has bytes that are not in the encoding given; check --encoding")
	}
	if f.kind != kindText && f.kind != kindList {
		text = strings.TrimSpace(text)
	}
	if text == "" && (!c.null || f.kind == kindAccess) {
		d.blank |= 1 << i
	}
	if text == "" || f.kind != kindText && f.kind != kindAccess && meansNone(text) {
		return nil
	}
	if f.name == c.column.flag.field {
		if text = c.column.flag.translate(text); text == "" {
			return nil
		}
	}
	d.given |= 1 << i
	return f.parse(d, text)
}

// meansNone reports whether text is what a database or a data tool writes for no value.
func meansNone(text string) bool {
	switch text {
	case "-", "--", "—", `\N`, "NULL", "null", "None", "NaN", "nan", "NaT", "NA", "N/A", "n/a", "#N/A":
		return true
	}
	return false
}

// setAID takes an aid or a bvid. A rounded aid waits for another column to give it exactly.
func (d *draft) setAID(text string) error {
	aid, err := parseAID(text)
	if errors.Is(err, errRounded) {
		d.rounded = text
		return nil
	} else if err != nil {
		return err
	}
	known := idgen.AID(d.row.Aid)
	switch {
	case aid == 0:
	case known == 0 || known == aid || cutFrom(known, aid):
		d.row.Aid = int64(aid)
	case !cutFrom(aid, known):
		return fmt.Errorf("is aid %d, but the row also gives aid %d (%s); correct one, or leave one out with --set aid= or --set bvid=", aid, known, known.BVID())
	}
	return nil
}

// cutFrom reports whether cut is what a spreadsheet's 15 digits leave of a 16-digit aid.
func cutFrom(cut, exact idgen.AID) bool {
	return exact >= 1e15 && cut%10 == 0 && (cut == exact/10*10 || cut == (exact+5)/10*10)
}

func (d *draft) setDuration(text string) error {
	seconds, err := parseDuration(text)
	d.duration = &seconds
	return err
}

func (d *draft) finish() error {
	row := d.row
	for i, f := range fields {
		if f.kind == kindAccess && d.blank&^d.given&(1<<i) != 0 {
			return fmt.Errorf("the %s is blank or left out, and the archive may be one that is hidden; fill it in", f.name)
		}
	}
	switch {
	case d.rounded != "" && (row.Aid == 0 || !roundsTo(row.Aid, d.rounded)):
		return fmt.Errorf("the aid %s %w, or give a bvid that agrees with it", excerpt(d.rounded), errRounded)
	case row.Mid == 0:
		return errors.New("the row has no mid; fill it in, or give --set mid=N")
	case row.Title == "" && row.GetState() != apiv1.State_STATE_DRAFT && !slices.Contains(row.GetOtherStates(), apiv1.State_STATE_DRAFT):
		return errors.New("the row has no title; fill it in")
	case d.duration == nil:
	case len(row.Parts) == 0:
		row.Parts = []*apiv1.Part{{DurationSeconds: *d.duration}}
	case len(row.Parts) == 1 && row.Parts[0].DurationSeconds == 0:
		row.Parts[0].DurationSeconds = *d.duration
	}
	return nil
}

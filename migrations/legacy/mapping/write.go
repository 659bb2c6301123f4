package mapping

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
)

// change is values for some of a table's columns.
type change struct {
	table   *Bound
	columns []string
	values  []any
}

// set takes the text of a cell. An empty one is NULL or a zero, where a column cannot be empty.
func (c *change) set(column Column, text string) {
	var value any = text
	n, notNumber := strconv.ParseInt(text, 10, 64)
	switch textual := !column.numeric() && !column.temporal() && column.Type != "enum" && column.Type != "json"; {
	case text == "" && column.Nullable && !textual:
		value = nil
	case text == "" && column.temporal():
		value = "0000-00-00"
	case column.numeric() && (text == "" || notNumber == nil):
		value = n
	}
	c.columns, c.values = append(c.columns, Quote(column.Name)), append(c.values, value)
}

func (c *change) setField(field Field, text string) {
	if column, mapped := c.table.columns[field]; mapped {
		c.set(column, text)
	}
}

func (l *Layout) setDeleted(c *change, deleted bool) {
	book, coded := c.table.codes[Deleted]
	switch column := c.table.columns[Deleted]; {
	case coded && deleted:
		c.setField(Deleted, book.codes[1])
	case coded:
		c.setField(Deleted, book.codes[0])
	case column.temporal() && deleted:
		c.setField(Deleted, l.now(column))
	case column.temporal():
		c.setField(Deleted, "")
	case deleted:
		c.setField(Deleted, "1")
	default:
		c.setField(Deleted, "0")
	}
}

func (l *Layout) now(column Column) string {
	if column.Type == "timestamp" {
		return time.Now().UTC().Format(time.DateTime)
	}
	return time.Now().In(l.zone).Format(time.DateTime)
}

func (c *change) update(ctx context.Context, tx Session, key int64) error {
	if len(c.columns) == 0 {
		return nil
	}
	return Exec(ctx, tx, "UPDATE "+Quote(c.table.Name)+" SET "+strings.Join(c.columns, " = ?, ")+" = ? WHERE "+Quote(c.table.Key.Name)+" = ?", append(c.values, key)...)
}

// insert gives the unmapped columns that have no default a blank, or the present time.
func (l *Layout) insert(ctx context.Context, tx Session, c *change) error {
	for _, column := range c.table.Columns {
		switch {
		case !column.Required || column.Type == "enum" || slices.Contains(c.columns, Quote(column.Name)): // An enum's default is its first value.
		case column.temporal():
			c.set(column, l.now(column))
		case column.Type == "json":
			c.set(column, "null")
		default:
			c.set(column, "")
		}
	}
	return Exec(ctx, tx, "INSERT INTO "+Quote(c.table.Name)+" ("+strings.Join(c.columns, ", ")+") VALUES (?"+strings.Repeat(", ?", len(c.values)-1)+")", c.values...)
}

func (b *Bound) remove(ctx context.Context, tx Session, by Column, id int64) error {
	return Exec(ctx, tx, "DELETE FROM "+Quote(b.Name)+" WHERE "+Quote(by.Name)+" = ?", id)
}

// Write makes the legacy tables agree with our archive in the fields that differ.
// Other columns keep what they hold.
func (l *Layout) Write(ctx context.Context, tx Session, p Pair, differences []Field) error {
	wanted, hasRow := l.toRow(p.ours())
	if p.Ours.Purged() || !hasRow {
		for _, table := range slices.Backward(l.Tables()) {
			if err := table.remove(ctx, tx, table.AID, int64(p.AID)); err != nil {
				return err
			}
		}
		return nil
	}

	row, c := p.Row, &change{table: l.archive}
	// The state is written even if the row is soft-deleted. Otherwise undoing the delete would publish new content under an old approval.
	stateChanges := row == nil || slices.Contains(differences, State) || importedState(row.GetState()) != importedState(wanted.GetState())
	for _, codec := range l.codecs {
		text := codec.write(wanted.ImportRow)
		withState := codec.field == State || codec.field == PublishAt || codec.field == PublishedAt && wanted.GetState() == open
		if row == nil || slices.Contains(differences, codec.field) || stateChanges && withState && text != codec.write(row.ImportRow) {
			c.set(codec.column, text)
		}
	}
	if row == nil || row.deleted != wanted.deleted || slices.Contains(differences, Deleted) {
		l.setDeleted(c, wanted.deleted)
	}
	if row != nil {
		if err := c.update(ctx, tx, int64(p.AID)); err != nil || l.video == nil || !slices.Contains(differences, Parts) {
			return err
		}
		return l.writeVideos(ctx, tx, wanted, row.videos)
	}

	c.setField(AID, p.AID.String())
	c.setField(BVID, p.AID.BVID())
	if err := l.insert(ctx, tx, c); err != nil || l.video == nil {
		return err
	}
	if err := l.video.remove(ctx, tx, l.video.AID, int64(p.AID)); err != nil { // An earlier row may have left them.
		return err
	}
	return l.writeVideos(ctx, tx, wanted, nil)
}

// Hide takes a row from legacy's viewers, if ours cannot see the archive. It is
// for an archive whose other fields legacy has refused.
func (l *Layout) Hide(ctx context.Context, tx Session, p Pair) error {
	if p.Row == nil || p.Ours.Shown() != 0 || p.Row.effectiveState() != open && p.Row.effectiveState() != scheduled {
		return nil
	}
	if _, hasRow := l.toRow(p.ours()); p.Ours.Purged() || !hasRow { // Legacy has refused to part with the row.
		p.Ours.State = p.Ours.With(func(f *storedpb.Facts) { f.Purged, f.Locked = false, true })
		if _, hasRow := l.toRow(p.ours()); !hasRow {
			p.Ours.State = p.Ours.With(func(f *storedpb.Facts) { f.TrashedAt = 0 })
		}
	}
	return l.Write(ctx, tx, p, []Field{State, Visibility})
}

func (l *Layout) writeVideos(ctx context.Context, tx Session, wanted rowValues, old []video) error {
	places := map[int64]int64{}
	for i, part := range wanted.GetParts() {
		places[part.GetCid()] = int64(i + 1)
	}
	// A row whose position changes first gets one past the end, in case (aid, position) is a unique key.
	aside, kept := int64(len(places)), map[int64]video{}
	if len(old) > 0 {
		aside = max(aside, old[len(old)-1].position)
	}
	for _, v := range old {
		c := &change{table: l.video}
		switch place := places[v.Cid]; {
		case place == 0 && !l.video.has(Deleted):
			if err := l.video.remove(ctx, tx, l.video.Key, v.Cid); err != nil {
				return err
			}
		case place == 0 && !v.deleted:
			l.setDeleted(c, true)
			fallthrough
		case place != v.position && l.video.has(Deleted) && v.position <= int64(len(places)), place != 0 && place != v.position:
			aside++
			c.setField(Position, strconv.FormatInt(aside, 10))
		}
		kept[v.Cid] = v
		if err := c.update(ctx, tx, v.Cid); err != nil {
			return err
		}
	}
	for _, part := range wanted.GetParts() {
		if err := l.writeVideo(ctx, tx, wanted.GetAid(), part, places[part.GetCid()], kept[part.GetCid()]); err != nil {
			return err
		}
	}
	return nil
}

func (l *Layout) writeVideo(ctx context.Context, tx Session, aid int64, part *apiv1.Part, place int64, old video) error {
	if old.Part != nil && samePart(old.Part, part) && old.position == place && !old.deleted {
		return nil
	}
	c := &change{table: l.video}
	c.setField(Position, strconv.FormatInt(place, 10))
	c.setField(Filename, part.GetFilename())
	c.setField(Title, part.GetTitle())
	c.setField(Duration, strconv.Itoa(int(part.GetDurationSeconds())))
	l.setDeleted(c, false)
	if old.Part != nil {
		return c.update(ctx, tx, part.GetCid())
	}
	c.setField(AID, strconv.FormatInt(aid, 10))
	c.setField(CID, strconv.FormatInt(part.GetCid(), 10))
	return l.insert(ctx, tx, c)
}

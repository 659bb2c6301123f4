package mapping

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
)

// Row is an archive as the legacy tables hold it.
type Row struct {
	AID idgen.AID
	// Faults says why it cannot be mapped, if it cannot.
	Faults []string

	rowValues
	unread []Field
	videos []video
}

// rowValues is an archive's fields as a row can hold them. A soft delete is kept apart from the state, which a row keeps while it is deleted.
type rowValues struct {
	*apiv1.ImportRow
	deleted bool
}

func (s rowValues) state() apiv1.State {
	if s.deleted {
		return apiv1.State_STATE_DELETED
	}
	return s.GetState()
}

type video struct {
	*apiv1.Part
	position int64
	deleted  bool
}

// Between reads up to limit archives with an aid above after and at most last, in
// order. The session must be a transaction, for both tables to be read as of one moment.
func (l *Layout) Between(ctx context.Context, tx Session, after, last idgen.AID, limit int) ([]*Row, error) {
	const between = " > %d AND %s <= %d"
	rows, err := l.archives(ctx, tx, fmt.Sprintf(between, after, Quote(l.archive.AID.Name), last), limit)
	if err != nil || len(rows) == 0 || l.video == nil {
		return rows, err
	}
	return rows, l.videos(ctx, tx, rows, fmt.Sprintf(between, after, Quote(l.video.AID.Name), rows[len(rows)-1].AID))
}

// Among is Between for those of the archives that exist.
func (l *Layout) Among(ctx context.Context, tx Session, aids []idgen.AID) ([]*Row, error) {
	list := make([]string, len(aids))
	for i, aid := range aids {
		list[i] = aid.String()
	}
	among := " IN (" + cmp.Or(strings.Join(list, ","), "NULL") + ")"
	rows, err := l.archives(ctx, tx, among, len(aids))
	if err != nil || len(rows) == 0 || l.video == nil {
		return rows, err
	}
	return rows, l.videos(ctx, tx, rows, among)
}

func (c Column) selected() string {
	if c.Type == "bit" {
		return Quote(c.Name) + " + 0"
	}
	return Quote(c.Name)
}

// scan calls each for the rows whose aid meets a condition, with their cells by field.
func (b *Bound) scan(ctx context.Context, tx Session, condition string, each func(aid idgen.AID, cell func(Field) string)) error {
	var aid idgen.AID
	selected, cells, into := []string{Quote(b.AID.Name)}, make([]sql.NullString, len(b.fields)), []any{&aid}
	for i, field := range b.fields {
		selected, into = append(selected, b.columns[field].selected()), append(into, &cells[i])
	}
	cell := func(field Field) string {
		if i := slices.Index(b.fields, field); i >= 0 {
			return cells[i].String
		}
		return ""
	}
	return Query(ctx, tx, func(rows *sql.Rows) error {
		err := rows.Scan(into...)
		if err == nil {
			each(aid, cell)
		}
		return err
	}, "SELECT "+strings.Join(selected, ", ")+" FROM "+Quote(b.Name)+" WHERE "+selected[0]+condition)
}

func (l *Layout) archives(ctx context.Context, tx Session, condition string, limit int) (rows []*Row, err error) {
	condition += fmt.Sprintf(" ORDER BY %s LIMIT %d", Quote(l.archive.AID.Name), limit)
	err = l.archive.scan(ctx, tx, condition, func(aid idgen.AID, cell func(Field) string) {
		r := &Row{AID: aid, rowValues: rowValues{ImportRow: &apiv1.ImportRow{Aid: int64(aid), State: apiv1.State_STATE_OPEN}}}
		if !aid.Valid() {
			r.Faults = append(r.Faults, fmt.Sprintf("%s is not from 1 to %d", l.archive.AID, idgen.MaxAID))
		}
		for _, c := range l.codecs {
			r.note(l.archive, c.field, cell, c.read(r.ImportRow, cell(c.field)))
		}
		r.deleted = r.readDeleted(l.archive, cell)
		rows = append(rows, r)
	})
	return rows, err
}

func (l *Layout) videos(ctx context.Context, tx Session, rows []*Row, condition string) error {
	err := l.video.scan(ctx, tx, condition, func(aid idgen.AID, cell func(Field) string) {
		i, found := slices.BinarySearchFunc(rows, aid, func(r *Row, aid idgen.AID) int { return cmp.Compare(r.AID, aid) })
		if !found {
			return
		}
		r, v := rows[i], video{Part: &apiv1.Part{Filename: cell(Filename), Title: cell(Title)}}
		v.deleted = r.readDeleted(l.video, cell)
		var err error
		if v.Cid, err = strconv.ParseInt(cell(CID), 10, 64); err != nil || v.Cid < 1 {
			r.note(l.video, CID, cell, errors.New("is not a positive number of up to 63 bits"))
		}
		v.DurationSeconds, err = parseInt32(cell(Duration))
		r.note(l.video, Duration, cell, err)
		position, err := parseInt32(cell(Position))
		r.note(l.video, Position, cell, err)
		v.position = int64(position)
		r.videos = append(r.videos, v)
	})
	for _, r := range rows {
		slices.SortFunc(r.videos, func(a, b video) int { return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.Cid, b.Cid)) })
		for _, v := range r.videos {
			if !v.deleted {
				r.Parts = append(r.Parts, v.Part)
			}
		}
	}
	return err
}

func (r *Row) readDeleted(table *Bound, cell func(Field) string) bool {
	book, coded := table.codes[Deleted]
	if !coded {
		return !isBlank(cell(Deleted))
	}
	n, err := book.read(Deleted, cell(Deleted))
	r.note(table, Deleted, cell, err)
	return n != 0
}

// note records that a cell could not be read, if err says so.
func (r *Row) note(table *Bound, field Field, cell func(Field) string, err error) {
	if err != nil {
		r.Faults, r.unread = append(r.Faults, fmt.Sprintf("%s %.40q %v", table.columns[field], cell(field), err)), append(r.unread, field)
	}
}

// Equal reports whether two readings of a row, either of which may be nil, say the same.
func (r *Row) Equal(other *Row) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.deleted == other.deleted && proto.Equal(r.ImportRow, other.ImportRow)
}

// Access returns the state and the visibility that the row stands for. One whose
// cells cannot be read is locked, as it would be once it was carried. A nil row is deleted.
func (r *Row) Access() (apiv1.State, apiv1.Visibility) {
	if r == nil {
		return deleted, public
	}
	state := r.effectiveState()
	if len(r.Faults) > 0 && state != deleted {
		state = locked
	}
	return state, cmp.Or(r.GetVisibility(), public)
}

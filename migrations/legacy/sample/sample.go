// Package sample is a small legacy application to rehearse an adoption on: its
// schema, its mapping and its writer.
package sample

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

var (
	//go:embed schema.sql
	schema string

	// Mapping is the mapping file for the schema.
	//
	//go:embed mapping.yaml
	Mapping string
)

// states are the codes, as often as they occur.
var states = []int{0, 0, 0, 0, 0, 0, 1, -1, -6, -2, -4, -100}

// Row makes up the content of an archive.
func Row(i int) *apiv1.ImportRow {
	row := &apiv1.ImportRow{Mid: int64(1001 + i%500), Title: fmt.Sprintf("旧稿件 %d", i), Description: "From the sample legacy database.", Tags: []string{"sample", "样例"}}
	for part := range 1 + i%3 {
		row.Parts = append(row.Parts, &apiv1.Part{Title: fmt.Sprintf("P%d", part+1), DurationSeconds: int32(60 + i%600)})
	}
	return row
}

// Create makes the tables, which must not exist, and gives them archives numbered from 1.
func Create(ctx context.Context, db *sql.DB, archives int, content func(i int) *apiv1.ImportRow) error {
	for statement := range strings.SplitSeq(schema, ";") {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	const perStatement = 1000
	began := time.Date(2015, time.January, 1, 0, 0, 0, 0, time.UTC)
	for first := 0; first < archives; first += perStatement {
		var rows, videos []any
		for i := first; i < min(first+perStatement, archives); i++ {
			row, at := content(i), began.Add(time.Duration(i)*time.Minute)
			rows = append(rows, i+1, row.GetMid(), i%200, row.GetTitle(), row.GetDescription(), strings.Join(row.GetTags(), ","), i%3, states[i%len(states)], "", at, at)
			for n, part := range row.GetParts() {
				videos = append(videos, i+1, n+1, part.GetTitle(), fmt.Sprintf("n%d-%d", i+1, n+1), part.GetDurationSeconds())
			}
		}
		err := errors.Join(
			insert(ctx, db, "archive", "id, mid, typeid, title, content, tag, copyright, state, note, pubtime, ctime", rows),
			insert(ctx, db, "archive_video", "aid, index_order, eptitle, filename, duration", videos))
		if err != nil {
			return err
		}
	}
	return nil
}

func insert(ctx context.Context, db *sql.DB, table, columns string, values []any) error {
	if len(values) == 0 {
		return nil
	}
	width := strings.Count(columns, ",") + 1
	row := "(?" + strings.Repeat(",?", width-1) + ")"
	_, err := db.ExecContext(ctx, "INSERT INTO "+table+" ("+columns+") VALUES "+row+strings.Repeat(","+row, len(values)/width-1), values...) //nolint:gosec // The names are constants.
	return err
}

// Write makes one transaction of the old application, which may span both
// tables: it submits, edits, reviews or deletes. Every one changes a row.
func Write(ctx context.Context, db *sql.DB, random *rand.Rand) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var aid int64
	err = tx.QueryRowContext(ctx, "SELECT id FROM archive WHERE id >= (SELECT FLOOR(MAX(id) * ?) FROM archive) ORDER BY id LIMIT 1", random.Float64()).Scan(&aid)
	choice := random.IntN(10)
	if errors.Is(err, sql.ErrNoRows) {
		choice, err = 0, nil
	}
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	}
	word := fmt.Sprintf("改 %d", random.Uint32())
	switch choice {
	case 0, 1, 2:
		exec("INSERT INTO archive (mid, title, content, tag, state, note) VALUES (?, ?, '', 'new', -1, '')", 1001+random.IntN(500), word)
		exec("INSERT INTO archive_video (aid, index_order, filename) VALUES (LAST_INSERT_ID(), 1, ?)", word)
	case 3, 4:
		exec("UPDATE archive SET title = ?, tag = ? WHERE id = ?", word, "sample,"+word, aid)
		exec("UPDATE archive_video SET eptitle = ? WHERE aid = ?", word, aid)
	case 5:
		exec("UPDATE archive SET note = ? WHERE id = ?", word, aid)
		exec("INSERT INTO archive_video (aid, index_order, filename) SELECT ?, COALESCE(MAX(index_order), 0) + 1, ? FROM archive_video WHERE aid = ?", aid, word, aid)
	case 6:
		exec("UPDATE archive SET note = ? WHERE id = ?", word, aid)
		exec("DELETE FROM archive_video WHERE aid = ? ORDER BY index_order LIMIT 1", aid)
	case 7, 8:
		exec("UPDATE archive SET state = ?, only_self = ?, pubtime = COALESCE(pubtime, NOW()) WHERE id = ?", states[random.IntN(len(states))], random.IntN(8) == 0, aid)
	default:
		exec("DELETE FROM archive WHERE id = ?", aid)
		exec("DELETE FROM archive_video WHERE aid = ?", aid)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// Recognize fails unless Create made the database, since Write would damage a real one.
func Recognize(ctx context.Context, db *sql.DB) error {
	err := db.QueryRowContext(ctx, "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_comment = 'gaojian sample'").Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return errors.New("that is not a sample database; `gaojian legacy sample create` makes one")
	}
	return err
}

package migrations

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/diff"
	"github.com/gaojian/gaojian/internal/fault"
)

const (
	maxSuspects = 2000 // keys that wait to be looked at again
	maxNamed    = 5    // differences that a failure spells out
)

// differences says what is wrong with the target's rows, by key.
type differences map[dbproxy.Key]string

// verify compares every row of the target with the source, which keeps changing.
// What changes afterwards is checked as it is applied.
func (mv *move) verify(ctx context.Context) error {
	mv.Report(PhaseCatchUp, 0, 0)
	if _, err := mv.catchUp(ctx, nil); err != nil {
		return err
	}
	var rows int64
	mv.progress(PhaseVerifying, 0)
	for _, table := range dbproxy.Tables() {
		suspects := differences{}
		err := readAhead(ctx, mv.source, table.Whole(), func(page dbproxy.Patch) error {
			err := mv.compare(ctx, page, func(found differences) error {
				maps.Copy(suspects, found)
				if len(suspects) < maxSuspects {
					return nil
				}
				defer clear(suspects)
				return mv.confirm(ctx, table, suspects)
			})
			if err != nil {
				return err
			}
			rows += int64(len(page.Rows))
			mv.progress(PhaseVerifying, rows)
			return mv.Pace(ctx, len(page.Rows))
		})
		if err == nil {
			err = mv.confirm(ctx, table, suspects)
		}
		if err != nil {
			return err
		}
	}
	mv.State.Rows, mv.total = rows, rows
	mv.reached(verified)
	return nil
}

// confirm reads suspect rows again, and then catches up. A row that differed
// because the source had gone ahead is among those changes; any other is wrong.
func (mv *move) confirm(ctx context.Context, table dbproxy.Table, suspects differences) error {
	if len(suspects) == 0 {
		return nil
	}
	wrong := differences{}
	err := mv.source.Read(ctx, dbproxy.Patch{Table: table, Keys: slices.Sorted(maps.Keys(suspects))}, func(page dbproxy.Patch) error {
		return mv.compare(ctx, page, func(found differences) error {
			maps.Copy(wrong, found)
			return nil
		})
	})
	if err != nil {
		return err
	}
	_, err = mv.catchUp(ctx, func(patch dbproxy.Patch) {
		if patch.Table == table {
			maps.DeleteFunc(wrong, func(key dbproxy.Key, _ string) bool { return patch.Covers(key) })
		}
	})
	if err != nil || len(wrong) == 0 {
		return err
	}

	var named []string
	for _, key := range slices.Sorted(maps.Keys(wrong))[:min(len(wrong), maxNamed)] {
		named = append(named, fmt.Sprintf("%s %d is %s", table.Columns()[0], key, wrong[key]))
	}
	if len(wrong) > maxNamed {
		named = append(named, "and more")
	}
	return fault.New(fault.Precondition, dbproxy.ErrCopyDiffers.Reason,
		"the target differs from the shard in the table %s: %s. The shard has not moved; moving it again copies it afresh", table, strings.Join(named, ", "))
}

// compare reads from the target the keys that a page of the source covers, and reports the rows that differ.
func (mv *move) compare(ctx context.Context, source dbproxy.Patch, report func(differences) error) error {
	rest := source.Rows
	return mv.target.Copy.Read(ctx, source, func(target dbproxy.Patch) error {
		n := 0
		for n < len(rest) && target.Covers(rest[n].Key()) {
			n++
		}
		want := rest[:n]
		rest = rest[n:]
		if dbproxy.SameRows(want, target.Rows) {
			return nil
		}
		found := differences{}
		for ours, theirs := range diff.Pairs(byKey(want), keyOf, byKey(target.Rows), keyOf) {
			switch {
			case theirs == nil:
				found[keyOf(*ours)] = "missing"
			case ours == nil:
				found[keyOf(*theirs)] = "extra"
			case !dbproxy.SameRows(*ours, *theirs):
				found[keyOf(*ours)] = "changed"
			}
		}
		return report(found)
	})
}

func keyOf(group []dbproxy.Row) dbproxy.Key { return group[0].Key() }

// byKey groups rows that are in order of key.
func byKey(rows []dbproxy.Row) (groups [][]dbproxy.Row) {
	for _, row := range rows {
		if n := len(groups); n == 0 || keyOf(groups[n-1]) != row.Key() {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], row)
	}
	return groups
}

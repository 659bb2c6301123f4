package site

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/projections"
)

// cursors are how far a build has read home's topics. A site's build has one checkpoint for all of
// home's shards. It has no store to name, so it keeps the cursors in that field.
type cursors struct {
	archives string // a snapshot's page token until the build is full, and then a cursor
	counts   string
}

func cursorsOf(at projections.Checkpoint) (c cursors) {
	c.archives, c.counts, _ = strings.Cut(string(at.Store), " ")
	return c
}

func (c cursors) stored() control.StoreID { return control.StoreID(c.archives + " " + c.counts) }

// reaches reports whether one cursor of the public topic is at or past another on every shard.
func reaches(cursor, goal string) (bool, error) {
	have, badCursor := marksOf(cursor)
	want, badGoal := marksOf(goal)
	behind := slices.ContainsFunc(want, func(end eventlog.Mark) bool {
		return !slices.ContainsFunc(have, func(m eventlog.Mark) bool { return m.Shard == end.Shard && m.Includes(end) })
	})
	return !behind, cmp.Or(badCursor, badGoal)
}

func marksOf(cursor string) (eventlog.Cursor, error) {
	_, marks, _ := strings.Cut(cursor, "~")
	return eventlog.ParseCursor(marks, math.MaxInt16)
}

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

// place is how far a build has read home. A site has no store for its checkpoint
// to name, so the checkpoint keeps this instead.
type place struct {
	archives string // a snapshot's page token until the build is full, and then a cursor
	counts   string
}

func placeOf(at projections.Checkpoint) (p place) {
	p.archives, p.counts, _ = strings.Cut(string(at.Store), " ")
	return p
}

func (p place) stored() control.StoreID { return control.StoreID(p.archives + " " + p.counts) }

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

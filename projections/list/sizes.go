package list

import (
	"context"
	"math"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections"
)

const auditRows = 20_000

// AuditSizes compares the stored sizes of tabs with the rows, for some of the
// creators that follow one. It returns those whose sizes are wrong, after counting
// them anew if asked to, and the last creator that it covered, or zero at the end.
func (e *Embedded) AuditSizes(ctx context.Context, after idgen.MID, repair bool) (wrong []idgen.MID, last idgen.MID, err error) {
	builds, err := e.Builds(ctx)
	if err != nil {
		return nil, 0, err
	}
	build, until := builds.Current, idgen.MID(math.MaxInt64)
	err = e.Read(ctx, sqldb.Select(sqldb.Into(&last), "SELECT mid FROM list_rows WHERE build = ? AND mid > ? ORDER BY mid LIMIT 1 OFFSET ?", build, after, auditRows))
	if err != nil {
		return nil, 0, err
	} else if last != 0 {
		until = last
	}

	// One statement sees both tables as of one moment.
	const within = " WHERE build = ? AND mid > ? AND mid <= ?"
	err = e.Read(ctx, sqldb.Select(sqldb.Append(&wrong),
		"SELECT DISTINCT mid FROM (SELECT mid, tab, size FROM list_tabs"+within+" UNION ALL SELECT mid, tab, -1 FROM list_rows"+within+")"+
			" GROUP BY mid, tab HAVING SUM(size) != 0", build, after, until, build, after, until))
	if err == nil && repair && len(wrong) > 0 {
		err = e.recount(ctx, build, wrong)
	}
	return wrong, last, err
}

func (e *Embedded) recount(ctx context.Context, build projections.Build, mids []idgen.MID) error {
	return e.Write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue("DELETE FROM list_tabs WHERE build = ? AND mid IN ?", build, sqldb.List(mids))
		tx.Queue("INSERT INTO list_tabs SELECT build, mid, tab, COUNT(*) FROM list_rows WHERE build = ? AND mid IN ? GROUP BY mid, tab", build, sqldb.List(mids))
		return nil
	})
}

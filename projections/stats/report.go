package stats

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"
	_ "time/tzdata" // The binary may run where no zones are installed.

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	usualDays = 30
	maxDays   = 366
)

// Period is whole days in a time zone, and which submits to count.
type Period struct {
	days     []string
	bounds   []eventlog.Time // where each day begins, and where the last ends
	now      eventlog.Time
	channel  *string
	category *int32
}

// PeriodOf reads a caller's period, and adds what is wrong with it to bad.
func PeriodOf(bad *fault.Fields, given *apiv1.Period, now time.Time) Period {
	given = cmp.Or(given, new(apiv1.Period))
	zone, err := time.LoadLocation(given.GetTimeZone())
	if err != nil {
		bad.Add("period.time_zone", "is not an IANA time zone, such as Asia/Shanghai")
		zone = time.UTC
	}
	// Dates are counted in UTC, where every day is as long as the next.
	date := func(field, text, otherwise string) time.Time {
		day, err := time.Parse(time.DateOnly, cmp.Or(text, otherwise))
		if err != nil {
			bad.Add(field, "must be a date such as 2030-01-31")
			day, _ = time.Parse(time.DateOnly, otherwise)
		}
		return day
	}
	last := date("period.last_day", given.GetLastDay(), now.In(zone).Format(time.DateOnly))
	first := date("period.first_day", given.GetFirstDay(), last.AddDate(0, 0, 1-usualDays).Format(time.DateOnly))
	if first.After(last) || !first.AddDate(0, 0, maxDays).After(last) {
		bad.Add("period.first_day", "must be last_day or up to %d days before it", maxDays-1)
		return Period{}
	}

	p := Period{now: eventlog.TimeOf(now), channel: given.Channel, category: given.CategoryId}
	for day := first; ; day = day.AddDate(0, 0, 1) {
		begins := time.Date(day.Year(), day.Month(), day.Day(), 0, 0, 0, 0, zone)
		if begins.Day() != day.Day() { // The clocks skipped midnight.
			_, begins = begins.ZoneBounds()
		}
		p.bounds = append(p.bounds, eventlog.TimeOf(begins))
		if day.After(last) {
			return p
		}
		p.days = append(p.days, day.Format(time.DateOnly))
	}
}

func (p Period) dayOf(t eventlog.Time) int {
	next, _ := slices.BinarySearch(p.bounds, t+1)
	return next - 1
}

// submitted returns a query on the period's rows of a table that has channels and categories.
func (p Period) submitted(row func(*sql.Rows) error, head, tail string, more ...any) sqldb.Query {
	head, args := head+" WHERE time >= ? AND time < ?", []any{p.bounds[0], p.bounds[len(p.days)]}
	if p.channel != nil {
		head, args = head+" AND channel = ?", append(args, *p.channel)
	}
	if p.category != nil {
		head, args = head+" AND category = ?", append(args, *p.category)
	}
	return sqldb.Select(row, head+tail, append(args, more...)...)
}

// Slowest returns the measured archives that took longest to first open, the slowest first.
func (m *Model) Slowest(ctx context.Context, p Period, limit int) (aids []idgen.AID, err error) {
	err = m.db.Read(ctx, p.submitted(sqldb.Append(&aids), "SELECT aid FROM opens", " AND NOT scheduled AND NOT purged ORDER BY took DESC, aid LIMIT ?", limit))
	return aids, err
}

// Report returns a period's figures.
func (m *Model) Report(ctx context.Context, p Period) (*apiv1.Statistics, error) {
	report := new(apiv1.Statistics)
	if err := m.openings(ctx, p, report); err != nil {
		return nil, err
	}
	return report, m.work(ctx, p, report)
}

type sample struct {
	submits, opens int64
	took           []eventlog.Time
	creators       []idgen.MID // of the submits; figures drops the repeats
}

func (s *sample) merge(other *sample) {
	s.submits, s.opens, s.took = s.submits+other.submits, s.opens+other.opens, append(s.took, other.took...)
	s.creators = append(s.creators, other.creators...)
}

// percentile returns the nearest rank among sorted times, of which there must be some.
func percentile(sorted []eventlog.Time, percent int) eventlog.Time {
	return sorted[(len(sorted)*percent+99)/100-1]
}

func (s *sample) figures(day, channel string, category int32) *apiv1.Openings {
	slices.Sort(s.took)
	slices.Sort(s.creators)
	s.creators = slices.Compact(s.creators)
	took := func(percent int) *durationpb.Duration {
		if len(s.took) == 0 {
			return nil
		}
		return durationOf(percentile(s.took, percent))
	}
	return &apiv1.Openings{
		Day: day, Channel: channel, CategoryId: category, Submits: s.submits, Opens: s.opens, Measured: int64(len(s.took)),
		P50: took(50), P90: took(90), P95: took(95), P99: took(99), Creators: int64(len(s.creators)),
	}
}

func durationOf(t eventlog.Time) *durationpb.Duration {
	return durationpb.New(time.Duration(t) * time.Microsecond)
}

func (m *Model) openings(ctx context.Context, p Period, report *apiv1.Statistics) error {
	type group struct {
		day      int
		channel  string
		category int32
	}
	groups, lengths := map[group]*sample{}, new(bands)
	add := func(rows *sql.Rows) error {
		var (
			g         group
			at, took  eventlog.Time
			row       sample
			creator   idgen.MID
			seconds   int64
			scheduled bool
		)
		if err := rows.Scan((*int64)(&at), &g.channel, &g.category, &row.submits, (*int64)(&creator), &row.opens, (*int64)(&took), &seconds, &scheduled); err != nil {
			return err
		}
		if row.opens > 0 && !scheduled {
			row.took = []eventlog.Time{took}
		}
		if row.opens > 0 {
			lengths.of(seconds).merge(&row)
		} else {
			row.creators = []idgen.MID{creator}
		}
		g.day = p.dayOf(at)
		if groups[g] == nil {
			groups[g] = new(sample)
		}
		groups[g].merge(&row)
		return nil
	}
	err := m.db.Read(ctx,
		p.submitted(add, "SELECT time, channel, category, archives, mid, 0, 0, 0, 0 FROM submits", ""),
		p.submitted(add, "SELECT time, channel, category, 0, 0, 1, took, seconds, scheduled FROM opens", ""))
	if err != nil {
		return err
	}

	days, total := make([]sample, len(p.days)), sample{}
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.channel, b.channel), cmp.Compare(a.category, b.category))
	}) {
		report.Groups = append(report.Groups, groups[g].figures(p.days[g.day], g.channel, g.category))
		days[g.day].merge(groups[g])
	}
	for i := range days {
		report.Days = append(report.Days, days[i].figures(p.days[i], "", 0))
		total.merge(&days[i])
	}
	report.Total, report.Lengths = total.figures("", "", 0), lengths.figures()
	return nil
}

func (m *Model) work(ctx context.Context, p Period, report *apiv1.Statistics) error {
	const wholePeriod = -1
	type group struct {
		day  int
		step string
	}
	sums := map[group]work{}
	err := m.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var (
			k workKey
			w work
		)
		err := rows.Scan(&k.time, &k.step, &w.passed, &w.failed, &w.seconds, &w.spent)
		for _, g := range []group{{wholePeriod, k.step}, {p.dayOf(k.time), k.step}} {
			sum := sums[g]
			sums[g] = work{sum.passed + w.passed, sum.failed + w.failed, sum.seconds + w.seconds, sum.spent + w.spent}
		}
		return err
	}, "SELECT time, step, passed, failed, seconds, spent FROM work WHERE time >= ? AND time < ?", p.bounds[0], p.bounds[len(p.days)]))

	for _, g := range slices.SortedFunc(maps.Keys(sums), func(a, b group) int { return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.step, b.step)) }) {
		w := sums[g]
		per := func(t eventlog.Time) float64 {
			if t <= 0 {
				return 0
			}
			return float64(w.seconds) / durationOf(t).AsDuration().Seconds()
		}
		figures := &apiv1.StepWork{
			Step: g.step, Passed: w.passed, Failed: w.failed, VideoSeconds: w.seconds, Work: durationOf(w.spent), VideoSecondsPerWorkSecond: per(w.spent),
		}
		from, to := p.bounds[0], p.bounds[len(p.days)]
		if g.day == wholePeriod {
			report.Steps = append(report.Steps, figures)
		} else {
			from, to, figures.Day = p.bounds[g.day], p.bounds[g.day+1], p.days[g.day]
			report.StepDays = append(report.StepDays, figures)
		}
		figures.VideoSecondsPerSecond = per(min(to, p.now) - from)
	}
	return err
}

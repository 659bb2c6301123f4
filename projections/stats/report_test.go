package stats

import (
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestDaysBeginInTheirZone(t *testing.T) {
	for _, c := range []struct{ zone, day, begins string }{
		{"", "2024-09-08", "2024-09-08T00:00:00Z"},
		{"Asia/Kathmandu", "2024-09-08", "2024-09-08T00:00:00+05:45"},
		{"America/Santiago", "2024-09-08", "2024-09-08T01:00:00-03:00"}, // It had no midnight.
	} {
		begins, err := time.Parse(time.RFC3339, c.begins)
		testenv.OK(t, err)
		var bad fault.Fields
		p := PeriodOf(&bad, &apiv1.Period{TimeZone: c.zone}, begins)
		testenv.OK(t, bad.Err())
		testenv.Equal(t, "days", len(p.days), usualDays)
		testenv.Equal(t, c.zone, p.days[p.dayOf(eventlog.TimeOf(begins))], c.day)
		testenv.Equal(t, c.zone+", a moment earlier", p.dayOf(eventlog.TimeOf(begins)-1), usualDays-2)
	}
}

func TestBadPeriods(t *testing.T) {
	for _, period := range []*apiv1.Period{
		{TimeZone: "Beijing"}, {LastDay: "8/9/2024"}, {FirstDay: "2024-01-02", LastDay: "2024-01-01"}, {FirstDay: "2024-01-01", LastDay: "2025-01-01"},
	} {
		var bad fault.Fields
		PeriodOf(&bad, period, time.Now())
		testenv.Equal(t, "bad fields of "+period.String(), len(bad), 1)
	}
}

package stats

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestACreatorCountsOnceInADayAndOnceInThePeriod(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	submit := func(mid int64, hoursFromNoon time.Duration, channel string, category int32, origin eventlog.Origin) {
		after := &storedpb.Facts{Mid: mid, Channel: channel, FirstCategoryId: category}
		event := &storedpb.Event{Change: &storedpb.Event_Submitted{Submitted: new(storedpb.Submitted)}, After: after}
		l.log(1, eventlog.Entry{Type: eventlog.TypeChange, Time: noon.Add(hoursFromNoon * time.Hour), Origin: origin}, event)
		l.report(nil) // Each is in a batch of its own.
	}
	submit(7, -24, "web", 1, eventlog.OriginAPI)
	submit(7, 0, "web", 1, eventlog.OriginAPI)
	submit(7, 0, "web", 1, eventlog.OriginAPI)
	submit(7, 1, "app", 2, eventlog.OriginAPI)
	submit(8, -14, "web", 2, eventlog.OriginAPI) // the next morning in Shanghai
	submit(9, 6, "web", 1, eventlog.OriginAPI)   // likewise, which is after the period
	submit(10, 0, "web", 1, eventlog.OriginImport)

	for want, period := range map[string]*apiv1.Period{
		"2 and 2 a day, 3 in all, with 6 submits": {},
		"1 and 2 a day, 2 in all, with 5 submits": {TimeZone: "Asia/Shanghai"},
		"0 and 1 a day, 1 in all, with 1 submits": {Channel: new("app")},
		"1 and 1 a day, 2 in all, with 2 submits": {CategoryId: new(int32(2))},
	} {
		period.FirstDay, period.LastDay = "2030-01-01", "2030-01-02"
		r, err := l.model.Report(t.Context(), PeriodOf(new(fault.Fields), period, noon.Std()))
		testenv.OK(t, err)
		testenv.Equal(t, "the creators of "+period.String(), fmt.Sprintf("%d and %d a day, %d in all, with %d submits",
			r.GetDays()[0].GetCreators(), r.GetDays()[1].GetCreators(), r.GetTotal().GetCreators(), r.GetTotal().GetSubmits()), want)
	}
}

func TestOpeningsAreSplitByLength(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	for i, seconds := range []int64{0, 1, 59, 60, 299, 300, 3599, 3600, 1 << 40} {
		after := &storedpb.Facts{CreatedAt: int64(noon), PublishedAt: int64(noon.Add(time.Duration(i+1) * time.Second)), Scheduled: seconds == 299}
		if seconds == 3600 {
			after.Channel = "app"
		}
		event := &storedpb.Event{Change: &storedpb.Event_Approved{Approved: new(storedpb.Approved)}, FirstOpen: true, After: after, Seconds: seconds}
		l.log(idgen.AID(i+1), eventlog.Entry{Type: eventlog.TypeChange}, event)
	}
	var got []string
	for _, b := range l.report(nil).GetLengths() {
		got = append(got, fmt.Sprintf("%d-%d: %d %d %v", b.GetMinSeconds(), b.GetMaxSeconds(), b.GetOpens(), b.GetMeasured(), b.GetP99().AsDuration()))
	}
	testenv.Equal(t, "each band's opens, those measured, and p99", strings.Join(got, ", "),
		"0-0: 1 1 1s, 1-59: 2 2 3s, 60-299: 2 1 4s, 300-1199: 1 1 6s, 1200-3599: 1 1 7s, 3600-0: 2 2 9s")

	app := l.report(new("app")).GetLengths()
	testenv.Equal(t, "one channel's shortest and longest", fmt.Sprint(app[1].GetOpens(), app[5].GetOpens()), "0 1")
	testenv.Equal(t, "only the last band has no end", app[0].MaxSeconds != nil && app[5].MaxSeconds == nil, true)
}

package stats

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

var noon = eventlog.TimeOf(time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC))

// ledger is a store of one shard, whose log a test writes entry by entry, and its statistics.
type ledger struct {
	t     *testing.T
	store *dbproxy.Store
	shard sqldb.URL
	model *Model
}

func newLedger(t *testing.T) *ledger {
	t.Helper()
	u := testenv.SQLite(t)
	model, err := Open(t.Context(), testenv.SQLite(t))
	testenv.OK(t, err)
	testenv.Close(t, model)
	return &ledger{t: t, store: dbproxytest.OpenConfig(t, control.Config{URL: u, Shards: 1}), shard: u.Sibling("shard_0"), model: model}
}

func (l *ledger) log(aid idgen.AID, entry eventlog.Entry, payload proto.Message) {
	l.t.Helper()
	entry.Stream, entry.Origin = archive.Kind.Stream(aid), cmp.Or(entry.Origin, eventlog.OriginAPI)
	write := dbproxy.Write{Stream: entry.Stream, MakeChange: func(now dbproxy.Moment, _ dbproxy.Stored) (_ dbproxy.Change, err error) {
		entry.Position, entry.Version = now.Position+1, eventlog.Version(now.Position+1)
		entry.Payload, err = proto.Marshal(payload)
		return dbproxy.Change{Entries: []eventlog.Entry{entry}, Snapshot: eventlog.Snapshot{State: []byte{0}}}, err
	}}
	testenv.OK(l.t, l.store.Shards()[0].Write(l.t.Context(), write)[0].Err)
}

func (l *ledger) submit(aid idgen.AID, at eventlog.Time, channel string, origin eventlog.Origin) {
	event := &storedpb.Event{Change: &storedpb.Event_Submitted{Submitted: new(storedpb.Submitted)}, After: &storedpb.Facts{Channel: channel}}
	l.log(aid, eventlog.Entry{Type: eventlog.TypeChange, Time: at, Origin: origin}, event)
}

// open logs an archive's first opening, and returns its facts.
func (l *ledger) open(aid idgen.AID, took time.Duration, scheduled bool) *storedpb.Facts {
	after := &storedpb.Facts{CreatedAt: int64(noon), PublishedAt: int64(noon.Add(took)), Scheduled: scheduled}
	event := &storedpb.Event{Change: &storedpb.Event_Approved{Approved: new(storedpb.Approved)}, FirstOpen: true, After: after}
	l.log(aid, eventlog.Entry{Type: eventlog.TypeChange, Time: noon.Add(took)}, event)
	return after
}

// period is the day of noon and the one before.
func (l *ledger) period(channel *string) Period {
	return PeriodOf(new(fault.Fields), &apiv1.Period{FirstDay: "2030-01-01", LastDay: "2030-01-02", Channel: channel}, noon.Add(24*time.Hour).Std())
}

func (l *ledger) report(channel *string) *apiv1.Statistics {
	l.t.Helper()
	for more := true; more; {
		var err error
		more, err = l.model.step(l.t.Context(), l.store.Shards()[0])
		testenv.OK(l.t, err)
	}
	report, err := l.model.Report(l.t.Context(), l.period(channel))
	testenv.OK(l.t, err)
	return report
}

func TestSubmitsAreCountedOnceByDayAndChannel(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.submit(1, noon.Add(-24*time.Hour), "web", eventlog.OriginAPI)
	l.submit(2, noon, "web", eventlog.OriginAPI)
	testenv.Equal(t, "submits so far", l.report(nil).GetTotal().GetSubmits(), 2)

	pt.OtherKind(t, l.store, 2)
	l.submit(3, noon, "web", eventlog.OriginAPI)
	l.submit(4, noon, "app", eventlog.OriginAPI)
	l.submit(5, noon, "web", eventlog.OriginImport)
	l.submit(6, noon, "web", eventlog.OriginLegacy)
	l.submit(7, noon.Add(12*time.Hour), "web", eventlog.OriginAPI)
	var groups []string
	for _, g := range l.report(nil).GetGroups() {
		groups = append(groups, fmt.Sprint(g.GetDay(), " ", g.GetChannel(), " ", g.GetSubmits()))
	}
	testenv.Equal(t, "groups", strings.Join(groups, ", "), "2030-01-01 web 1, 2030-01-02 app 1, 2030-01-02 web 2")
	testenv.Equal(t, "one channel's submits", l.report(new("app")).GetTotal().GetSubmits(), 1)
}

func TestOpeningsAreMeasuredUnlessScheduledAndOutlastAPurge(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	var slowest *storedpb.Facts
	for aid := idgen.AID(1); aid <= 10; aid++ {
		slowest = l.open(aid, time.Duration(aid)*time.Minute, false)
	}
	l.open(11, time.Hour, true)
	l.log(10, eventlog.Entry{Type: eventlog.TypeChange}, &storedpb.Event{Change: &storedpb.Event_Purged{Purged: new(storedpb.Purged)}, After: slowest})
	pt.OtherKind(t, l.store, 9)

	total := l.report(nil).GetTotal()
	testenv.Equal(t, "opens, those measured, and their percentiles",
		fmt.Sprint(total.GetOpens(), total.GetMeasured(), total.GetP50().AsDuration(), total.GetP90().AsDuration(), total.GetP99().AsDuration()), "11 10 5m0s 9m0s 10m0s")
	aids, err := l.model.Slowest(t.Context(), l.period(nil), 2)
	testenv.OK(t, err)
	testenv.Equal(t, "the slowest that can still be looked at", fmt.Sprint(aids), "[9 8]")
}

func TestWorkCountsEveryAttemptButNoReview(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	attempt := func(step string, change storedpb.StepChange) {
		task := &storedpb.Task{Step: step, StartedAt: int64(noon), Seconds: 90}
		l.log(1, eventlog.Entry{Type: eventlog.TypeStep, Time: noon.Add(10 * time.Second)}, &storedpb.StepEvent{Change: change, Tasks: []*storedpb.Task{task}})
	}
	attempt("transcode", storedpb.StepChange_STEP_CHANGE_FAILED)
	attempt("transcode", storedpb.StepChange_STEP_CHANGE_TIMED_OUT)
	attempt("transcode", storedpb.StepChange_STEP_CHANGE_EXTENDED)
	attempt("transcode", storedpb.StepChange_STEP_CHANGE_PASSED)
	attempt(flow.Review, storedpb.StepChange_STEP_CHANGE_PASSED)

	steps := l.report(nil).GetSteps()
	testenv.Equal(t, "steps", len(steps), 1)
	s := steps[0]
	testenv.Equal(t, "passed, failed, video seconds, work and speed",
		fmt.Sprint(s.GetPassed(), s.GetFailed(), s.GetVideoSeconds(), s.GetWork().AsDuration(), s.GetVideoSecondsPerWorkSecond()), "1 2 90 30s 3")
}

func TestALogThatIsNoLongerTheOneCountedIsCountedAnew(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	for aid := range idgen.AID(3) {
		l.submit(aid+1, noon, "web", eventlog.OriginAPI)
	}
	testenv.Equal(t, "submits", l.report(nil).GetTotal().GetSubmits(), 3)
	pt.Exec(t, l.shard, "DELETE FROM log WHERE position > 1", "UPDATE head SET position = 1")
	testenv.Equal(t, "submits after a loss", l.report(nil).GetTotal().GetSubmits(), 1)

	other := newLedger(t)
	other.model = l.model
	testenv.Equal(t, "submits of another store", other.report(nil).GetTotal().GetSubmits(), 0)
}

// Package stats counts submits and their creators, first openings and each step's work.
//
// It reads only log entries, which hold no text, so a purge changes no figure
// and a replay gives the same ones. Each data directory has a file of its own, whose
// sums commit together with the mark that they have reached in the log.
//
// It also has the metrics for alerts on production.
package stats

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gaojian/gaojian/command/flow"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/projections/follow"
)

const (
	batchSize = 4000
	quarter   = eventlog.Time(15 * time.Minute / time.Microsecond)
)

// Nobody waits for these figures, so they are taken in large batches.
var pace = follow.Pace{Poll: time.Second, Linger: 500 * time.Millisecond}

var (
	marksTable = sqldb.NewTable("marks", "shard", "store, era, position, fingerprint")
	opensTable = sqldb.NewTable("opens", "time, aid", "shard, channel, category, took, seconds, scheduled, withheld, purged")
)

// Model is the statistics.
type Model struct{ db *sqldb.DB }

// Open opens the SQLite file at u, making it if need be.
func Open(ctx context.Context, u sqldb.URL) (*Model, error) {
	db, err := sqldb.Open(ctx, u, sqldb.Options{Create: true, Derived: true})
	if err != nil {
		return nil, err
	}
	if err := db.Migrate(ctx, Schema, 0); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Model{db: db}, nil
}

// Close closes the file.
func (m *Model) Close() error { return m.db.Close() }

// Follower returns the follower that keeps the statistics of a store.
func (m *Model) Follower(store *dbproxy.Store, log *slog.Logger) *follow.Follower {
	return &follow.Follower{
		Name: "stats", Doing: "taking the statistics", Store: store, Pace: pace, Log: log,
		Start: func(shard *dbproxy.Shard) follow.Handler {
			return func(ctx context.Context) (bool, error) { return m.step(ctx, shard) }
		},
		Reached: func(ctx context.Context, shard idgen.Shard) (*eventlog.Mark, error) {
			at, _, err := m.mark(ctx, shard)
			return &at, err
		},
	}
}

func (m *Model) mark(ctx context.Context, shard idgen.Shard) (at eventlog.Mark, store control.StoreID, err error) {
	err = m.db.Read(ctx, selectMark(shard, &at, &store))
	return at, store, err
}

func selectMark(shard idgen.Shard, at *eventlog.Mark, store *control.StoreID) sqldb.Query {
	at.Shard = shard
	return sqldb.Select(sqldb.Into(store, &at.Era, &at.Position, &at.Check), "SELECT store, era, position, fingerprint FROM marks WHERE shard = ?", shard)
}

// writeAt commits what write queues, unless the shard's mark has moved from the one given.
// Another server on the same data directory has then done this work already.
func (m *Model) writeAt(ctx context.Context, at eventlog.Mark, write func(*sqldb.Tx)) error {
	return m.db.Write(ctx, func(tx *sqldb.Tx) error {
		var stored eventlog.Mark
		if err := tx.Read(ctx, selectMark(at.Shard, &stored, new(control.StoreID))); err != nil {
			return err
		}
		if stored == at {
			write(tx)
		}
		return nil
	})
}

func (m *Model) step(ctx context.Context, shard *dbproxy.Shard) (more bool, err error) {
	at, store, err := m.mark(ctx, shard.Number())
	if err != nil {
		return false, err
	}
	page, head, err := follow.ReadLog(ctx, shard, at, batchSize)
	// Sums cannot be taken back one by one, so a shard whose log is no longer the one that was counted is counted anew.
	if follow.Lost(err) || err == nil && store != "" && store != head.Store {
		return true, m.writeAt(ctx, at, func(tx *sqldb.Tx) {
			for _, table := range []string{"marks", "submits", "work", "opens"} {
				tx.Queue("DELETE FROM "+table+" WHERE shard = ?", at.Shard)
			}
		})
	}
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}

	t := tally{submits: map[submitKey]int64{}, work: map[workKey]work{}}
	for aid, entry := range page.Archives() {
		if err := t.add(aid, entry); err != nil {
			return false, err
		}
	}
	return head.Position-page.Next.Position >= batchSize, m.writeAt(ctx, at, func(tx *sqldb.Tx) {
		t.store(tx, page.Next)
		tx.Upsert(marksTable, at.Shard, head.Store, page.Next.Era, page.Next.Position, page.Next.Check)
	})
}

// tally is what a batch of entries adds.
type tally struct {
	submits        map[submitKey]int64
	work           map[workKey]work
	opened, purged []opening
}

type (
	submitKey struct {
		time     eventlog.Time
		channel  string
		category int32
		mid      idgen.MID
	}
	workKey struct {
		time eventlog.Time
		step string
	}
	work struct {
		passed, failed, seconds int64
		spent                   eventlog.Time
	}
	opening struct {
		aid idgen.AID
		*storedpb.Facts
		seconds  int64 // of video
		withheld bool  // it was private, locked or in the trash when its production ended
	}
)

func (t *tally) add(aid idgen.AID, entry eventlog.Entry) error {
	switch {
	case entry.Type == eventlog.TypeStep:
		event, err := storedpb.StepEventOf(entry)
		for _, task := range event.GetTasks() {
			t.addWork(entry.Time, event.GetChange(), task)
		}
		return err
	case entry.Type != eventlog.TypeChange, entry.Origin == eventlog.OriginImport, entry.Origin == eventlog.OriginLegacy:
		return nil
	}
	event, err := storedpb.EventOf(entry)
	switch after := event.GetAfter(); {
	case after.GetImported():
	case event.GetSubmitted() != nil:
		t.submits[submitKey{entry.Time / quarter * quarter, after.GetChannel(), after.GetFirstCategoryId(), idgen.MID(after.GetMid())}]++
	case event.GetFirstOpen():
		withheld := event.GetVisibilityChanged() != nil || event.GetUnlocked() != nil || event.GetRestored() != nil
		t.opened = append(t.opened, opening{aid: aid, Facts: after, seconds: event.GetSeconds(), withheld: withheld})
	case event.GetPurged() != nil:
		t.purged = append(t.purged, opening{aid: aid, Facts: after})
	}
	return err
}

func (t *tally) addWork(at eventlog.Time, change storedpb.StepChange, task *storedpb.Task) {
	if task.GetStep() == flow.Review {
		return
	}
	key := workKey{at / quarter * quarter, task.GetStep()}
	sum := t.work[key]
	switch change {
	case storedpb.StepChange_STEP_CHANGE_PASSED:
		sum.passed, sum.seconds = sum.passed+1, sum.seconds+task.GetSeconds()
	case storedpb.StepChange_STEP_CHANGE_FAILED, storedpb.StepChange_STEP_CHANGE_TIMED_OUT:
		sum.failed++
	default:
		return
	}
	sum.spent += at - eventlog.Time(task.GetStartedAt())
	t.work[key] = sum
}

func (t *tally) store(tx *sqldb.Tx, at eventlog.Mark) {
	for k, archives := range t.submits {
		tx.Queue("INSERT INTO submits VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET archives = archives + excluded.archives",
			k.time, at.Shard, k.channel, k.category, k.mid, archives)
	}
	for k, w := range t.work {
		tx.Queue("INSERT INTO work VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET passed = passed + excluded.passed,"+
			" failed = failed + excluded.failed, seconds = seconds + excluded.seconds, spent = spent + excluded.spent",
			k.time, at.Shard, k.step, w.passed, w.failed, w.seconds, w.spent)
	}
	for _, o := range t.opened {
		tx.Upsert(opensTable, o.GetPublishedAt(), o.aid, at.Shard, o.GetChannel(), o.GetFirstCategoryId(), o.GetPublishedAt()-o.GetCreatedAt(),
			o.seconds, o.GetScheduled(), o.withheld, false)
	}
	for _, o := range t.purged {
		tx.Queue("UPDATE opens SET purged = 1 WHERE time = ? AND aid = ?", o.GetPublishedAt(), o.aid)
	}
}

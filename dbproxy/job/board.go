package job

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/wake"
)

const (
	boardPoll = 500 * time.Millisecond
	retryFor  = 3 * time.Second // an update that meets an outage
)

var jobsTable = sqldb.NewTable("jobs", "name", "active, record")

// Board is a store's list of jobs. Any instance may start and steer jobs there, and it runs those that it has handlers for.
type Board struct {
	db       *sqldb.DB
	leases   *control.Leases
	log      *slog.Logger
	handlers map[Kind]func(context.Context, *runner) error
	checks   map[Name]Check
	posted   wake.Signal
}

// NewBoard returns the board of a store.
func NewBoard(ctl *control.Control, leases *control.Leases, log *slog.Logger) *Board {
	return &Board{
		db: ctl.DB(), leases: leases, log: log,
		handlers: map[Kind]func(context.Context, *runner) error{}, checks: map[Name]Check{},
	}
}

// Start posts a job with its first state. It replaces one of that name that has ended.
func Start[State any](ctx context.Context, b *Board, kind Kind, name Name, state State, steering Steering) (Job, error) {
	encoded, err := json.Marshal(state)
	if err != nil {
		return Job{}, err
	}
	j, err := b.update(ctx, name, func(j *Job) error {
		if j.Status == Active {
			return ErrActive
		}
		*j = Job{Name: name, Kind: kind, Status: Active, Steering: steering, State: encoded, Started: j.Updated, Updated: j.Updated}
		return nil
	})
	b.posted.Announce()
	return j, err
}

// StateOf decodes the state that a job last saved.
func StateOf[State any](j Job) (state State, err error) {
	if err := json.Unmarshal(j.State, &state); err != nil {
		return state, fmt.Errorf("decode the state of job %s: %w", j.Name, err)
	}
	return state, nil
}

// Steer changes what is wanted of an active job.
func (b *Board) Steer(ctx context.Context, name Name, steer func(*Steering)) (Job, error) {
	return b.update(ctx, name, func(j *Job) error {
		switch j.Status {
		case "":
			return ErrNotFound
		case Active:
			steer(&j.Steering)
			return nil
		default:
			return ErrEnded
		}
	})
}

// Get returns the job of that name, or ErrNotFound.
func (b *Board) Get(ctx context.Context, name Name) (Job, error) {
	j, err := b.Find(ctx, name)
	if err == nil && j.Status == "" {
		return j, ErrNotFound
	}
	return j, err
}

// Find returns the job of that name, or the zero Job if there has been none.
func (b *Board) Find(ctx context.Context, name Name) (j Job, err error) {
	err = b.db.Read(ctx, b.selectJob(&j, name))
	return j, err
}

// List returns every job, in order of name.
func (b *Board) List(ctx context.Context) (jobs []Job, err error) {
	err = b.db.Read(ctx, b.selectJobs(func(j Job) { jobs = append(jobs, j) }, "ORDER BY name"))
	return jobs, err
}

func (b *Board) selectJob(into *Job, name Name) sqldb.Query {
	return b.selectJobs(func(j Job) { *into = j }, "WHERE name = ?", name)
}

func (b *Board) selectJobs(each func(Job), rest string, args ...any) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var (
			record sql.RawBytes
			now    eventlog.Time
			j      Job
		)
		if err := rows.Scan(&record, &now); err != nil {
			return err
		}
		err := json.Unmarshal(record, &j)
		j.unattended = j.Status == Active && now.Std().Sub(j.Updated) > unattendedAfter
		each(j)
		return err
	}, "SELECT record, "+b.db.Now()+" FROM jobs "+rest, args...)
}

// update changes a job under the control database's lock. If there is none of that name, change gets the zero Job.
func (b *Board) update(ctx context.Context, name Name, change func(*Job) error) (j Job, err error) {
	err = sqldb.Retry(ctx, retryFor, func() error {
		return b.db.Write(ctx, func(tx *sqldb.Tx) error {
			var now eventlog.Time
			j = Job{}
			lock := sqldb.Select(sqldb.Into(&now), "SELECT "+b.db.Now()+" FROM store WHERE one = 1"+b.db.ForUpdate())
			if err := tx.Read(ctx, lock, b.selectJob(&j, name)); err != nil {
				return err
			}
			j.Updated = now.Std()
			if err := change(&j); err != nil {
				return err
			}
			j.unattended = false
			record, err := json.Marshal(j)
			tx.Upsert(jobsTable, name, j.Status == Active, record)
			return err
		})
	})
	return j, err
}

// Run runs active jobs until ctx ends. Handlers must be added before.
func (b *Board) Run(ctx context.Context) error {
	return b.RunOnly(ctx, func(Kind) bool { return true })
}

// RunOnly is Run for some kinds of job.
func (b *Board) RunOnly(ctx context.Context, wanted func(Kind) bool) error {
	var (
		runners sync.WaitGroup
		running sync.Map // of names
	)
	defer runners.Wait()
	for {
		posted := b.posted.Next()
		var active []Job
		// The error is dropped because control.Leases already logs an outage of this database.
		_ = b.db.Read(ctx, b.selectJobs(func(j Job) { active = append(active, j) }, "WHERE active = 1"))
		for _, j := range active {
			if b.handlers[j.Kind] == nil || !wanted(j.Kind) {
				continue
			}
			if _, taken := running.LoadOrStore(j.Name, true); !taken {
				runners.Go(func() {
					defer running.Delete(j.Name)
					err := b.leases.Do(ctx, "job/"+string(j.Name), func(ctx context.Context, token control.Token) error {
						return b.run(ctx, j.Name, token)
					})
					if err != nil && ctx.Err() == nil && !errors.Is(err, ErrEnded) {
						b.log.Warn("a job was interrupted, and will be resumed", "job", j.Name, "error", err)
					}
				})
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-posted:
		case <-time.After(boardPoll):
		}
	}
}

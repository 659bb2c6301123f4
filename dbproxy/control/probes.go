package control

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	instanceLease = "instance/"

	probePoll    = 200 * time.Millisecond
	answerPoll   = 20 * time.Millisecond
	probeTimeout = 15 * time.Second
)

var probesTable = sqldb.NewTable("probes", "holder, id", "asked, question, answered, problem")

// Probe asks an instance whether it could reach a shard at the place that a move is taking it to.
type Probe struct {
	Shard idgen.Shard `json:"shard"`
	Place sqldb.Ref   `json:"place"`
	// Generation is that of the copy to be found there, or zero if it is yet to be made.
	Generation Generation `json:"generation"`
}

// ErrCannotFollow is the answer to a probe that some instance has failed.
var ErrCannotFollow = fault.New(fault.Precondition, "CANNOT_FOLLOW", "an instance could not follow the shard")

// selectInstances reads the names of the instances whose Attend is running.
func (c *Control) selectInstances(into *[]string) sqldb.Query {
	*into = nil
	return sqldb.Select(sqldb.Append(into), "SELECT holder FROM leases WHERE name LIKE ? AND expires - "+c.db.Now()+" BETWEEN 1 AND ? ORDER BY name",
		instanceLease+"%", leaseHorizon.Microseconds())
}

// Instances returns the names of the live instances.
func (c *Control) Instances(ctx context.Context) (holders []string, err error) {
	err = c.db.Read(ctx, c.selectInstances(&holders))
	return holders, err
}

// Attend counts this instance as live, and answers probes with try, until ctx ends.
func (l *Leases) Attend(ctx context.Context, try func(context.Context, Probe) error) error {
	return l.Do(ctx, instanceLease+l.holder, func(ctx context.Context, _ Token) error {
		for retry.Sleep(ctx, probePoll) == nil {
			_ = l.answer(ctx, try) // Run logs an outage, and Ask reports an instance that does not answer.
		}
		return nil
	})
}

func (l *Leases) answer(ctx context.Context, try func(context.Context, Probe) error) error {
	questions := map[string][]byte{}
	err := l.control.db.Read(ctx, sqldb.Select(func(rows *sql.Rows) error {
		var (
			id       string
			question []byte
		)
		err := rows.Scan(&id, &question)
		questions[id] = question
		return err
	}, "SELECT id, question FROM probes WHERE holder = ? AND answered = 0", l.holder))
	for id, question := range questions {
		var probe Probe
		failure, problem := json.Unmarshal(question, &probe), ""
		if failure == nil {
			failure = try(ctx, probe)
		}
		if failure != nil {
			problem = failure.Error()
		}
		err = errors.Join(err, l.control.exec(ctx, "UPDATE probes SET answered = 1, problem = ? WHERE holder = ? AND id = ?", problem, l.holder, id))
	}
	return err
}

// Ask puts a probe to every other live instance, and fails unless each passes it or dies.
func (l *Leases) Ask(ctx context.Context, probe Probe) error {
	c, id := l.control, rand.Text()
	waiting, err := c.Instances(ctx)
	waiting = slices.DeleteFunc(waiting, func(holder string) bool { return holder == l.holder })
	if err != nil || len(waiting) == 0 {
		return err
	}
	question, err := json.Marshal(probe)
	if err != nil {
		return err
	}
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		var now eventlog.Time
		err := tx.Read(ctx, c.lockStore(&now))
		tx.Queue("DELETE FROM probes WHERE asked < ?", now.Add(-2*probeTimeout))
		for _, holder := range waiting {
			tx.Upsert(probesTable, holder, id, now, question, false, "")
		}
		return err
	})

	for began := time.Now(); err == nil && len(waiting) > 0; {
		if time.Since(began) > probeTimeout {
			return cannotFollow(waiting[0], "it does not answer")
		}
		if err := retry.Sleep(ctx, answerPoll); err != nil {
			return err
		}
		var live, passed []string
		err = c.db.Read(ctx, c.selectInstances(&live), sqldb.Select(func(rows *sql.Rows) error {
			var holder, problem string
			if err := rows.Scan(&holder, &problem); err != nil || problem == "" {
				passed = append(passed, holder)
				return err
			}
			return cannotFollow(holder, problem)
		}, "SELECT holder, problem FROM probes WHERE id = ? AND answered = 1", id))
		waiting = slices.DeleteFunc(waiting, func(holder string) bool { return slices.Contains(passed, holder) || !slices.Contains(live, holder) })
	}
	return err
}

func cannotFollow(holder, problem string) error {
	return fault.New(ErrCannotFollow.Code, ErrCannotFollow.Reason,
		"the instance %s could not follow the shard (%s); every instance must reach the target, and get its password from --shard-server", holder, problem)
}

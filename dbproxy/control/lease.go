package control

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Token rises each time that a lease is taken. A paused holder can outlive its
// lease, so work that must not overlap checks the token, or a compare-and-swap
// of its own, where it commits.
type Token int64

// LeaseTTL is how long a dead holder's leases stay taken.
const LeaseTTL = 3 * time.Second

const (
	leaseBeat = LeaseTTL / 6
	// A lease that ends further ahead than this was granted before the database's clock was set back.
	leaseHorizon = 5 * LeaseTTL
)

var leasesTable = sqldb.NewTable("leases", "name", "holder, token, expires")

// Leases takes and keeps leases for one instance, all in one transaction that it repeats every leaseBeat.
type Leases struct {
	control *Control
	holder  string
	log     *slog.Logger
	wake    chan struct{}

	mu       sync.Mutex
	requests map[string]*request
}

// request is one wanted lease.
type request struct {
	granted chan Token // buffered; receives once
	token   Token      // zero while not held
	expiry  *time.Timer
	lose    context.CancelFunc
}

// Leases returns the keeper of an instance's leases, which works while Run runs.
// An instance that restarts under the same holder name gets its leases back at once.
func (c *Control) Leases(holder string, log *slog.Logger) *Leases {
	return &Leases{control: c, holder: holder, log: log, wake: make(chan struct{}, 1), requests: map[string]*request{}}
}

// Do waits for the named lease and runs work, whose context ends if the lease
// is lost; then it waits and runs work again. It returns when work returns with
// the lease still held, or when ctx ends. One call at a time may name a lease.
//
// Leases named GROUP/SHARD are spread evenly over the holders that want the group.
func (l *Leases) Do(ctx context.Context, name string, work func(context.Context, Token) error) error {
	for ctx.Err() == nil {
		leased, lose := context.WithCancel(ctx)
		c := &request{granted: make(chan Token, 1), lose: lose}
		l.set(name, c)
		var err error
		select {
		case token := <-c.granted:
			err = work(leased, token)
		case <-leased.Done():
		}
		lost := leased.Err() != nil
		lose()
		l.set(name, nil)
		if !lost {
			return err
		}
	}
	return ctx.Err()
}

func (l *Leases) set(name string, c *request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c != nil {
		l.requests[name] = c
	} else {
		if old := l.requests[name]; old != nil && old.expiry != nil {
			old.expiry.Stop()
		}
		delete(l.requests, name)
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Run takes, renews and releases leases until ctx ends, and then releases them all.
func (l *Leases) Run(ctx context.Context) error {
	beat := time.NewTicker(leaseBeat)
	defer beat.Stop()
	outage := retry.Outage{Log: l.log, Level: slog.LevelWarn, Began: "leases cannot be renewed", Ended: "leases are renewed again"}
	for {
		select {
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			if _, _, err := l.renew(last, nil); err != nil {
				l.log.Warn("leases were not released and will expire", "error", err)
			}
			return nil
		case <-beat.C:
		case <-l.wake:
		}
		outage.Note(ctx, l.beat(ctx))
	}
}

// beat renews the leases once, and starts or stops the work of those that it has gained or lost.
func (l *Leases) beat(ctx context.Context) error {
	l.mu.Lock()
	wanted, requests := make(map[string]Token, len(l.requests)), make(map[string]*request, len(l.requests))
	for name, c := range l.requests {
		wanted[name], requests[name] = c.token, c
	}
	l.mu.Unlock()

	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, LeaseTTL)
	defer cancel()
	granted, surplus, err := l.renew(ctx, wanted)
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	left := LeaseTTL - time.Since(began)
	for name, c := range requests {
		switch token := granted[name]; {
		case c.token == 0 && token != 0:
			c.token, c.expiry = token, time.AfterFunc(left, c.lose)
			c.granted <- token
		case c.token != 0 && token == c.token:
			c.expiry.Reset(left)
		case c.token != 0:
			c.lose()
		}
	}
	for _, name := range surplus {
		requests[name].lose()
	}
	return nil
}

// renew extends the wanted leases that it has tokens for, takes those that are free, and releases the
// holder's others. It returns those now held, and those of them that are more than its share of their group.
func (l *Leases) renew(ctx context.Context, wanted map[string]Token) (granted map[string]Token, surplus []string, err error) {
	db := l.control.db
	err = db.Write(ctx, func(tx *sqldb.Tx) error {
		var now eventlog.Time
		rows := map[string]Lease{}
		// The store's one row serves as the lock, because locking rows that are absent takes InnoDB's gap locks, which deadlock.
		if err := tx.Read(ctx,
			sqldb.Select(sqldb.Into(&now), "SELECT "+db.Now()+" FROM store WHERE one = 1 AND moved = ''"+db.ForUpdate()),
			selectLeases(func(lease Lease) { rows[lease.Name] = lease }),
		); err != nil {
			return err
		}
		if now == 0 {
			return errors.New("the control database has moved, or has lost its store row")
		}

		granted, surplus = l.grant(wanted, rows, now)
		for name, token := range granted {
			tx.Upsert(leasesTable, name, l.holder, token, now.Add(LeaseTTL))
		}
		for name, row := range rows {
			switch mine, live := row.Holder == l.holder, row.live(now); {
			case granted[name] != 0:
			case strings.HasPrefix(name, memberLease) && (mine || !live):
				tx.Queue("DELETE FROM leases WHERE name = ?", name)
			case mine && live:
				tx.Upsert(leasesTable, name, l.holder, row.Token, 0)
			}
		}
		return nil
	})
	return granted, surplus, err
}

// Lease is the last grant of a named lease.
type Lease struct {
	Name    string
	Holder  string
	Token   Token
	Expires eventlog.Time
}

func (l Lease) live(now eventlog.Time) bool {
	return l.Expires > now && l.Expires <= now.Add(leaseHorizon)
}

func selectLeases(each func(Lease)) sqldb.Query {
	return sqldb.Select(func(rows *sql.Rows) error {
		var l Lease
		err := rows.Scan(&l.Name, &l.Holder, &l.Token, &l.Expires)
		each(l)
		return err
	}, "SELECT name, holder, token, expires FROM leases")
}

package dbproxy

import (
	"context"
	"time"

	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/internal/sqldb"
)

const (
	// A writer presumes once so many batches in a row have met no other writer.
	soleStreak = 4
	// It reads the head anyway after this long, to set its clock. A commit is
	// refused if the database's time is further than this past the presumed one.
	presumeFor = time.Second
)

// presumption is that a shard is as its writer's last batch left it. A batch of new
// and remembered archives is decided on that, and sent in one round trip whose first
// statement locks the head and fails if that has moved. Whatever changes an archive
// or the mastery moves the head.
//
// Only the writer's goroutine uses it.
type presumption struct {
	head    Head
	mastery Mastery
	records remembered
	streak  int
	clock   clock
	read    time.Time
}

// clock tells a time that the database's clock has reached.
type clock struct {
	reading events.Time
	at      time.Time // when the reading was in hand
}

func (c clock) now(at time.Time) events.Time { return c.reading.Add(at.Sub(c.at)) }

// learn takes in a batch that committed after reading the head under its lock.
func (p *presumption) learn(b *batch) {
	if p.head.Now = b.before.Now; p.head != b.before {
		*p = presumption{}
	}
	// A reading that was slow to arrive lags, so the one that is furthest ahead is the best.
	if p.streak++; p.streak == 1 || b.before.Now > p.clock.now(b.locked) {
		p.clock = clock{reading: b.before.Now, at: b.locked}
	}
	p.read = b.locked
	p.follow(b)
}

func (p *presumption) follow(b *batch) {
	p.head, p.mastery = b.after, b.mastery
	for _, r := range b.records {
		p.records.put(r)
	}
}

// prime starts an attempt at a batch from memory, and reports whether that has all it needs.
func (p *presumption) prime(b *batch) bool {
	b.reset(false)
	b.mastery = p.mastery
	for _, j := range b.jobs {
		if !p.records.get(b.records[j.AID], b.texts) && !j.LikelyNew {
			return false
		}
	}
	return true
}

// presume commits a batch without reading, or else stores nothing and returns sqldb.ErrUnmatched.
func (s *Shard) presume(ctx context.Context, b *batch) error {
	return s.on(ctx, func(at *site) error {
		p, now := s.presumed, time.Now()
		current := p.streak >= soleStreak && now.Sub(p.read) < presumeFor && s.admits(at, p.head) && !p.head.behind(s.witness.recall())
		if !current || !p.prime(b) {
			return sqldb.ErrUnmatched
		}
		p.head.Now = p.clock.now(now)
		if err := b.decideAll(p.head); err != nil {
			return err
		}

		s.presumed = presumption{} // After a failure, even the commit is in doubt.
		t, h := &txn{head: b.after}, b.before
		err := at.db.Write(ctx, func(tx *sqldb.Tx) error {
			t.Tx = tx
			t.Require(storeHead+" AND position = ? AND seq = ? AND written = ? AND era = ? AND fence = ? AND generation = ? AND store = ?"+
				" AND "+at.db.Now()+" BETWEEN ? AND ?",
				append(b.after.stored(), h.Position, h.Sequence, h.Written, h.Era, Unfenced, h.Generation, h.Store, h.Now, h.Now.Add(presumeFor))...)
			return b.store(ctx, t)
		})
		if err == nil {
			p.follow(b)
			s.presumed = p
			s.advanced(t)
		}
		return err
	})
}

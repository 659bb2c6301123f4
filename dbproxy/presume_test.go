package dbproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// presumer is a shard whose writer is driven by the test's goroutine alone.
type presumer struct {
	*Shard
	aid      idgen.AID
	presumes atomic.Int64
}

func eachPresumer(t *testing.T, test func(*testing.T, *presumer)) {
	t.Helper()
	run := func(t *testing.T, config control.Config) {
		ctl, err := control.Open(t.Context(), config)
		testenv.OK(t, err)
		testenv.Close(t, ctl)
		p := &presumer{Shard: newShard(0, ctl, testenv.Logger(t), newMetrics(nil))}
		testenv.OK(t, p.connect(t.Context(), true))
		t.Cleanup(func() { testenv.OK(t, p.disconnect()) })
		p.site.Load().db.Watch(func(sql string, _ []any) {
			if strings.Contains(sql, "BETWEEN") {
				p.presumes.Add(1)
			}
		})
		test(t, p)
	}
	t.Run("vitess", func(t *testing.T) {
		run(t, control.Config{URL: testenv.SQLite(t), Shards: 1, Servers: []sqldb.URL{testenv.Vitess(t)}})
	})
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) { run(t, control.Config{URL: u, Shards: 1}) })
}

// batchOfOne returns a batch that makes a new archive.
func (p *presumer) batchOfOne() *batch {
	p.aid++
	w := planWrite(p.aid, events.KindArchive)
	w.LikelyNew = true
	return &batch{shard: p.Shard, jobs: []job{{&w, new(Outcome)}}}
}

// warm writes until a batch has committed on a presumption.
func (p *presumer) warm(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, func() error {
		before := p.presumes.Load()
		testenv.OK(t, p.batchOfOne().commit(t.Context()))
		if p.presumes.Load() == before || p.presumed.streak < soleStreak {
			return errors.New("the batch was not presumed")
		}
		return nil
	})
	p.presumed.read = time.Now().Add(time.Hour) // however slow the machine is
}

func (p *presumer) exec(ctx context.Context, statement string, args ...any) error {
	return p.site.Load().db.Write(ctx, func(tx *sqldb.Tx) error { tx.Queue(statement, args...); return nil })
}

func (p *presumer) entries(t *testing.T) (n int) {
	t.Helper()
	testenv.OK(t, p.site.Load().db.Read(t.Context(), sqldb.Select(sqldb.Into(&n), "SELECT COUNT(*) FROM log WHERE shard = 0")))
	return n
}

func TestAWrongPresumptionStoresNothing(t *testing.T) {
	t.Parallel()
	eachPresumer(t, func(t *testing.T, p *presumer) {
		ctx := t.Context()
		change := func(statement string) func() error {
			return func() error { return p.exec(ctx, statement+" WHERE shard = 0") }
		}
		skew := func(by time.Duration) func() error {
			return func() error { p.presumed.clock.reading = p.presumed.clock.reading.Add(by); return nil }
		}
		for name, disturb := range map[string]func() error{
			"another writer's entry": change("UPDATE head SET position = position + 1"),
			"another writer's row":   change("UPDATE head SET seq = seq + 1"),
			"another history":        change("UPDATE head SET written = written + 1"),
			"a new era":              change("UPDATE head SET era = era + 1"),
			"a fence":                change("UPDATE head SET fence = 1"),
			"a later generation":     change("UPDATE head SET generation = generation + 1"),
			"another store":          change("UPDATE head SET store = 'other'"),
			"a dropped copy":         change("DELETE FROM head"),
			"a fast clock":           skew(time.Hour),
			"a slow clock":           skew(-time.Hour),
		} {
			p.warm(t)
			h, stored, sent := p.presumed.head, p.entries(t), p.presumes.Load()
			testenv.OK(t, disturb())
			err := p.presume(ctx, p.batchOfOne())
			testenv.Equal(t, name+" is noticed", errors.Is(err, sqldb.ErrUnmatched), true)
			testenv.Equal(t, "presumptions sent after "+name, p.presumes.Load(), sent+1)
			testenv.Equal(t, "entries after "+name, p.entries(t), stored)
			testenv.OK(t, p.site.Load().db.Write(ctx, func(tx *sqldb.Tx) error {
				tx.Queue("DELETE FROM head WHERE shard = 0")
				tx.Insert(headTable, 0, h.Store, h.Generation, h.Fence, h.Era, h.Position, h.Sequence)
				return nil
			}))
		}
	})
}

func TestAWriterThatPresumesKeepsTheLogInOrderAndSeesANewMaster(t *testing.T) {
	t.Parallel()
	eachPresumer(t, func(t *testing.T, p *presumer) {
		ctx := t.Context()
		p.warm(t)
		var last Head
		for range 50 {
			b := p.batchOfOne()
			testenv.OK(t, b.commit(ctx))
			now, err := p.Head(ctx)
			testenv.OK(t, err)
			testenv.Equal(t, "the head", now.Point(), b.after.Point())
			testenv.Equal(t, "its time follows the last and is not in the future", last.Now < b.after.Now && b.after.Now <= now.Now, true)
			last = b.after
		}

		other := newShard(0, p.control, testenv.Logger(t), newMetrics(nil))
		testenv.OK(t, other.connect(ctx, false))
		testenv.OK(t, errors.Join(other.SetMastery(ctx, Mastery{Term: 1, Master: LegacyMaster}), other.disconnect()))
		b := p.batchOfOne()
		testenv.OK(t, b.commit(ctx))
		testenv.Equal(t, "the master that the next batch was decided under", b.mastery.Master, LegacyMaster)
		testenv.Equal(t, "entries", p.entries(t), int(p.aid))
	})
}

// Two instances take turns, in runs long enough to presume, on a few archives and a few request keys.
func TestRememberedArchivesGiveTheOutcomesOfAModel(t *testing.T) {
	t.Parallel()
	eachPresumer(t, func(t *testing.T, p *presumer) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(7, 1))
		other := newShard(0, p.control, testenv.Logger(t), newMetrics(nil))
		testenv.OK(t, other.connect(ctx, false))
		defer func() { testenv.OK(t, other.disconnect()) }()

		errRefused := errors.New("refused")
		// A write appends a letter to the archive's text, and answers with the whole.
		appending := func(aid idgen.AID, letter byte, refuse bool) func(Head, Record) (Change, error) {
			return func(h Head, r Record) (Change, error) {
				if refuse {
					return Change{}, errRefused
				}
				at, text := h.Position+1, []byte{letter}
				if r.Exists() {
					text = append(append([]byte{}, r.Texts[r.Refs[0]]...), letter)
				}
				return Change{
					Entries: []events.Entry{{Position: at, AID: aid, Version: events.Version(at), Payload: []byte{}}},
					Texts:   events.Texts{at: text}, Snapshot: Snapshot{State: []byte{1}, Refs: []events.Position{at}}, Result: text,
				}, nil
			}
		}
		texts, receipts, writer := map[idgen.AID]string{}, map[Hash]string{}, p.Shard
		for step := range 300 {
			if step%50 == 0 || step%50 == 40 {
				writer = map[int]*Shard{0: p.Shard, 40: other}[step%50]
			}
			b := &batch{shard: writer}
			var want []string
			for range 1 + random.IntN(2) {
				aid, letter, refuse := idgen.AID(1+random.IntN(3)+step/25), byte('a'+random.IntN(26)), random.IntN(20) == 0
				key := Hash{byte(step), byte(step >> 8), byte(len(want)), 1}
				if random.IntN(20) == 0 {
					key[0], key[1] = byte(random.IntN(step+1)), 0
				}
				w := &Write{AID: aid, Request: Request{Key: key}, LikelyNew: random.IntN(4) == 0, Decide: appending(aid, letter, refuse)}
				b.jobs = append(b.jobs, job{w, new(Outcome)})
				switch result, seen := receipts[key]; {
				case seen:
					want = append(want, fmt.Sprint(result, true, nil))
				case refuse:
					want = append(want, fmt.Sprint("", false, errRefused))
				default:
					texts[aid] += string(letter)
					receipts[key] = texts[aid]
					want = append(want, fmt.Sprint(texts[aid], false, nil))
				}
			}
			testenv.OK(t, b.commit(ctx))
			for i, j := range b.jobs {
				testenv.Equal(t, fmt.Sprint("step ", step), fmt.Sprint(string(j.outcome.Result), j.outcome.Replayed, j.outcome.Err), want[i])
			}
		}
		testenv.Equal(t, "many were presumed", p.presumes.Load() > 50, true)
	})
}

func TestTheRememberedArchivesAreBounded(t *testing.T) {
	t.Parallel()
	var m remembered
	texts := events.Texts{1: make([]byte, generationBytes/10)}
	for aid := range idgen.AID(100) {
		m.put(&Record{AID: aid, Position: 1, Snapshot: Snapshot{Refs: []events.Position{1}}, Texts: texts})
	}
	testenv.Equal(t, "archives kept", len(m.young)+len(m.old), 20)
	testenv.Equal(t, "the last is kept", m.get(&Record{AID: 99}, events.Texts{}), true)
}

// naming returns a job that adds a text to an archive, and leaves its snapshot naming the text at ref, or else the new one.
func naming(aid idgen.AID, ref events.Position) job {
	return job{&Write{AID: aid, Decide: func(h Head, r Record) (Change, error) {
		for _, at := range r.Refs {
			if r.Texts[at] == nil {
				return Change{}, fmt.Errorf("the record lacks its text at %d", at)
			}
		}
		at := h.Position + 1
		return Change{
			Entries: []events.Entry{{Position: at, AID: aid, Version: events.Version(at), Payload: []byte{}}},
			Texts:   events.Texts{at: []byte("text")}, Snapshot: Snapshot{State: []byte{1}, Refs: []events.Position{cmp.Or(ref, at)}},
		}, nil
	}}, new(Outcome)}
}

func (p *presumer) mustCommit(t *testing.T, jobs ...job) {
	t.Helper()
	p.commit(t.Context(), jobs)
	for _, j := range jobs {
		testenv.OK(t, j.outcome.Err)
	}
}

// A run's failure can come to be that of a task which failed earlier, and whose message no snapshot named.
func TestASnapshotMayComeToNameAnOlderText(t *testing.T) {
	t.Parallel()
	eachPresumer(t, func(t *testing.T, p *presumer) {
		const aid = 1 << 20
		p.warm(t)
		older := p.presumed.head.Position + 1
		p.mustCommit(t, naming(aid, 0))
		p.mustCommit(t, naming(aid, 0))
		t.Run("for the next batch", func(t *testing.T) {
			p.mustCommit(t, naming(aid, older))
			p.mustCommit(t, naming(aid, 0))
		})
		t.Run("for the next write of its batch", func(t *testing.T) { p.mustCommit(t, naming(aid, older), naming(aid, 0)) })
	})
}

func TestAWriterForgetsArchivesThatAFailoverLost(t *testing.T) {
	t.Parallel()
	eachPresumer(t, func(t *testing.T, p *presumer) {
		const lost, kept = 1 << 20, 1 << 21
		ctx := t.Context()
		p.warm(t)
		last := p.presumed.head.Position
		p.mustCommit(t, naming(lost, 0))

		// The new primary lacks that commit, and another instance brings its head to the same point.
		for _, table := range []string{"log", "texts", "snapshots"} {
			testenv.OK(t, p.exec(ctx, "DELETE FROM "+table+" WHERE shard = 0 AND position > ?", last))
		}
		testenv.OK(t, p.exec(ctx, "UPDATE head SET position = ? WHERE shard = 0", last))
		other := newShard(0, p.control, testenv.Logger(t), newMetrics(nil))
		testenv.OK(t, other.connect(ctx, false))
		testenv.OK(t, errors.Join((&batch{shard: other, jobs: []job{naming(kept, 0)}}).commit(ctx), other.disconnect()))

		found := true
		p.mustCommit(t, job{&Write{AID: lost, Decide: func(_ Head, r Record) (Change, error) {
			found = r.Exists()
			return Change{}, nil
		}}, new(Outcome)})
		testenv.Equal(t, "the lost archive is found, naming the text of another", found, false)
	})
}

package dbproxy

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/retry"
)

// A follower further behind than this reads large pages, which cost the database little for each entry.
const (
	recentCommits = 64
	recentBytes   = 1 << 20
)

// Another instance may purge a text at any time, so a commit is given out only for this long, and is then dropped.
const recentFor = time.Second

// recent is this instance's last commits, so that followers who keep up, and the next writes to the same streams, need not read them back.
type recent struct {
	mu      sync.Mutex
	commits []commitRecord
	bytes   int
}

type commitRecord struct {
	at      time.Time
	end     eventlog.Mark
	entries []eventlog.Entry
	texts   eventlog.Texts              // those that it stored, and those that its streams had before
	streams map[eventlog.Stream]*Stored // as it left them
	bytes   int
}

func (c commitRecord) expired() bool { return time.Since(c.at) > recentFor }

// add remembers a transaction that has committed. Nothing of it may change afterwards.
func (r *recent) add(tx *Tx) {
	if len(tx.entries) == 0 {
		return
	}
	last, purges := tx.entries[len(tx.entries)-1], false
	c := commitRecord{at: time.Now(), end: tx.head.Mark(last.Position), entries: tx.entries, texts: tx.texts, streams: tx.streams}
	c.end.Check = last.Check()
	for _, e := range tx.entries {
		c.bytes, purges = c.bytes+len(e.Payload), purges || e.Type == eventlog.TypePurge
	}
	for _, text := range tx.texts {
		c.bytes += len(text)
	}
	for _, stored := range tx.streams {
		c.bytes += len(stored.State) + len(stored.Run)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.commits, r.bytes = append(r.commits, c), r.bytes+c.bytes
	for len(r.commits) > 0 && (purges || len(r.commits) > recentCommits || r.bytes > recentBytes) {
		r.bytes -= r.commits[0].bytes
		r.commits = slices.Delete(r.commits, 0, 1)
	}
}

// expire drops the contents of expired commits until ctx ends, so that a text which another instance has
// purged does not stay in an idle one's memory. Their marks stay, for the followers that wait at them.
func (r *recent) expire(ctx context.Context) {
	for retry.Sleep(ctx, recentFor) == nil {
		r.mu.Lock()
		for i, c := range r.commits {
			if c.expired() {
				r.commits[i] = commitRecord{at: c.at, end: c.end}
				r.bytes -= c.bytes
			}
		}
		r.mu.Unlock()
	}
}

// fillTexts gives a stream whose snapshot was just read its texts, if a remembered commit of the same era left that very
// snapshot. A purge changes the snapshot and a loss of history changes the era, so neither can bring a text back.
func (r *recent) fillTexts(era eventlog.Era, stream eventlog.Stream, stored *Stored) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range slices.Backward(r.commits) {
		if c.expired() || c.end.Era != era {
			return
		}
		if left := c.streams[stream]; left != nil && sameSnapshot(left, stored) {
			for _, ref := range stored.Refs {
				if text, kept := c.texts[ref]; kept {
					stored.Texts[ref] = text
				}
			}
			return
		}
	}
}

// sameSnapshot compares more than the positions, since a loss that nobody has noticed yet lets another history reach the same one.
func sameSnapshot(a, b *Stored) bool {
	return a.Position == b.Position && bytes.Equal(a.State, b.State) && bytes.Equal(a.Run, b.Run)
}

// Recent returns, from memory, what this instance has just committed straight after a
// mark, with the texts that those entries name. It returns nothing if it does not
// remember the mark. The log may go further, and another instance may have purged a text since.
func (s *Shard) Recent(after eventlog.Mark) (entries []eventlog.Entry, texts eventlog.Texts) {
	s.recent.mu.Lock()
	defer s.recent.mu.Unlock()
	from := slices.IndexFunc(s.recent.commits, func(c commitRecord) bool { return c.end == after })
	if from < 0 {
		return nil, nil
	}
	texts = eventlog.Texts{}
	for _, c := range s.recent.commits[from+1:] {
		if c.expired() || c.end.Era != after.Era || c.entries[0].Position != after.Position+1 {
			break
		}
		entries, after = append(entries, c.entries...), c.end
		maps.Copy(texts, c.texts)
	}
	return entries, texts
}

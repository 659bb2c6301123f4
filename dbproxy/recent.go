package dbproxy

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// A follower further behind than this reads large pages, which cost the database little for each entry.
const (
	recentCommits = 64
	recentBytes   = 1 << 20
)

// Another instance may purge a text at any time, so a commit is given out only for this long.
const recentFor = time.Second

// recent is this instance's last commits, so that followers who keep up need not read them back.
type recent struct {
	mu      sync.Mutex
	commits []commitRecord
	bytes   int
}

type commitRecord struct {
	at      time.Time
	end     eventlog.Mark
	entries []eventlog.Entry
	texts   eventlog.Texts // those that it stored, and those that its streams had before
	bytes   int
}

// add remembers a commit, whose entries and texts must not change afterwards.
func (r *recent) add(head Head, entries []eventlog.Entry, texts eventlog.Texts) {
	if len(entries) == 0 {
		return
	}
	last, purges := entries[len(entries)-1], false
	c := commitRecord{at: time.Now(), end: head.Mark(last.Position), entries: entries, texts: texts}
	c.end.Check = last.Check()
	for _, e := range entries {
		c.bytes, purges = c.bytes+len(e.Payload), purges || e.Type == eventlog.TypePurge
	}
	for _, text := range texts {
		c.bytes += len(text)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.commits, r.bytes = append(r.commits, c), r.bytes+c.bytes
	for len(r.commits) > 0 && (purges || len(r.commits) > recentCommits || r.bytes > recentBytes) {
		r.bytes -= r.commits[0].bytes
		r.commits = slices.Delete(r.commits, 0, 1)
	}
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
		if c.end.Era != after.Era || c.entries[0].Position != after.Position+1 || time.Since(c.at) > recentFor {
			break
		}
		entries, after = append(entries, c.entries...), c.end
		maps.Copy(texts, c.texts)
	}
	return entries, texts
}

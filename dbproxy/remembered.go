package dbproxy

import (
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

const (
	// generationBytes is about 500 usual archives. A shard keeps two generations.
	generationBytes = 512 << 10
	recordOverhead  = 400
)

// remembered is the archives that a shard's writer dealt with last. Commands for one
// archive come in bursts, as a flow's tasks do. The zero value is empty.
type remembered struct {
	young, old map[idgen.AID]*keptRecord
	bytes      int // put into young
}

type keptRecord struct {
	Record
	texts [][]byte // of its Refs
}

func (m *remembered) put(r *Record) {
	delete(m.young, r.AID)
	delete(m.old, r.AID)
	if !r.Exists() || r.lacking() != nil { // A change can name an older text, which its batch did not read.
		return
	}
	if m.young == nil || m.bytes > generationBytes {
		m.young, m.old, m.bytes = make(map[idgen.AID]*keptRecord, len(m.young)), m.young, 0
	}
	kept := &keptRecord{Record: *r, texts: make([][]byte, len(r.Refs))}
	kept.Texts = nil // They are the whole batch's.
	m.bytes += recordOverhead + len(r.State) + len(r.Run)
	for i, ref := range r.Refs {
		kept.texts[i] = r.Texts[ref]
		m.bytes += len(kept.texts[i])
	}
	m.young[r.AID] = kept
}

// get fills in a record that has only its aid, and adds its texts to texts.
func (m *remembered) get(r *Record, texts events.Texts) bool {
	kept := m.young[r.AID]
	if kept == nil {
		kept = m.old[r.AID]
	}
	if kept == nil {
		return false
	}
	*r = kept.Record
	for i, ref := range r.Refs {
		texts[ref] = kept.texts[i]
	}
	return true
}

package verify

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
)

// rebuildSnapshots repairs those that the page has found wrong, and reports whether it repaired any.
// A log with a gap repairs nothing: the entry that it lacks may be the lock that the snapshot still knows of.
func (c *check) rebuildSnapshots(ctx context.Context) (rebuilt bool, err error) {
	for _, finding := range c.Findings {
		if finding.GetSubject() != subjectSnapshot {
			continue
		}
		if c.logHasGap {
			finding.Detail = "it is not rebuilt, since the shard's log has a gap; restore the shard"
			continue
		}
		if finding.Repaired, err = c.rebuildSnapshot(ctx, idgen.AID(finding.GetAid())); err != nil {
			return false, err
		}
		rebuilt = rebuilt || finding.GetRepaired()
	}
	return rebuilt, nil
}

// rebuildSnapshot stores what an archive's log replays to. It reports false if that log, or a text that it names, is damaged too.
func (c *check) rebuildSnapshot(ctx context.Context, aid idgen.AID) (bool, error) {
	for {
		r := &replay{Record: dbproxy.Record{AID: aid}}
		silent := &check{VerifyResponse: new(apiv1.VerifyResponse), shard: c.shard}
		for entries, err := range c.shard.Histories(ctx, aid-1, aid) {
			if err != nil {
				return false, err
			}
			for _, entry := range entries {
				silent.replay(r, entry)
			}
		}
		texts, err := c.shard.Texts(ctx, r.state.Texts())
		if err != nil {
			return false, err
		}
		a, damage := archive.Load(aid, r.state, texts)
		if r.unsound || damage != nil || !a.Exists() {
			return false, nil
		}
		a.Run = r.run
		state, badState := proto.Marshal(a.Facts())
		run, badRun := proto.Marshal(a.Run)
		if err := errors.Join(badState, badRun); err != nil {
			return false, err
		}
		err = c.shard.Repair(ctx, aid, r.last, dbproxy.Snapshot{State: state, Run: run, Refs: a.Texts(), Due: a.Due()}, a.Queues())
		if !errors.Is(err, dbproxy.ErrLogMoved) {
			return err == nil, err
		}
	}
}

// withoutLostSnapshots leaves out the documents whose archives have a log and no snapshot.
// The snapshot is to blame for those, and the document is not extra.
func (c *check) withoutLostSnapshots(ctx context.Context, mismatches []mismatch) (kept []mismatch, err error) {
	for _, m := range mismatches {
		var entries []events.Entry
		if !m.item.Exists() {
			if entries, err = c.shard.Stream(ctx, m.item.AID, events.KindArchive, 0, 1); err != nil {
				return nil, err
			}
		}
		if len(entries) == 0 {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

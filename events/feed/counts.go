package feed

import (
	"context"
	"slices"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/topics"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/projections/follow"
)

// addCounts adds the present totals of archives whose totals changed, up to the sequence head or through, whichever is lower.
// It also adds the totals of archives that changed on the public topic. A consumer who saw such a
// change first has ignored the totals that were sent with the archive's earlier version, and needs them again.
func (p *Page) addCounts(ctx context.Context, shard *dbproxy.Shard, changes []topics.Change, head, through eventlog.Sequence, limit int) error {
	var announced []idgen.AID
	for _, c := range changes {
		if c.On(topicv1.PublicTopic) {
			if len(announced) == limit {
				break
			}
			announced = append(announced, c.AID)
		}
		p.Next = c.Mark
	}
	end := min(head, through)
	totals, reached, err := follow.ReadTotals(ctx, shard, p.Next.Sequence, end, limit-len(announced))
	if err != nil {
		return err
	}
	p.Next.Sequence, p.More = min(reached, through), reached < end

	aids := slices.Clone(announced)
	for _, t := range totals {
		aids = append(aids, t.ID)
	}
	if len(aids) == 0 {
		return nil
	}
	records, err := command.Archives(shard).Snapshots(ctx, aids)
	if err != nil {
		return err
	}
	for _, r := range records {
		switch state, err := archive.DecodeState(r.State); {
		case err != nil:
			return err
		case r.Totals.Sequence == 0, r.Totals.Sequence > through: // It has no totals, or they belong to a later page.
		case state.Shown() != 0:
			p.add(Counted(shard.Number(), r, state))
		case slices.Contains(announced, r.ID):
			p.Erased = append(p.Erased, r.ID)
		}
	}
	return nil
}

// Counted returns the counts topic's event for a public archive that has totals.
func Counted(shard idgen.Shard, r dbproxy.Record[idgen.AID], state archive.State) Event {
	return Event{Event: topics.Counted(shard, r.ID, state, r.Totals.Counts, int64(r.Totals.Sequence), r.Totals.Changed)}
}

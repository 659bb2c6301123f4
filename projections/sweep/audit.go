package sweep

import (
	"context"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/media"
)

// audit holds the next page of the shard's uploads to their archives, once after each loss of history on any shard.
// This shard may have lost the release by a purge, and another the change that named an upload.
func (s *shardSweeper) audit(ctx context.Context) (more bool, err error) {
	latest := s.store.LatestEra()
	if latest > s.auditing.era {
		done, err := s.store.Control().Audited(ctx, s.shard.Number())
		if err != nil {
			return false, err
		}
		s.auditing = audit{era: latest, done: done >= latest}
	}
	if latest == 0 || s.auditing.done {
		return false, nil
	}

	page, err := command.UploadsOn(s.shard).PageAfter(ctx, s.auditing.after, timerPage)
	if err != nil {
		return false, err
	}
	var orders []command.UploadOrder
	users := newUsers(s.store)
	for _, record := range page.Records {
		u, err := upload.Kind.Decode(record.ID, record.Snapshot)
		if err != nil {
			return false, err
		}
		for _, aid := range u.Claimants() {
			switch used, err := users.usageOf(ctx, aid); {
			case err != nil:
				return false, err
			case used.purged && used.uploads[u.ID]:
				orders = append(orders, command.UploadOrder{ID: u.ID, Command: upload.Release{AID: aid}})
			case !used.uploads[u.ID]:
				orders = append(orders, command.UploadOrder{ID: u.ID, Command: upload.Doubt{AID: aid}})
			}
		}
	}
	if err := s.execute(ctx, orders); err != nil {
		return false, err
	}
	if page.Through != media.MaxID {
		s.auditing.after = page.Through
		return true, nil
	}
	err = s.store.Control().SetAudited(ctx, s.shard.Number(), s.auditing.era)
	s.auditing.done = err == nil
	return false, err
}

// audit is how far the audit for an era has come.
type audit struct {
	era   eventlog.Era
	after media.ID
	done  bool
}

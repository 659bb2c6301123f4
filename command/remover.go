package command

import (
	"context"
	"strings"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// restoreByLog repeats a creator's Restore of an archive whose snapshot is too old to say who put it in the trash.
// It finds that out from the log. If the archive is trashed again meanwhile, the remover in its new snapshot counts instead.
func (s *Service) restoreByLog(ctx context.Context, shard *dbproxy.Shard, order Order) Result {
	entries, err := Archives(shard).History(ctx, order.AID)
	if err != nil {
		return Result{Err: err}
	}
	remover := storedpb.Remover_REMOVER_STAFF
	for _, entry := range entries {
		if entry.Type != eventlog.TypeChange {
			continue
		}
		event, err := storedpb.EventOf(entry)
		if err != nil {
			return Result{Err: err}
		}
		if event.GetAfter().GetTrashedAt() != int64(entry.Time) {
			continue
		}
		unapprovedRow := event.GetImported() != nil && !event.GetImported().GetKeepRevisions()
		remover = storedpb.Remover_REMOVER_STAFF
		if unapprovedRow || strings.HasPrefix(string(entry.Actor), "creator:") {
			remover = storedpb.Remover_REMOVER_CREATOR
		}
	}
	order.Command = archive.Restore{Remover: remover}
	return s.executeOn(ctx, shard, order)[0]
}

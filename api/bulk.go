package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// MaxBulk is the most archives that one call may change.
const MaxBulk = 100

// Bulk returns the service that changes many archives in one call, with the
// routes that download a creator's list.
func Bulk(commands *command.Service, log *slog.Logger) Service {
	return Service{
		Desc: &apiv1.BulkService_ServiceDesc,
		Impl: &bulk{commands: commands, log: log},
		Routes: func(ctx context.Context, mux *gateway.ServeMux, conn grpc.ClientConnInterface) error {
			return errors.Join(apiv1.RegisterBulkServiceHandlerClient(ctx, mux, apiv1.NewBulkServiceClient(conn)), addExports(mux, conn))
		},
		Access: map[string]Access{
			"BatchEditArchives":    ownersOrAdmin,
			"BatchDeleteArchives":  ownersOrAdmin,
			"BatchRestoreArchives": ownersOrAdmin,
		},
	}
}

type bulk struct {
	apiv1.UnimplementedBulkServiceServer
	commands *command.Service
	log      *slog.Logger
}

func (b *bulk) BatchEditArchives(ctx context.Context, req *apiv1.BatchEditArchivesRequest) (*apiv1.BatchResults, error) {
	changes := cmp.Or(req.GetChanges(), new(apiv1.ArchiveChanges))
	if changes.GetRequestId() != "" {
		return nil, fault.BadField("changes.request_id", "belongs beside ids")
	}
	paths := req.GetUpdateMask().GetPaths()
	if len(paths) == 0 {
		paths = changesSpelled(ctx)
	}
	req.Changes, req.UpdateMask = changes, maskOf(paths, changes)

	edit := archive.BulkEdit{Edit: archive.Edit{Input: archive.InputOf(changes)}, AddTags: req.GetAddTags(), RemoveTags: req.GetRemoveTags()}
	edit.Mask = archive.MaskOf(req.GetUpdateMask().GetPaths())
	return b.executeAll(ctx, &req.Ids, &req.ExpectedVersions, req, edit)
}

// changesSpelled names the members of a REST body's changes. Once decoded, one
// that clears its field looks as if it were absent.
func changesSpelled(ctx context.Context) (paths []string) {
	call := restCallOf(ctx)
	if call == nil {
		return nil
	}
	var body struct {
		Changes map[string]json.RawMessage `json:"changes"`
	}
	_ = json.Unmarshal(call.body, &body) // It has been decoded once already.
	changes := new(apiv1.ArchiveChanges).ProtoReflect().Descriptor()
	for name := range body.Changes {
		if field := fieldNamed(changes, name); field != nil {
			paths = append(paths, string(field.Name()))
		}
	}
	return paths
}

func (b *bulk) BatchDeleteArchives(ctx context.Context, req *apiv1.BatchDeleteArchivesRequest) (*apiv1.BatchResults, error) {
	return b.executeAll(ctx, &req.Ids, &req.ExpectedVersions, req, archive.Delete{})
}

func (b *bulk) BatchRestoreArchives(ctx context.Context, req *apiv1.BatchRestoreArchivesRequest) (*apiv1.BatchResults, error) {
	return b.executeAll(ctx, &req.Ids, &req.ExpectedVersions, req, archive.Restore{})
}

type bulkMutation interface {
	mutation
	GetDryRun() bool
}

// executeAll runs a command on the archives that idsField names, at any versions that versionsField gives.
// Both are fields of req. It clears them, so that a retry may name only some of the archives.
func (b *bulk) executeAll(ctx context.Context, idsField *[]string, versionsField *[]int64, req bulkMutation, cmd archive.Command) (*apiv1.BatchResults, error) {
	ids, versions := *idsField, *versionsField
	*idsField, *versionsField = nil, nil
	if err := validateBulk(ids, versions, req.GetRequestId(), cmd); err != nil {
		return nil, err
	}
	call := callOf(ctx, req.GetRequestId(), req)
	call.DryRun = req.GetDryRun()

	var (
		reply   apiv1.BatchResults
		orders  []command.Order
		ordered []*apiv1.BatchResult
		cursor  eventlog.Cursor
	)
	for i, id := range ids {
		if len(versions) > 0 {
			call.ExpectedVersion = new(eventlog.Version(versions[i]))
		}
		result := &apiv1.BatchResult{Id: id}
		reply.Results = append(reply.Results, result)
		if aid, err := idgen.Parse(id); err != nil {
			result.Error = statusOf(err).Proto()
		} else {
			orders, ordered = append(orders, command.Order{Call: call, AID: aid, Command: cmd}), append(ordered, result)
		}
	}
	for i, done := range b.commands.ExecuteByPage(ctx, orders) {
		result := ordered[i]
		if done.Err == nil {
			result.Changed, result.State, result.Revision = done.Changed, done.Status(), done.Working().Number
			cursor = cursor.Cover(done.Mark)
			continue
		}
		result.Error = statusOf(done.Err).Proto()
		if faultOf(done.Err).Code == fault.Internal {
			b.log.Error("a bulk change of an archive failed", "aid", orders[i].AID, "error", done.Err)
		}
	}
	if len(cursor) > 0 {
		reply.ConsistencyToken = cursor.String()
	}
	return &reply, nil
}

// validateBulk refuses, as a whole, a call that would be wrong for any archive.
func validateBulk(ids []string, versions []int64, requestID string, cmd archive.Command) error {
	var bad fault.Fields
	if err := cmd.Validate(); err != nil {
		bad = fault.From(err).Fields
	}
	if len(ids) == 0 || len(ids) > MaxBulk {
		bad.Add("ids", "has %d ids; give 1 to %d", len(ids), MaxBulk)
	}
	if len(versions) > 0 && len(versions) != len(ids) {
		bad.Add("expected_versions", "has %d versions; give none, or one for each id", len(versions))
	}
	if len(requestID) > command.MaxRequestID {
		bad.Add("request_id", "may have at most %d bytes", command.MaxRequestID)
	}
	return bad.Err()
}

package api

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/replymem"
	"github.com/gaojian/gaojian/query"
)

// Archives returns the service that changes archives and reads them from their shards.
func Archives(commands *command.Service, stored *query.Archives) Service {
	return Service{
		Desc:   &apiv1.ArchiveService_ServiceDesc,
		Impl:   &archives{commands: commands, stored: stored},
		Routes: routes(apiv1.RegisterArchiveServiceHandlerClient, apiv1.NewArchiveServiceClient),
		Access: map[string]Access{
			"SubmitArchive":   owners,
			"SubmitDraft":     owners,
			"ResolveParts":    only(auth.Player, auth.Reviewer, auth.Admin),
			"EditArchive":     ownersOrAdmin,
			"DiscardEdit":     ownersOrAdmin,
			"ResubmitArchive": ownersOrAdmin,
			"DeleteArchive":   ownersOrAdmin,
			"RestoreArchive":  ownersOrAdmin,
			"PurgeArchive":    ownersOrAdmin,
			"ReviewArchive":   staff,
			"LockArchive":     staff,
			"UnlockArchive":   staff,
			"GetArchive":      ownersOrStaff,
			"ListHistory":     ownersOrStaff,
		},
	}
}

type archives struct {
	apiv1.UnimplementedArchiveServiceServer
	commands *command.Service
	stored   *query.Archives
}

func (a *archives) SubmitArchive(ctx context.Context, req *apiv1.SubmitArchiveRequest) (*apiv1.ArchiveChange, error) {
	creator := caller(ctx)
	submit := archive.Submit{MID: creator.MID, Channel: creator.Channel, Input: archive.InputOf(req, req.GetParts()...), AsDraft: req.GetDraft()}
	return changeOf(a.commands.Submit(ctx, callOf(ctx, req.GetRequestId(), req), submit))
}

func (a *archives) SubmitDraft(ctx context.Context, req *apiv1.SubmitDraftRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.SubmitDraft{})
}

func (a *archives) EditArchive(ctx context.Context, req *apiv1.EditArchiveRequest) (*apiv1.ArchiveChange, error) {
	changes := cmp.Or(req.GetChanges(), new(apiv1.ArchiveChanges))
	if outer, inner := req.GetRequestId(), changes.GetRequestId(); outer != "" && inner != "" && outer != inner {
		return nil, fault.BadField("request_id", "is given twice, with different values")
	}
	req.RequestId, changes.RequestId = cmp.Or(req.GetRequestId(), changes.GetRequestId()), ""

	edit := archive.Edit{Input: archive.InputOf(changes, changes.GetParts()...), ExpectedRevision: req.ExpectedRevision}
	req.UpdateMask = maskOf(req.GetUpdateMask().GetPaths(), changes)
	edit.Mask = archive.MaskOf(req.GetUpdateMask().GetPaths())
	return execute(ctx, a.commands, &req.Id, req, edit)
}

// maskOf returns the fields to change in one order, so that a retry has the same body.
func maskOf(paths []string, changes proto.Message) *fieldmaskpb.FieldMask {
	// grpc-gateway infers one empty path from an empty body.
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" || path == "request_id" })
	if len(paths) == 0 {
		changes.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			paths = append(paths, string(field.Name()))
			return true
		})
	}
	slices.Sort(paths)
	return &fieldmaskpb.FieldMask{Paths: slices.Compact(paths)}
}

func (a *archives) DiscardEdit(ctx context.Context, req *apiv1.DiscardEditRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Discard{ExpectedRevision: req.ExpectedRevision})
}

func (a *archives) ResubmitArchive(ctx context.Context, req *apiv1.ResubmitArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Resubmit{})
}

func (a *archives) DeleteArchive(ctx context.Context, req *apiv1.DeleteArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Delete{})
}

func (a *archives) RestoreArchive(ctx context.Context, req *apiv1.RestoreArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Restore{})
}

func (a *archives) PurgeArchive(ctx context.Context, req *apiv1.PurgeArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Purge{})
}

func (a *archives) ReviewArchive(ctx context.Context, req *apiv1.ReviewArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Review{Revision: req.GetRevision(), Verdict: req.GetVerdict(), Reason: req.GetReason()})
}

func (a *archives) LockArchive(ctx context.Context, req *apiv1.LockArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Lock{Reason: req.GetReason()})
}

func (a *archives) UnlockArchive(ctx context.Context, req *apiv1.UnlockArchiveRequest) (*apiv1.ArchiveChange, error) {
	return execute(ctx, a.commands, &req.Id, req, archive.Unlock{Reason: req.GetReason()})
}

type mutation interface {
	proto.Message
	GetRequestId() string
}

// execute runs a command on the archive that id, a field of req, names. It clears
// that field, so that a retry may spell the archive the other way.
func execute(ctx context.Context, commands *command.Service, id *string, req mutation, cmd archive.Command) (*apiv1.ArchiveChange, error) {
	aid, err := idgen.Parse(*id)
	if err != nil {
		return nil, err
	}
	*id = ""
	order := command.Order{Call: callOf(ctx, req.GetRequestId(), req), AID: aid, Command: cmd}
	order.ExpectedVersion = takeExpectedVersion(req)
	var change *apiv1.ArchiveChange
	err = replymem.Retry(ctx, func() (err error) {
		change, err = changeOf(commands.Execute(ctx, order))
		return err
	})
	return change, err
}

// takeExpectedVersion returns and clears that field of a request. It says when
// the change may be made, not what the change is, so a retry may give another.
func takeExpectedVersion(req mutation) *eventlog.Version {
	message := req.ProtoReflect()
	field := message.Descriptor().Fields().ByName("expected_version")
	if !message.Has(field) {
		return nil
	}
	defer message.Clear(field)
	return new(eventlog.Version(message.Get(field).Int()))
}

func changeOf(result command.Result) (*apiv1.ArchiveChange, error) {
	if result.Err != nil {
		return nil, result.Err
	}
	return &apiv1.ArchiveChange{Archive: result.OwnerView(result.Counts), ConsistencyToken: eventlog.Cursor{result.Mark}.String()}, nil
}

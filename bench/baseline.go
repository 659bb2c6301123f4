package main

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
)

var baselineProgram = newProgram("baseline", func(ctx context.Context, h host, at database) error {
	store := openBaseline(ctx, at)
	defer store.db.Close()
	return h.serve(ctx, store.service())
})

// startBaseline starts the conventional server on a new database.
func (r *run) startBaseline(ctx context.Context) *process {
	return baselineProgram.start(ctx, r, r.newDatabase(ctx))
}

// service returns Gaojian's archive service, with its access rules, on the conventional store.
func (b *baselineStore) service() api.Service {
	service := api.Archives(nil, nil)
	service.Impl = baselineArchives{store: b}
	return service
}

type baselineArchives struct {
	apiv1.UnimplementedArchiveServiceServer
	store *baselineStore
}

func (b baselineArchives) SubmitArchive(ctx context.Context, req *apiv1.SubmitArchiveRequest) (*apiv1.ArchiveChange, error) {
	caller, _ := auth.FromContext(ctx)
	aid, err := b.store.aids.Next(ctx)
	if err != nil {
		return nil, err
	}
	submit := archive.Submit{MID: caller.MID, Channel: caller.Channel, Input: archive.InputOf(req, req.GetParts()...)}
	request := command.NewRequest(eventlog.Actor(caller.Actor()), int64(-caller.MID), req.GetRequestId(), req)
	return replyOf(b.store.execute(ctx, request, caller, idgen.AID(aid), submit))
}

func (b baselineArchives) EditArchive(ctx context.Context, req *apiv1.EditArchiveRequest) (*apiv1.ArchiveChange, error) {
	edit := archive.Edit{Input: archive.InputOf(req.GetChanges(), req.GetChanges().GetParts()...), ExpectedRevision: req.ExpectedRevision}
	for _, path := range req.GetUpdateMask().GetPaths() {
		edit.Mask = append(edit.Mask, archive.Field(path))
	}
	return b.change(ctx, req, edit)
}

func (b baselineArchives) ReviewArchive(ctx context.Context, req *apiv1.ReviewArchiveRequest) (*apiv1.ArchiveChange, error) {
	return b.change(ctx, req, archive.Review{Revision: req.GetRevision(), Verdict: req.GetVerdict(), Reason: req.GetReason()})
}

type changeRequest interface {
	proto.Message
	GetId() string
	GetRequestId() string
}

func (b baselineArchives) change(ctx context.Context, req changeRequest, cmd archive.Command) (*apiv1.ArchiveChange, error) {
	caller, _ := auth.FromContext(ctx)
	aid, err := idgen.Parse(req.GetId())
	if err != nil {
		return nil, err
	}
	request := command.NewRequest(eventlog.Actor(caller.Actor()), int64(aid), req.GetRequestId(), req)
	return replyOf(b.store.execute(ctx, request, caller, aid, cmd))
}

func replyOf(view *apiv1.Archive, err error) (*apiv1.ArchiveChange, error) {
	if err != nil {
		return nil, err
	}
	return &apiv1.ArchiveChange{Archive: view, ConsistencyToken: fmt.Sprint(view.GetAid(), ".", view.GetVersion())}, nil
}

package main

import (
	"cmp"
	"context"
	"crypto/rand"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type archiveCmd struct {
	Submit      submitCmd      `cmd:"" help:"Submit an archive, or keep it as a draft."`
	Edit        editCmd        `cmd:"" help:"Change some of an archive's fields."`
	SubmitDraft submitDraftCmd `cmd:"" help:"Submit an archive that was kept as a draft."`
	Discard     discardCmd     `cmd:"" help:"Drop an edit that is not live yet."`
	Resubmit    resubmitCmd    `cmd:"" help:"Send a rejected revision to review again, unchanged."`
	Delete      deleteCmd      `cmd:"" help:"Move an archive to the trash. Unless --token is the creator's, only staff can restore it."`
	Restore     untrashCmd     `cmd:"" help:"Take an archive out of the trash."`
	Purge       purgeCmd       `cmd:"" help:"Erase an archive that is in the trash, for good."`
	Approve     approveCmd     `cmd:"" help:"Approve a revision."`
	Reject      rejectCmd      `cmd:"" help:"Turn a revision down."`
	Lock        lockCmd        `cmd:"" help:"Take an archive away from viewers."`
	Unlock      unlockCmd      `cmd:"" help:"Lift a lock."`
	Get         getCmd         `cmd:"" help:"Show an archive."`
	History     historyCmd     `cmd:"" help:"Show what happened to an archive."`
	List        listCmd        `cmd:"" help:"List a creator's archives."`
}

// mutation is the flags of every command that changes an archive.
type mutation struct {
	remoteReport
	RequestID string `name:"request-id" placeholder:"ID" help:"Makes running the command again harmless."`
}

// target is a mutation of an archive that exists.
type target struct {
	mutation
	ID string `arg:"" help:"An aid or a bvid."`
}

// requestID is never empty, so that the command can retry by itself.
func (m mutation) requestID() string { return cmp.Or(m.RequestID, rand.Text()) }

// archiveCall is a method of the archive service, as a method expression gives it.
type archiveCall[Request any] func(apiv1.ArchiveServiceClient, context.Context, Request, ...grpc.CallOption) (*apiv1.ArchiveChange, error)

// mutate makes a change and prints the archive. With the local key it acts as an
// admin, or, if mid is not zero, as a gateway for that creator.
func mutate[Request any](e *env, m mutation, mid int64, call archiveCall[Request], req Request) error {
	role, ctx := auth.Admin, context.Context(e)
	if mid != 0 {
		role, ctx = auth.Gateway, client.ActingFor(ctx, mid)
	}
	conn, err := m.dial(e, role)
	if err != nil {
		return err
	}
	change, err := rpc.Retrying(func(ctx context.Context, req Request, options ...grpc.CallOption) (*apiv1.ArchiveChange, error) {
		return call(apiv1.NewArchiveServiceClient(conn), ctx, req, options...)
	})(ctx, req)
	if err != nil {
		return err
	}
	return m.report(e, change, func(p *printer) { printArchive(p, change.GetArchive()) })
}

// ownerOf returns the creator to act for in what only an archive's owner may do. Without --mid, the local key finds that out.
func (t target) ownerOf(e *env, mid int64) (int64, error) {
	if mid != 0 || t.Token != "" {
		return mid, nil
	}
	conn, err := t.dial(e, auth.Admin)
	if err != nil {
		return 0, err
	}
	a, err := rpc.Retrying(apiv1.NewArchiveServiceClient(conn).GetArchive)(e, &apiv1.GetArchiveRequest{Id: t.ID})
	return a.GetMid(), err
}

type submitDraftCmd struct {
	target
	MID int64 `name:"mid" help:"The creator, if --token is a gateway's."`
}

func (c *submitDraftCmd) Run(e *env) error {
	mid, err := c.ownerOf(e, c.MID)
	if err != nil {
		return err
	}
	return mutate(e, c.mutation, mid, apiv1.ArchiveServiceClient.SubmitDraft, &apiv1.SubmitDraftRequest{Id: c.ID, RequestId: c.requestID()})
}

type discardCmd struct{ target }

func (c *discardCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.DiscardEdit, &apiv1.DiscardEditRequest{Id: c.ID, RequestId: c.requestID()})
}

type resubmitCmd struct{ target }

func (c *resubmitCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.ResubmitArchive, &apiv1.ResubmitArchiveRequest{Id: c.ID, RequestId: c.requestID()})
}

type deleteCmd struct{ target }

func (c *deleteCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.DeleteArchive, &apiv1.DeleteArchiveRequest{Id: c.ID, RequestId: c.requestID()})
}

type untrashCmd struct{ target }

func (c *untrashCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.RestoreArchive, &apiv1.RestoreArchiveRequest{Id: c.ID, RequestId: c.requestID()})
}

type purgeCmd struct{ target }

func (c *purgeCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.PurgeArchive, &apiv1.PurgeArchiveRequest{Id: c.ID, RequestId: c.requestID()})
}

// reasoned is a mutation by staff, who say why.
type reasoned struct {
	target
	Reason string `help:"What to tell the creator."`
}

type verdict struct {
	reasoned
	Revision int32 `required:"" help:"The revision that was reviewed."`
}

func (c *verdict) give(e *env, verdict apiv1.Verdict) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.ReviewArchive,
		&apiv1.ReviewArchiveRequest{Id: c.ID, RequestId: c.requestID(), Revision: c.Revision, Verdict: verdict, Reason: c.Reason})
}

type approveCmd struct{ verdict }

func (c *approveCmd) Run(e *env) error { return c.give(e, apiv1.Verdict_VERDICT_APPROVE) }

type rejectCmd struct{ verdict }

func (c *rejectCmd) Run(e *env) error { return c.give(e, apiv1.Verdict_VERDICT_REJECT) }

type lockCmd struct{ reasoned }

func (c *lockCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.LockArchive, &apiv1.LockArchiveRequest{Id: c.ID, RequestId: c.requestID(), Reason: c.Reason})
}

type unlockCmd struct{ reasoned }

func (c *unlockCmd) Run(e *env) error {
	return mutate(e, c.mutation, 0, apiv1.ArchiveServiceClient.UnlockArchive, &apiv1.UnlockArchiveRequest{Id: c.ID, RequestId: c.requestID(), Reason: c.Reason})
}

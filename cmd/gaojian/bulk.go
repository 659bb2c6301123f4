package main

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// BulkCommands work on all of a creator's archives that match a filter.
type BulkCommands struct {
	Bulk   bulkCmd   `cmd:"" help:"Edit, delete or restore all of a creator's archives that match a filter."`
	Export exportCmd `cmd:"" help:"Write a creator's archives as CSV or JSONL that import reads back."`
}

type bulkCmd struct {
	Edit       bulkEditCmd       `cmd:"" help:"Set fields, or add and remove tags. New content goes to review."`
	Visibility bulkVisibilityCmd `cmd:"" help:"Make archives public or private."`
	Delete     bulkDeleteCmd     `cmd:"" help:"Move archives to the trash. Unless --token is the creator's or a gateway's, only staff can restore them."`
	Restore    bulkRestoreCmd    `cmd:"" help:"Take archives out of the trash."`
}

// bulkCall makes one change to some archives.
type bulkCall func(ctx context.Context, conn *grpc.ClientConn, ids []string) (*apiv1.BatchResults, error)

type bulkEditCmd struct {
	selection
	fields
	AddTags    []string `name:"add-tag" sep:"none" placeholder:"TAG" help:"A tag to add to each archive's own. May repeat."`
	RemoveTags []string `name:"remove-tag" sep:"none" placeholder:"TAG" help:"A tag to remove. May repeat."`
}

func (c *bulkEditCmd) Run(e *env) error { return c.edit(e, "Edit") }

func (c *bulkEditCmd) edit(e *env, verb string) error {
	changes, mask, err := c.changes(nil)
	if err != nil {
		return err
	}
	if len(mask.GetPaths())+len(c.AddTags)+len(c.RemoveTags) == 0 {
		return errors.New("say what to change, such as --category-id 3 or --add-tag travel")
	}
	requestID := c.requestID()
	return c.apply(e, verb, func(ctx context.Context, conn *grpc.ClientConn, ids []string) (*apiv1.BatchResults, error) {
		return apiv1.NewBulkServiceClient(conn).BatchEditArchives(ctx, &apiv1.BatchEditArchivesRequest{
			Ids: ids, RequestId: requestID, DryRun: c.DryRun, Changes: changes, UpdateMask: mask, AddTags: c.AddTags, RemoveTags: c.RemoveTags,
		})
	})
}

type bulkVisibilityCmd struct {
	selection
	To string `arg:"" enum:"public,private" help:"public or private."`
}

func (c *bulkVisibilityCmd) Run(e *env) error {
	edit := bulkEditCmd{selection: c.selection, fields: fields{Visibility: &c.To}}
	return edit.edit(e, "Make "+c.To)
}

type bulkDeleteCmd struct{ selection }

func (c *bulkDeleteCmd) Run(e *env) error {
	requestID := c.requestID()
	return c.apply(e, "Delete", func(ctx context.Context, conn *grpc.ClientConn, ids []string) (*apiv1.BatchResults, error) {
		return apiv1.NewBulkServiceClient(conn).BatchDeleteArchives(ctx, &apiv1.BatchDeleteArchivesRequest{Ids: ids, RequestId: requestID, DryRun: c.DryRun})
	})
}

type bulkRestoreCmd struct{ selection }

func (c *bulkRestoreCmd) Run(e *env) error {
	if c.Tab != "all" && c.Tab != "trash" {
		return errors.New("only the trash can be restored; leave out --tab")
	}
	c.Tab = "trash"
	requestID := c.requestID()
	return c.apply(e, "Restore", func(ctx context.Context, conn *grpc.ClientConn, ids []string) (*apiv1.BatchResults, error) {
		return apiv1.NewBulkServiceClient(conn).BatchRestoreArchives(ctx, &apiv1.BatchRestoreArchivesRequest{Ids: ids, RequestId: requestID, DryRun: c.DryRun})
	})
}

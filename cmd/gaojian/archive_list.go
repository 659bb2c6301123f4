package main

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/query"
)

// filter is the flags that pick some of a creator's archives.
type filter struct {
	MID        int64     `arg:"" name:"mid" help:"The creator."`
	Tab        string    `default:"all" enum:"all,in-progress,published,failed,draft,trash" help:"${enum}."`
	Query      string    `help:"Words that must all occur in the title or a tag; or an aid or a bvid."`
	InCategory int32     `placeholder:"ID" help:"Only this category."`
	Only       string    `default:"" enum:",public,private" placeholder:"VISIBILITY" help:"Only public or only private archives."`
	After      time.Time `name:"created-after" placeholder:"TIME" help:"Only archives created at or after this RFC 3339 time."`
	Before     time.Time `name:"created-before" placeholder:"TIME" help:"Only archives created before this RFC 3339 time."`
}

func (f filter) request() *apiv1.ListArchivesRequest {
	optional := func(t time.Time) *timestamppb.Timestamp {
		if t.IsZero() {
			return nil
		}
		return timestamppb.New(t)
	}
	return &apiv1.ListArchivesRequest{
		Mid:           f.MID,
		Tab:           enumOf[apiv1.Tab](apiv1.Tab_value, "TAB_", f.Tab),
		Query:         f.Query,
		CategoryId:    f.InCategory,
		Visibility:    enumOf[apiv1.Visibility](apiv1.Visibility_value, "VISIBILITY_", f.Only),
		CreatedAfter:  optional(f.After),
		CreatedBefore: optional(f.Before),
		PageSize:      query.MaxPageSize,
	}
}

// pages yields a list's pages until the last, or an error.
func pages(ctx context.Context, conn *grpc.ClientConn, req *apiv1.ListArchivesRequest) iter.Seq2[*apiv1.ListArchivesResponse, error] {
	return func(yield func(*apiv1.ListArchivesResponse, error) bool) {
		for {
			page, err := rpc.Retrying(apiv1.NewListServiceClient(conn).ListArchives)(ctx, req)
			req.PageToken = page.GetNextPageToken()
			if !yield(page, err) || req.GetPageToken() == "" {
				return
			}
		}
	}
}

type listCmd struct {
	remoteReport
	filter
	OrderBy string   `placeholder:"ORDER" help:"Such as \"view desc\"; the newest come first by default."`
	Limit   uint     `default:"20" help:"The most to show; 0 for all."`
	Tokens  []string `name:"consistency-token" placeholder:"TOKEN" help:"The token of a write that the list must include. May repeat."`
}

func (c *listCmd) Run(e *env, conn *grpc.ClientConn) error {
	req, all := c.request(), new(apiv1.ListArchivesResponse)
	req.OrderBy, req.ConsistencyToken = c.OrderBy, c.Tokens
	for page, err := range pages(e, conn, req) {
		if err != nil {
			return err
		}
		all.Archives, all.TotalSize, all.TabCounts = append(all.Archives, page.GetArchives()...), page.GetTotalSize(), page.GetTabCounts()
		if c.Limit > 0 && uint(len(all.Archives)) >= c.Limit {
			all.Archives = all.Archives[:c.Limit]
			break
		}
	}
	return c.report(e, all, func(p *printer) {
		p.row("BVID", "STATE", "CREATED", "VIEWS", "LIKES", "TITLE")
		for _, a := range all.GetArchives() {
			p.row(a.GetBvid(), word(a.GetState()), localTime(a.GetCreatedAt()), a.GetCounts().GetView(), a.GetCounts().GetLike(), a.GetTitle())
		}
		tabs := all.GetTabCounts()
		p.line("%d of %d. In progress %d, published %d, failed %d, draft %d, trash %d.",
			len(all.GetArchives()), all.GetTotalSize(), tabs.GetInProgress(), tabs.GetPublished(), tabs.GetFailed(), tabs.GetDraft(), tabs.GetTrash())
	})
}

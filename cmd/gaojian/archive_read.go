package main

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

type getCmd struct {
	remoteReport
	ID      string `arg:"" help:"An aid or a bvid."`
	Version int64  `name:"at-version" help:"Show it as it was at a version."`
}

func (c *getCmd) Run(e *env, conn *grpc.ClientConn) error {
	return ask(e, c.output, apiv1.NewArchiveServiceClient(conn).GetArchive, &apiv1.GetArchiveRequest{Id: c.ID, Version: c.Version}, printArchive)
}

func printArchive(p *printer, a *apiv1.Archive) {
	optional := func(name, value string) {
		if value != "" {
			p.row(name, value)
		}
	}
	p.row("archive", fmt.Sprintf("%s (aid %d) of creator %d", a.GetBvid(), a.GetAid(), a.GetMid()))
	p.row("title", a.GetTitle())
	p.row("state", fmt.Sprintf("%s, %s", word(a.GetState()), word(a.GetVisibility())))
	p.row("revision", fmt.Sprintf("%d (live: %d), version %d", a.GetRevision(), a.GetLiveRevision(), a.GetVersion()))
	optional("rejected", a.GetRejectReason())
	if failure := a.GetFailure(); failure != nil {
		p.row("failed", failure.GetStep()+": "+failure.GetReason())
	}
	optional("locked", a.GetLockReason())
	optional("description", a.GetDescription())
	optional("tags", strings.Join(a.GetTags(), ", "))
	for _, field := range content.Fields {
		if field.Added && field.IsText() {
			optional(string(field.Name), content.Of(a).Text(field))
		}
	}
	optional("cover", a.GetCoverUrl())
	for i, part := range a.GetParts() {
		p.row(fmt.Sprintf("part %d", i+1), fmt.Sprintf("cid %d  %s  %s  %s",
			part.GetCid(), time.Duration(part.GetDurationSeconds())*time.Second, part.GetFilename(), part.GetTitle()))
		for _, m := range part.GetMedia() {
			size := either(m.GetWidth() > 0, fmt.Sprintf("  %dx%d", m.GetWidth(), m.GetHeight()), "")
			p.row("  media", m.GetUrl()+"  "+m.GetMimeType()+size)
		}
	}
	optional("created", localTime(a.GetCreatedAt()))
	optional("scheduled", localTime(a.GetPublishAt()))
	optional("published", localTime(a.GetPublishedAt()))
	n := a.GetCounts()
	p.row("counts", fmt.Sprintf("view %d, like %d, coin %d, favorite %d, share %d, reply %d, danmaku %d",
		n.GetView(), n.GetLike(), n.GetCoin(), n.GetFavorite(), n.GetShare(), n.GetReply(), n.GetDanmaku()))
}

type historyCmd struct {
	remoteReport
	ID string `arg:"" help:"An aid or a bvid."`
}

func (c *historyCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.ListHistoryRequest{Id: c.ID}
	events, err := rpc.All(e, apiv1.NewArchiveServiceClient(conn).ListHistory, req, &req.PageToken, (*apiv1.ListHistoryResponse).GetEvents)
	if err != nil {
		return err
	}
	return c.report(e, &apiv1.ListHistoryResponse{Events: events}, func(p *printer) {
		p.row("VERSION", "TIME", "EVENT", "REVISION", "STATE", "ACTOR", "DETAIL")
		for _, h := range events {
			p.row(h.GetVersion(), localTime(h.GetTime()), h.GetType(), h.GetRevision(), word(h.GetState()), h.GetActor(),
				strings.Join(h.GetChangedFields(), ", ")+h.GetReason())
		}
	})
}

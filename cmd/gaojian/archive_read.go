package main

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type getCmd struct {
	remote
	output
	ID      string `arg:"" help:"An aid or a bvid."`
	Version int64  `name:"at-version" help:"Show it as it was at a version."`
}

func (c *getCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		archive, err := apiv1.NewArchiveServiceClient(conn).GetArchive(e, &apiv1.GetArchiveRequest{Id: c.ID, Version: c.Version})
		switch {
		case err != nil:
			return err
		case c.JSON:
			return e.printJSON(archive)
		}
		return printArchive(e, archive)
	})
}

func printArchive(e *env, a *apiv1.Archive) error {
	t := e.table()
	optional := func(name, value string) {
		if value != "" {
			t.row(name, value)
		}
	}
	t.row("archive", fmt.Sprintf("%s (aid %d) of creator %d", a.GetBvid(), a.GetAid(), a.GetMid()))
	t.row("title", a.GetTitle())
	t.row("state", fmt.Sprintf("%s, %s", word(a.GetState()), word(a.GetVisibility())))
	t.row("revision", fmt.Sprintf("%d (live: %d), version %d", a.GetRevision(), a.GetLiveRevision(), a.GetVersion()))
	optional("rejected", a.GetRejectReason())
	optional("locked", a.GetLockReason())
	optional("description", a.GetDescription())
	optional("tags", strings.Join(a.GetTags(), ", "))
	for i, part := range a.GetParts() {
		t.row(fmt.Sprintf("part %d", i+1), fmt.Sprintf("cid %d  %s  %s  %s",
			part.GetCid(), time.Duration(part.GetDurationSeconds())*time.Second, part.GetFilename(), part.GetTitle()))
	}
	optional("created", localTime(a.GetCreatedAt()))
	optional("scheduled", localTime(a.GetPublishAt()))
	optional("published", localTime(a.GetPublishedAt()))
	n := a.GetCounts()
	t.row("counts", fmt.Sprintf("view %d, like %d, coin %d, favorite %d, share %d, reply %d, danmaku %d",
		n.GetView(), n.GetLike(), n.GetCoin(), n.GetFavorite(), n.GetShare(), n.GetReply(), n.GetDanmaku()))
	return t.Flush()
}

type historyCmd struct {
	remote
	output
	ID string `arg:"" help:"An aid or a bvid."`
}

func (c *historyCmd) Run(e *env) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		all := new(apiv1.ListHistoryResponse)
		for req := (&apiv1.ListHistoryRequest{Id: c.ID}); ; {
			page, err := apiv1.NewArchiveServiceClient(conn).ListHistory(e, req)
			if err != nil {
				return err
			}
			all.Events = append(all.Events, page.GetEvents()...)
			if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
				break
			}
		}
		if c.JSON {
			return e.printJSON(all)
		}
		t := e.table("VERSION", "TIME", "EVENT", "REVISION", "STATE", "ACTOR", "DETAIL")
		for _, h := range all.GetEvents() {
			t.row(h.GetVersion(), localTime(h.GetTime()), h.GetType(), h.GetRevision(), word(h.GetState()), h.GetActor(),
				strings.Join(h.GetChangedFields(), ", ")+h.GetReason())
		}
		return t.Flush()
	})
}

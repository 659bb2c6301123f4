package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/migrations/backup"
)

type backupCmd struct {
	File  string `arg:"" help:"The file to make."`
	Since string `placeholder:"FILE" help:"Hold only what has changed since this earlier backup."`
	remoteReport
}

func (c *backupCmd) Run(e *env) error {
	req, kind := new(apiv1.BackupRequest), "a full"
	if c.Since != "" {
		earlier, err := backup.Open(c.Since)
		if err != nil {
			return err
		}
		req.Since, err = json.Marshal(earlier.Manifest)
		if err := errors.Join(err, earlier.Close()); err != nil {
			return err
		}
		kind = "an incremental"
	}
	conn, err := c.dial(e, auth.Admin)
	if err != nil {
		return err
	}
	manifest, err := backup.Save(c.File, func(out io.Writer) error { return receiveBackup(e, conn, req, out) })
	if err != nil {
		return err
	}
	return c.report(e, manifest, func(p *printer) {
		p.line("%s is %s backup of %d shards, whose logs have %d entries.", c.File, kind, len(manifest.Shards), entriesOf(manifest.Shards))
	})
}

func receiveBackup(e *env, conn *grpc.ClientConn, req *apiv1.BackupRequest, out io.Writer) error {
	bar := e.progress(-1, "backing up", progressbar.OptionShowBytes(true))
	defer bar.Close()
	stream, err := apiv1.NewBackupServiceClient(conn).Backup(e, req)
	for err == nil {
		var chunk *apiv1.BackupChunk
		if chunk, err = stream.Recv(); err == nil {
			_, err = io.MultiWriter(out, bar).Write(chunk.GetData())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func entriesOf(ends []backup.ShardEnd) (entries eventlog.Position) {
	for _, end := range ends {
		entries += end.Position
	}
	return entries
}

type lossesCmd struct {
	remoteReport
	Era int64 `help:"Only those lost when this era began."`
}

func (c *lossesCmd) Run(e *env, conn *grpc.ClientConn) error {
	changes, err := lostChanges(e, conn, c.Era)
	if err != nil {
		return err
	}
	return c.report(e, &apiv1.ListLostChangesResponse{Changes: changes}, func(p *printer) { printLostChanges(p, changes) })
}

// lostChanges returns those that it could read, even with an error.
func lostChanges(e *env, conn *grpc.ClientConn, era int64) ([]*apiv1.LostChange, error) {
	req := &apiv1.ListLostChangesRequest{Era: era}
	return rpc.All(e, apiv1.NewLossServiceClient(conn).ListLostChanges, req, &req.PageToken, (*apiv1.ListLostChangesResponse).GetChanges)
}

func printLostChanges(p *printer, changes []*apiv1.LostChange) {
	if len(changes) == 0 {
		p.line("No lost change has been found.")
		return
	}
	p.row("SHARD", "ERA", "AID", "BVID", "SEEN IN", "AS", "REMEDY")
	for _, c := range changes {
		p.row(c.GetShard(), c.GetEra(), c.GetAid(), c.GetBvid(), c.GetWitness(), c.GetSeen(), c.GetRemedy())
	}
}

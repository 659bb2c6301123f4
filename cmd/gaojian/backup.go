package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/migrations/backup"
)

type backupCmd struct {
	File   string `arg:"" help:"The file to make."`
	Since  string `placeholder:"FILE" help:"Hold only what has changed since this earlier backup."`
	remote `embed:""`
	output `embed:""`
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
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		manifest, err := backup.Save(c.File, func(out io.Writer) error {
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
		})
		if err != nil {
			return err
		}
		if c.JSON {
			return e.printJSON(manifest)
		}
		e.printf("%s is %s backup of %d shards, whose logs have %d entries.\n", c.File, kind, len(manifest.Shards), entriesOf(manifest.Shards))
		return nil
	})
}

func entriesOf(ends []backup.ShardEnd) (entries eventlog.Position) {
	for _, end := range ends {
		entries += end.Position
	}
	return entries
}

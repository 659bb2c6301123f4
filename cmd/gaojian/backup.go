package main

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/app"
	"github.com/gaojian/gaojian/internal/sqldb"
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

func entriesOf(cuts []backup.Cut) (entries events.Position) {
	for _, cut := range cuts {
		entries += cut.Position
	}
	return entries
}

type restoreCmd struct {
	Files   []string                  `arg:"" name:"file" help:"A full backup, and any incremental ones that continue it."`
	Shard   *int32                    `placeholder:"N" xor:"lost" help:"Restore only this lost shard."`
	To      string                    `placeholder:"URL" help:"A new place for the lost shard."`
	Control bool                      `xor:"lost" help:"Restore only a lost control database, into --store. The shards stay as they are."`
	Place   map[idgen.Shard]sqldb.URL `placeholder:"N=URL" mapsep:"none" help:"With --control, where a shard has moved since the backup. May repeat."`
	Abandon bool                      `help:"The lost shard's old place cannot be read, and no instance will ever reach it again. With --control, go on without such shards."`
	DryRun  bool                      `help:"Only check the files."`
	direct  `embed:""`
	remote  `embed:""`
	output  `embed:""`
}

func (c *restoreCmd) Run(e *env) error {
	var lost *apiv1.LostShard
	switch {
	case len(c.Place) > 0 && !c.Control:
		return errors.New("--place is for a lost control database; give --control")
	case c.Shard != nil:
		lost = &apiv1.LostShard{Shard: *c.Shard, To: c.To, Abandon: c.Abandon}
	case c.To != "" || c.Abandon && !c.Control:
		return errors.New("--to and --abandon are for one lost shard; name it with --shard, or name a whole new store with --store")
	}
	chain, err := backup.OpenChain(c.Files...)
	if err != nil {
		return err
	}
	defer chain.Close()
	last := chain.Last().Manifest
	taken := last.Taken.Local().Format(time.DateTime)
	if c.DryRun {
		if c.JSON {
			return e.printJSON(last)
		}
		e.printf("The files are sound. They hold %d shards as of %s, whose logs have %d entries.\n", len(last.Shards), taken, entriesOf(last.Shards))
		return nil
	}

	if c.Control {
		return c.restoreControl(e, last)
	}
	era, err := c.restore(e, chain, lost)
	if err != nil {
		return err
	}
	if c.JSON {
		return e.printJSON(struct {
			Era   events.Era `json:"era"`
			Taken time.Time  `json:"taken"`
		}{era, last.Taken})
	}
	e.printf("Restored as of %s, in era %d. A running server refills the read models; then run `gaojian verify` and take a full backup.\n", taken, era)
	return nil
}

func (c *restoreCmd) restoreControl(e *env, last backup.Manifest) error {
	config, err := c.control(e)
	if err != nil {
		return err
	}
	without, err := last.RestoreControl(e, config, backup.LostControl{Places: c.Place, Abandon: c.Abandon})
	if err != nil {
		return err
	} else if c.JSON {
		return e.printJSON(map[string][]idgen.Shard{"without": append([]idgen.Shard{}, without...)})
	}
	e.printf("Restored the control database. Start every instance with --store %s.\n", config.URL)
	for _, shard := range without {
		e.printf("Shard %d was not found; `gaojian restore --shard %[1]d` brings it back.\n", shard)
	}
	return nil
}

// restore goes through the server that is named or running, which knows its store, and otherwise straight to the databases.
func (c *restoreCmd) restore(e *env, chain backup.Chain, lost *apiv1.LostShard) (era events.Era, err error) {
	if _, stopped := app.FindServer(e.dataDir); !c.Store.IsZero() || c.Server == "" && stopped != nil {
		return c.restoreDirectly(e, chain, lost)
	}
	reached := false
	err = c.asAdmin(e, func(conn *grpc.ClientConn) (err error) {
		reached = true
		era, err = upload(e, conn, chain, lost)
		return err
	})
	if !reached && c.Server == "" {
		// A killed server leaves its address behind. Its store is known only if that is the embedded one.
		if config, bad := c.control(e); bad == nil {
			if _, absent := os.Stat(config.URL.File()); absent == nil {
				return c.restoreDirectly(e, chain, lost)
			}
		}
		return 0, errors.Join(err, errors.New("start the server, or name its store with --store"))
	}
	return era, err
}

func (c *restoreCmd) restoreDirectly(e *env, chain backup.Chain, lost *apiv1.LostShard) (events.Era, error) {
	config, err := c.control(e)
	if err != nil {
		return 0, err
	}
	open := control.Existing
	if lost == nil {
		open, config.Shards = control.Open, len(chain.Last().Shards)
	}
	ctl, err := open(e, config)
	if err != nil {
		return 0, err
	}
	defer ctl.Close()
	store, err := dbproxy.Open(e, ctl, slog.New(slog.DiscardHandler), nil)
	if err != nil {
		return 0, err
	}
	defer store.Close()

	bar := e.progress(chain.Size(), "restoring", progressbar.OptionShowBytes(true))
	defer bar.Close()
	chain.Watch(bar)
	return chain.Restore(e, store, lost)
}

func upload(e *env, conn *grpc.ClientConn, chain backup.Chain, lost *apiv1.LostShard) (events.Era, error) {
	stream, err := apiv1.NewBackupServiceClient(conn).Restore(e)
	if err != nil {
		return 0, err
	}
	bar := e.progress(chain.Size(), "sending", progressbar.OptionShowBytes(true))
	defer bar.Close()
	for _, f := range chain {
		if err = stream.Send(&apiv1.RestoreRequest{Lost: lost, File: f.Name}); err == nil {
			_, err = io.Copy(io.MultiWriter(uploader{stream}, bar), f.Bytes())
		}
		if errors.Is(err, io.EOF) {
			break // The server has ended the call, and its reply says why.
		} else if err != nil {
			return 0, err
		}
	}
	reply, err := stream.CloseAndRecv()
	return events.Era(reply.GetEra()), err
}

type uploader struct {
	stream apiv1.BackupService_RestoreClient
}

func (u uploader) Write(data []byte) (int, error) {
	return len(data), u.stream.Send(&apiv1.RestoreRequest{Data: append([]byte(nil), data...)})
}

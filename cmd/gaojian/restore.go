package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/backup"
	"github.com/gaojian/gaojian/server"
)

type restoreCmd struct {
	Files   []string                  `arg:"" name:"file" help:"A full backup, and any incremental ones that continue it."`
	Shard   *int32                    `placeholder:"N" xor:"lost" help:"Restore only this lost shard."`
	To      string                    `placeholder:"URL" help:"A new place for the lost shard."`
	Control bool                      `xor:"lost" help:"Restore only a lost control database, into --store. The shards stay as they are."`
	Place   map[idgen.Shard]sqldb.URL `placeholder:"N=URL" mapsep:"none" help:"With --control, where a shard has moved since the backup. May repeat."`
	Abandon bool                      `help:"The lost shard's old place cannot be read, and no instance will ever reach it again. With --control, go on without such shards."`
	DryRun  bool                      `help:"Only check the files."`
	direct  `embed:""`
	Models  server.ModelsConfig `embed:""`
	remoteReport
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
	if c.DryRun {
		return c.report(e, last, func(p *printer) {
			p.line("The files are sound. They hold %d shards as of %s, whose logs have %d entries.",
				len(last.Shards), last.Taken.Local().Format(time.DateTime), entriesOf(last.Shards))
		})
	}

	if c.Control {
		return c.restoreControl(e, last)
	}
	done, err := c.restore(e, chain, lost)
	if err != nil {
		return err
	}
	return c.reportRestored(e, done, last.Taken)
}

// maxShownLosses is how many lost changes a restore prints in its table.
const maxShownLosses = 200

func (c *restoreCmd) reportRestored(e *env, done server.Restored, taken time.Time) error {
	if done.Unlisted != nil {
		fmt.Fprintln(e.stderr, "gaojian: the restore is done, but not every lost change could be looked for:", printable(rpc.Explain(done.Unlisted)))
	}
	summary := struct {
		Era         eventlog.Era `json:"era"`
		Taken       time.Time    `json:"taken"`
		LostChanges []rpc.JSON   `json:"lost_changes"`
	}{done.Era, taken, make([]rpc.JSON, len(done.Changes))}
	for i, change := range done.Changes {
		summary.LostChanges[i].Message = change
	}
	return c.report(e, summary, func(p *printer) {
		p.line("Restored as of %s, in era %d.", taken.Local().Format(time.DateTime), done.Era)
		if len(done.Changes) > 0 {
			p.line("These archives had changed since the backup. The server closes again those that were closed:")
		}
		printLostChanges(p, done.Changes[:min(len(done.Changes), maxShownLosses)])
		if more := len(done.Changes) - maxShownLosses; more > 0 {
			p.line("And %d more.", more)
		}
		p.line("With the server running, check `gaojian losses`, run `gaojian verify` and take a full backup.")
		p.line(purgesOff)
	})
}

const purgesOff = "The trash is not emptied until you run `gaojian switch purges on`."

func (c *restoreCmd) restoreControl(e *env, last backup.Manifest) error {
	config, err := c.control(e)
	if err != nil {
		return err
	}
	without, err := last.RestoreControl(e, config, backup.LostControl{Places: c.Place, Abandon: c.Abandon})
	if err != nil {
		return err
	}
	return c.report(e, map[string][]idgen.Shard{"without": append([]idgen.Shard{}, without...)}, func(p *printer) {
		p.line("Restored the control database. Start every instance with --store %s.", config.URL)
		p.line(purgesOff)
		for _, shard := range without {
			p.line("Shard %d was not found; `gaojian restore --shard %[1]d` brings it back.", shard)
		}
	})
}

// restore goes through the server that is named or running, which knows its store, and otherwise straight to the databases.
func (c *restoreCmd) restore(e *env, chain backup.Chain, lost *apiv1.LostShard) (done server.Restored, err error) {
	if _, stopped := server.FindServer(e.dataDir); !c.Store.IsZero() || c.Server == "" && stopped != nil {
		return c.restoreDirectly(e, chain, lost)
	}
	conn, err := c.dial(e, auth.Admin)
	if err != nil && c.Server == "" {
		// The local server does not answer. Its store is known only if that is the embedded one.
		if config, bad := c.control(e); bad == nil {
			if _, absent := os.Stat(config.URL.File()); absent == nil {
				return c.restoreDirectly(e, chain, lost)
			}
		}
		err = errors.Join(err, errors.New("start the server, or name its store with --store"))
	}
	if err != nil {
		return done, err
	}
	if done.Era, err = upload(e, conn, chain, lost); err == nil {
		done.Changes, done.Unlisted = lostChanges(e, conn, int64(done.Era))
	}
	return done, err
}

func (c *restoreCmd) restoreDirectly(e *env, chain backup.Chain, lost *apiv1.LostShard) (server.Restored, error) {
	bar := e.progress(chain.Size(), "restoring", progressbar.OptionShowBytes(true))
	defer bar.Close()
	chain.Watch(bar)
	return c.Models.Restore(e, e.dataDir, c.store(), chain, lost)
}

func upload(e *env, conn *grpc.ClientConn, chain backup.Chain, lost *apiv1.LostShard) (eventlog.Era, error) {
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
	return eventlog.Era(reply.GetEra()), err
}

type uploader struct {
	stream apiv1.BackupService_RestoreClient
}

func (u uploader) Write(data []byte) (int, error) {
	return len(data), u.stream.Send(&apiv1.RestoreRequest{Data: append([]byte(nil), data...)})
}

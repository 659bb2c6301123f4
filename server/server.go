// Package server wires the parts into a running server. It has no globals, so one
// process can run several.
//
// A server stops in the reverse order of its start: it drains its calls, ends
// its background tasks, and only then closes what they used.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/internal/alarm"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/projections/stats"
)

// Config is how a server is set up. Its tags make the flags of `gaojian serve`.
type Config struct {
	DataDir string `kong:"-"`

	RolesConfig    `embed:""`
	FrontConfig    `embed:"" group:"Network"`
	LimitsConfig   `embed:"" group:"Limits (0 lifts one)"`
	AuthConfig     `embed:"" group:"Outside token issuer"`
	StoreConfig    `embed:"" group:"Store"`
	WriteConfig    `embed:"" group:"Production"`
	MediaConfig    `embed:"" group:"Media"`
	ReadConfig     `embed:"" group:"Read models"`
	CountingConfig `embed:"" group:"Read models"`
	TopicsConfig   `embed:"" group:"Topics"`
	WebConfig      `embed:"" group:"Pages"`
}

// Instance is one running server, with all of its parts. A second site has no store, and so lacks most of them.
type Instance struct {
	Config  Config
	Log     *slog.Logger
	Metrics *prometheus.Registry
	Alarms  alarm.Panel

	Store    *dbproxy.Store
	Leases   *control.Leases
	Switches *control.Switches
	Jobs     *job.Board
	Commands *command.Service
	Media    *media.Place // nil in a shadow store
	Uploads  *command.Uploads
	Counts   *counts.Service
	Stats    *stats.Model
	ReadSide
	Topics

	Keyring   *auth.Keyring
	Verifier  *auth.Verifier
	Server    *api.Server
	Address   Address
	PublicURL *url.URL // where browsers reach the pages

	tls                        *tls.Config
	httpListener, grpcListener net.Listener
	shadow                     api.Shadow
	isShadow                   bool

	// The steps of Open fill these.
	services  []api.Service
	transfers []api.Transfer
	checks    []api.Check
	tasks     []task
	closers   []func() error
}

type task struct {
	name string
	run  func(context.Context) error
}

// Open makes everything ready and binds the ports. Run must follow.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Instance, error) {
	in := &Instance{Config: config, Log: log, Metrics: prometheus.NewRegistry()}
	in.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), &in.Alarms)
	if config.Home != "" {
		return in.openSite(ctx)
	}
	err := in.open(ctx,
		in.openDataDir,
		in.listen,
		in.openAuth,
		in.openStore,
		in.openSwitches,
		in.openJobs,
		in.openCommands,
		in.openMedia,
		in.openCounting,
		in.openReadSide,
		in.openTopics,
		in.openUpkeep,
		in.openShadow,
		in.openFront,
		in.openWeb,
	)
	if err != nil {
		return nil, err
	}
	return in, nil
}

// open takes the steps in order. If one fails, it closes what the others opened.
func (in *Instance) open(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return errors.Join(err, in.close())
		}
	}
	return nil
}

// Run serves until ctx ends or a task fails, and then shuts down.
func (in *Instance) Run(ctx context.Context) error { return in.runBeside(ctx, in.serve) }

// runBeside keeps the tasks going for as long as serve runs.
func (in *Instance) runBeside(ctx context.Context, serve func(context.Context) error) error {
	background, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTasks()
	running, failed := errgroup.WithContext(ctx)
	for _, t := range in.tasks {
		running.Go(func() error {
			if err := t.run(background); err != nil && background.Err() == nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			return nil
		})
	}
	err := serve(failed)
	stopTasks()
	return errors.Join(err, running.Wait(), in.close())
}

// addTask has Run keep a task going until the last call has been answered.
func (in *Instance) addTask(name string, run func(context.Context) error) {
	in.tasks = append(in.tasks, task{name: name, run: run})
}

func (in *Instance) addService(service api.Service) { in.services = append(in.services, service) }

func (in *Instance) addCheck(name string, probe func(context.Context) error) {
	in.checks = append(in.checks, api.Check{Name: name, Probe: probe})
}

func (in *Instance) onClose(closer func() error) { in.closers = append(in.closers, closer) }

func (in *Instance) close() error {
	var errs []error
	for _, closer := range slices.Backward(in.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

func (in *Instance) openDataDir(context.Context) (err error) {
	if in.Config.DataDir, err = filepath.Abs(in.Config.DataDir); err != nil {
		return err
	}
	return os.MkdirAll(in.Config.DataDir, 0o700)
}

func (in *Instance) dataFile(name string) string { return filepath.Join(in.Config.DataDir, name) }

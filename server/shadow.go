package server

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/events/topicv1"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/wake"
)

const (
	shadowName    = "shadow"
	shadowLease   = "shadow/" // each instance holds one while it has the shadow store open
	clearingLease = "clear-shadow"
	shadowRetry   = 2 * time.Second
)

var errClearing = fault.New(fault.Unavailable, "SHADOW_CLEARING", "the shadow store is being cleared; try again")

// shadow runs the shadow store, which takes the calls of load tests, as a second Instance with
// the host's roles and no ports. The first shadow call turns a switch on, so that every instance
// opens the shadow store. Clearing it turns the switch off, so that every instance closes it.
type shadow struct {
	host     *Instance
	clearing *semaphore.Weighted // keeps clearings apart, since one call at a time may name a lease

	mu      sync.Mutex
	session *shadowSession // nil while it is closed
	failure error          // why it last failed to open
	changed wake.Signal
}

// shadowSession lasts from an opening of the shadow store to its closing.
type shadowSession struct {
	instance *Instance
	life     context.Context //nolint:containedctx // It ends the calls that use the instance.
	calls    sync.WaitGroup
}

func (in *Instance) openShadow(context.Context) error {
	s := &shadow{host: in, clearing: semaphore.NewWeighted(1)}
	in.shadow = s
	in.addService(api.Shadows(s, in.Keyring))
	directory, err := in.directoryID()
	in.addTask("shadow", func(ctx context.Context) error {
		return in.Switches.While(ctx, func(s *control.Switches) bool { return s.On(control.ShadowOpen) }, func(ctx context.Context) error {
			return in.Leases.Do(ctx, shadowLease+directory+"@"+in.Address.HTTP, s.keepOpen)
		})
	})
	return err
}

// config gives every place where a store keeps something a name of its own. Indexes are named by the store's id.
func (s *shadow) config(ctx context.Context) (Config, error) {
	c, ctl := s.host.Config, s.host.Store.Control()
	c.DataDir, c.Store, c.Shards, c.ShardServers = s.host.dataFile(shadowName), ctl.URL().Sibling(shadowName), 0, nil
	for _, shard := range s.host.Store.Shards() {
		at, err := ctl.Placement(ctx, shard.Number())
		if err != nil {
			return c, err
		}
		// A shadow shard lies on its real shard's server, so that a test loads the same machines.
		server := at.URL.Sibling(shadowName)
		if string(ctl.RefTo(at.URL)) == at.URL.Name() {
			server = c.Store
		}
		c.Shards, c.ShardServers = c.Shards+1, append(c.ShardServers, server)
	}
	c.ShardServers = append(c.ShardServers, s.host.Config.ShardServers...) // for their passwords
	if !c.PublicStore.IsZero() {
		c.PublicStore = c.PublicStore.Sibling(shadowName)
	}
	c.TopicPrefix = topicv1.Namespace(c.TopicPrefix.String() + "-" + shadowName)
	c.NATSListen, c.Flows, c.VerifyEvery, c.CacheMiB = "", "", 0, c.CacheMiB/4
	return c, nil
}

func (s *shadow) keepOpen(ctx context.Context, _ control.Token) error {
	for ctx.Err() == nil {
		if err := s.run(ctx); err != nil && ctx.Err() == nil {
			s.host.Log.Error("the shadow store is not available", "error", err)
			s.announce(nil, err)
		}
		_ = retry.Sleep(ctx, shadowRetry)
	}
	return nil
}

func (s *shadow) run(ctx context.Context) (err error) {
	// This instance holds its lease by now. So either these checks see a clearing, or the clearing waits for the lease.
	if err := errors.Join(s.refuseClearing(ctx), s.host.Switches.Refresh(ctx), ctx.Err()); err != nil || !s.host.Switches.On(control.ShadowOpen) {
		return err
	}
	config, err := s.config(ctx)
	if err != nil {
		return err
	}
	// The directory holds only what is derived, perhaps from a store that has been cleared since.
	if err := os.RemoveAll(config.DataDir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.DataDir)) }()

	in := &Instance{Config: config, Log: s.host.Log.With("store", shadowName), Metrics: prometheus.NewRegistry(), isShadow: true}
	in.Keyring, in.Verifier, in.Address = s.host.Keyring, s.host.Verifier, s.host.Address
	copySettings := func(ctx context.Context) error {
		flows, err := s.host.Commands.StoredFlows(ctx)
		if err != nil {
			return err
		}
		return errors.Join(in.Commands.SetFlows(ctx, flows), in.Commands.Categories().CopyFrom(ctx, s.host.Commands.Categories()))
	}
	// Moves, backups, SQL and adoption are left out, since their callers name real databases.
	if err := in.open(ctx, in.openDataDir, in.openStore, in.openSwitches, in.openJobs, in.openCommands, copySettings, in.openCounting, in.openReadSide, in.openTopics); err != nil {
		return err
	}
	return in.runBeside(ctx, func(life context.Context) error {
		session := &shadowSession{instance: in, life: life}
		s.announce(session, nil)
		<-life.Done()
		s.announce(nil, nil)
		session.calls.Wait()
		return nil
	})
}

func (s *shadow) announce(session *shadowSession, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session, s.failure = session, failure
	s.changed.Announce()
}

func (s *shadow) refuseClearing(ctx context.Context) error {
	held, err := s.host.Store.Control().LeasesInForce(ctx, clearingLease)
	if len(held) > 0 {
		return errClearing
	}
	return err
}

// Use implements api.Shadow.
func (s *shadow) Use(ctx context.Context, call func(context.Context, api.Backend) error) error {
	return s.with(ctx, func(ctx context.Context, in *Instance) error {
		return call(ctx, api.Backend{Services: in.services, Switches: in.Switches})
	})
}

func (s *shadow) with(ctx context.Context, use func(context.Context, *Instance) error) error {
	session, err := s.join(ctx)
	if err != nil {
		return err
	}
	defer session.calls.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session.life, cancel)()
	return use(ctx, session.instance)
}

// join waits for the shadow store to open, and counts a call in. It returns a failure only if that came after it began to wait.
func (s *shadow) join(ctx context.Context) (*shadowSession, error) {
	for waited := false; ; waited = true {
		s.mu.Lock()
		session, failure, changed := s.session, s.failure, s.changed.Next()
		if session != nil {
			session.calls.Add(1)
		}
		s.mu.Unlock()
		if session != nil || waited && failure != nil {
			return session, failure
		}
		if !s.host.Switches.On(control.ShadowOpen) {
			if err := s.refuseClearing(ctx); err != nil {
				return nil, err
			}
			if err := s.host.Switches.Set(ctx, control.ShadowOpen, true, shadowName); err != nil {
				return nil, err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

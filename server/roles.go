package server

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/dbproxy/control"
)

// Role is a part of the work that an instance can take on. Any number of instances may have each.
type Role string

// The roles.
const (
	// API answers every call. It also fills the embedded read models and broker, since nobody else can reach them.
	API Role = "api"
	// Writer answers only the calls that need no read model.
	Writer    Role = "writer"
	Projector Role = "projector" // fills the read models that instances share
	Relay     Role = "relay"     // publishes the topics
	Scheduler Role = "scheduler" // runs timers, merges and jobs
)

// RolesConfig says which parts of the work are this instance's.
type RolesConfig struct {
	Roles []Role `default:"api,projector,relay,scheduler" enum:"api,writer,projector,relay,scheduler" help:"The work that this instance takes on, out of ${enum}."`
}

func (in *Instance) has(roles ...Role) bool {
	return slices.ContainsFunc(roles, func(role Role) bool { return slices.Contains(in.Config.Roles, role) })
}

// addTaskFor is addTask on the instances that have a role.
func (in *Instance) addTaskFor(role Role, name string, run func(context.Context) error) {
	if in.has(role) {
		in.addTask(name, run)
	}
}

// fillerOf returns the role that fills a read model.
func fillerOf(shared bool) Role {
	if shared {
		return Projector
	}
	return API
}

func (in *Instance) scope() api.Scope {
	switch {
	case in.has(API):
		return api.Everything
	case in.has(Writer):
		return api.StoreOnly
	}
	return api.AdminOnly
}

func (in *Instance) openSwitches(context.Context) error {
	in.Switches = in.Store.Control().Switches()
	in.addTask("switches", in.Switches.Run)
	in.addService(api.Switches(in.Switches, in.Log))
	for _, name := range []control.Switch{control.SearchOff, control.CountsOff, control.ReadOnly, control.PurgesOff, control.ShadowOpen} {
		in.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "gaojian_switch_on", Help: "1 while a switch is on.", ConstLabels: prometheus.Labels{"switch": string(name)},
		}, func() float64 {
			if in.Switches.On(name) {
				return 1
			}
			return 0
		}))
	}
	return nil
}

// unless returns a task that rests while any of the switches is on.
func (in *Instance) unless(run func(context.Context) error, switches ...control.Switch) func(context.Context) error {
	return func(ctx context.Context) error {
		return in.Switches.While(ctx, func(s *control.Switches) bool { return !slices.ContainsFunc(switches, s.On) }, run)
	}
}

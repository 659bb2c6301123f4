package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
)

const checkTimeout = time.Second

// Check tells whether one dependency answers.
type Check struct {
	Name  string
	Probe func(context.Context) error
	// Weak marks a dependency that is shown, but serves no call by itself and so makes no instance ready.
	Weak bool
}

// ready reports each dependency. An instance is ready while any of them answers:
// all instances share them, so taking this one away for a single sick shard would
// only take the healthy ones from its callers too. The exception is a shard that needs
// a newer program, since newer instances do serve that one.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
	defer cancel()
	var checks []Check
	if s.config.Checks != nil {
		checks = s.config.Checks()
	}
	errs := make([]error, len(checks))
	var probes sync.WaitGroup
	for i, check := range checks {
		probes.Go(func() { errs[i] = check.Probe(ctx) })
	}
	probes.Wait()

	report := struct {
		Ready  bool              `json:"ready"`
		Checks map[string]string `json:"checks"`
	}{Ready: len(errs) == 0, Checks: map[string]string{}}
	for i, check := range checks {
		if errs[i] == nil {
			report.Ready, report.Checks[check.Name] = report.Ready || !check.Weak, "OK"
		} else {
			report.Checks[check.Name] = string(faultOf(errs[i]).Reason)
		}
	}
	if errors.Is(errors.Join(errs...), dbproxy.ErrProgramTooOld) {
		report.Ready = false
	}
	w.Header().Set("Content-Type", "application/json")
	if report.Ready = report.Ready && s.draining.Err() == nil; !report.Ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(report) // It fails only if the caller has gone.
}

// Package job runs long tasks that outlive the process that began them: moves,
// rebuilds and adoptions.
//
// A job is a record in the control database. Whichever instance has a handler
// for its kind and holds its lease runs it, from the state that it last saved.
// Operators steer it through the same record. A runner that has lost its lease
// can save nothing more.
package job

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

type (
	// Name tells jobs apart. Only one of a name is active at a time.
	Name string
	// Kind picks a job's handler.
	Kind string
	// Signal is a request from the operator that only some kinds understand, such as "cutover".
	Signal string
)

// Status is how a job stands.
type Status string

// The statuses. All but Active are final, except that Cancel dismisses a failed job.
const (
	Active    Status = "active"
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// The faults of jobs.
var (
	ErrNotFound  = fault.New(fault.NotFound, "JOB_NOT_FOUND", "there is no such job")
	ErrActive    = fault.New(fault.Conflict, "JOB_ACTIVE", "that job is already under way; wait for it or cancel it")
	ErrEnded     = fault.New(fault.Precondition, "JOB_ENDED", "the job has ended")
	ErrCancelled = fault.New(fault.Precondition, "JOB_CANCELLED", "the job was cancelled")
	errLost      = fault.New(fault.Unavailable, "JOB_LOST", "another instance has taken the job over")
)

// Job is the record of one job.
type Job struct {
	Name   Name   `json:"name"`
	Kind   Kind   `json:"kind"`
	Status Status `json:"status"`
	// Problem is why it failed, or what is holding it up.
	Problem  string          `json:"problem,omitempty"`
	Steering Steering        `json:"steering"`
	Progress Progress        `json:"progress"`
	State    json.RawMessage `json:"state"` // the handler's own; it must hold no password
	Started  time.Time       `json:"started"`
	Updated  time.Time       `json:"updated"`
	Token    control.Token   `json:"token"` // of its latest runner's lease

	unattended bool // it is active, and no runner has updated it for a while
}

// Steering is what the operator wants of a job.
type Steering struct {
	Rate    int64    `json:"rate,omitempty"` // the most units a second; zero for no limit
	Pause   bool     `json:"pause,omitempty"`
	Cancel  bool     `json:"cancel,omitempty"`
	Signals []Signal `json:"signals,omitempty"`
}

// Has reports whether a signal has been given.
func (s Steering) Has(signal Signal) bool { return slices.Contains(s.Signals, signal) }

// Progress is how far a job has come in its present phase.
type Progress struct {
	Phase string `json:"phase"`
	Done  int64  `json:"done"`
	Total int64  `json:"total,omitempty"` // zero if unknown
	// Speed is units a second, as the runner measures it.
	Speed float64 `json:"speed,omitempty"`
}

// Left estimates the time to the end of the phase, or is zero if it cannot.
func (p Progress) Left() time.Duration {
	if p.Speed <= 0 || p.Total <= p.Done {
		return 0
	}
	return time.Duration(float64(p.Total-p.Done) / p.Speed * float64(time.Second))
}

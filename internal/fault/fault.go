// Package fault is the one error type that crosses package boundaries.
//
// A fault's message is safe to show to any caller: it says what was wrong and
// what to do. Its cause is for logs only. Any other error is internal.
package fault

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Code says what a caller can do about a fault.
type Code uint8

// The codes. Only RateLimited and Unavailable are worth a plain retry.
const (
	Internal        Code = iota // a bug or damage
	Invalid                     // the request is wrong whatever the state
	Unauthenticated             // no acceptable token
	Forbidden                   // the token does not allow the call
	NotFound                    // absent, or not the caller's to see
	Conflict                    // somebody else got there first
	Precondition                // the present state does not allow the call
	TooLarge                    // past a size limit
	RateLimited                 // past the caller's rate
	Unavailable                 // overload or an outage
)

// Reason is a stable UPPER_SNAKE_CASE name that programs may match on.
type Reason string

// Error is a failure that can be explained to a caller.
type Error struct {
	Code       Code
	Reason     Reason
	Message    string
	Fields     []Field       // every bad field of an Invalid request
	RetryAfter time.Duration // when a retry may succeed; zero if unknown
	cause      error
}

// New returns a fault with a formatted message.
func New(code Code, reason Reason, format string, args ...any) *Error {
	return &Error{Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Because returns a copy of e that wraps cause.
func (e *Error) Because(cause error) *Error {
	wrapped := *e
	wrapped.cause = cause
	return &wrapped
}

func (e *Error) Error() string {
	if e.cause == nil {
		return e.Message
	}
	return e.Message + ": " + e.cause.Error()
}

func (e *Error) Unwrap() error { return e.cause }

// Is matches faults by reason, so a package-level fault serves as a sentinel.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Reason == e.Reason
}

// From returns the fault in err's chain, or an Internal one that hides err's text.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return New(Internal, "INTERNAL", "internal error; the server's log has the cause").Because(err)
}

// Field is one bad field of a request.
type Field struct {
	Name    string // as the API spells it, such as "parts[2].filename"
	Problem string // continues the sentence that Name begins
}

// Fields collects bad fields, so that one reply names them all.
type Fields []Field

// Add records a problem with the named field.
func (f *Fields) Add(name, format string, args ...any) {
	*f = append(*f, Field{Name: name, Problem: fmt.Sprintf(format, args...)})
}

// Err returns an Invalid fault naming every field, or nil if there are none.
func (f *Fields) Err() error {
	if len(*f) == 0 {
		return nil
	}
	sentences := make([]string, len(*f))
	for i, field := range *f {
		sentences[i] = field.Name + " " + field.Problem
	}
	return &Error{Code: Invalid, Reason: "INVALID_FIELD", Message: strings.Join(sentences, "; "), Fields: *f}
}

// BadField returns an Invalid fault for a single field.
func BadField(name, format string, args ...any) error {
	var f Fields
	f.Add(name, format, args...)
	return f.Err()
}

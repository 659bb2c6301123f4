package broker

import (
	"context"
	"time"
)

// Identify returns the holder of a token, or says why they may not use the embedded broker.
// A client is disconnected once its token gives a fault with the code Unauthenticated.
type Identify func(ctx context.Context, token string) (Caller, error)

// Caller is a client of the embedded broker.
type Caller struct {
	Right   Right
	Subject string   // which the caller's groups are named after
	Actor   string   // names the caller in the log
	Topics  []string // the restricted topics that the caller may read
	Expires time.Time
}

// Right is what a caller may do.
type Right string

// The rights.
const (
	SendInteractions Right = "send"
	ReadAsOwnGroups  Right = "read"
	ReadAsAnyGroup   Right = "read-all" // and every topic
)

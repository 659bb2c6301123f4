package media

import (
	"context"
	"io"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
)

// Object is an upload as a Store knows it.
type Object struct {
	ID     ID
	Size   int64
	Handle Handle
}

// Handle is what a Store needs, beside the id, to find an unfinished upload. It may be empty.
type Handle string

// Label is the text by which a Store says whose files it holds.
type Label string

// LabelFile is where a Store keeps its Label.
const LabelFile = "gaojian-media.txt"

// Store holds the bytes of uploads: package disk in a directory, and package s3 in a bucket.
//
// Any number of instances may use one at once. None holds a lock while it waits for a client, so an
// upload resumes at once and anywhere, even while a dead connection still seems to be sending it.
type Store interface {
	// Begin makes ready for an upload. If nothing is ever appended, it leaves no file.
	Begin(ctx context.Context, id ID, size int64) (Handle, error)
	// Offset returns how many of an upload's bytes are stored.
	Offset(ctx context.Context, o Object) (int64, error)
	// Append stores the bytes that follow offset, and returns how many are durable. It reads none past the object's size.
	Append(ctx context.Context, o Object, offset int64, from io.Reader) (int64, error)
	// Seal makes an upload readable once all of its bytes are stored. It may be repeated.
	Seal(ctx context.Context, o Object) error
	// Open reads a sealed file.
	Open(ctx context.Context, id ID) (io.ReadSeekCloser, error)
	// Remove deletes whatever there is of an upload. It may be repeated.
	Remove(ctx context.Context, o Object) error
	// List returns, in order, up to limit of the files that follow an id, without their handles. Unfinished ones may be among them.
	List(ctx context.Context, after ID, limit int) ([]Object, error)
	// Label returns the store's label. If there is none, the offered one becomes it, unless that is empty too.
	Label(ctx context.Context, offered Label) (Label, error)
}

// The failures of a Store.
var (
	ErrMissing = fault.New(fault.NotFound, "FILE_MISSING", "the media store lacks the file")
	ErrOffset  = fault.New(fault.Conflict, "OFFSET_MOVED", "another request has added to the upload; ask for its offset, and go on from there")
	ErrFull    = &fault.Error{
		Code: fault.Unavailable, Reason: "MEDIA_FULL", RetryAfter: time.Minute,
		Message: "there is no room for uploads now; what was sent is kept, so try again later",
	}
	ErrUnavailable = &fault.Error{
		Code: fault.Unavailable, Reason: "MEDIA_UNAVAILABLE", RetryAfter: time.Second,
		Message: "the media store cannot be reached; what was sent is kept, so try again shortly",
	}
)

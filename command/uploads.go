package command

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/decider"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/media"
)

// MaxUnattached is the most uploads that a creator may have that no archive uses.
const MaxUnattached = archive.MaxParts + 100

// UploadLimits bound what creators and workers may send.
type UploadLimits struct {
	Size       int64 // of one upload, in bytes
	Unattached int64 // bytes of one creator's uploads that no archive uses
	Life       time.Duration
}

// Uploads takes in files. Their bytes go to the media store, and all else that is known of one is in its stream.
type Uploads struct {
	store  *dbproxy.Store
	place  *media.Place
	limits UploadLimits
}

// NewUploads returns the uploads of a store.
func NewUploads(store *dbproxy.Store, place *media.Place, limits UploadLimits) *Uploads {
	return &Uploads{store: store, place: place, limits: limits}
}

// Limits returns the limits.
func (u *Uploads) Limits() UploadLimits { return u.limits }

// UploadOrder is a command for one upload.
type UploadOrder struct {
	ID      media.ID
	Command upload.Command
}

// ExecuteOnUploads carries out orders, each on its own merits, in one commit for each shard. life is needed only by commands that set an expiry.
func ExecuteOnUploads(ctx context.Context, store *dbproxy.Store, call Call, life time.Duration, orders ...UploadOrder) []Outcome[*upload.State] {
	byShard := map[*dbproxy.Shard][]int{} // indexes into orders
	for i, order := range orders {
		shard := store.ShardOf(upload.Kind.Stream(order.ID))
		byShard[shard] = append(byShard[shard], i)
	}
	outcomes := make([]Outcome[*upload.State], len(orders))
	for shard, indexes := range byShard {
		writes := make([]Write[media.ID, *upload.State], len(indexes))
		for n, i := range indexes {
			decide := func(before *upload.State, now dbproxy.Moment, _ dbproxy.Totals) (decider.Decision[*upload.State], error) {
				return upload.Decide(before, orders[i].Command, upload.Given{Era: now.Era, LatestEra: store.LatestEra(), Now: now.Now, Life: life})
			}
			writes[n] = Write[media.ID, *upload.State]{Call: call, ID: orders[i].ID, Decide: decide}
			if _, begins := orders[i].Command.(upload.Begin); begins { // The others are safe to repeat.
				writes[n].Request = call.RequestOn(upload.Kind.Stream(orders[i].ID))
			}
		}
		for n, outcome := range Run(ctx, shard, upload.Kind, writes...) {
			outcomes[indexes[n]] = outcome
		}
	}
	return outcomes
}

func (u *Uploads) execute(ctx context.Context, call Call, id media.ID, cmd upload.Command) (*upload.State, error) {
	outcome := ExecuteOnUploads(ctx, u.store, call, u.limits.Life, UploadOrder{id, cmd})[0]
	return outcome.State, outcome.Err
}

// Begin creates an upload of so many bytes, unless it would be past a limit.
func (u *Uploads) Begin(ctx context.Context, call Call, sender upload.Sender, size int64) (*upload.State, error) {
	switch {
	case size < 1:
		return nil, fault.New(fault.Invalid, "EMPTY_UPLOAD", "the file is empty")
	case size > u.limits.Size:
		return nil, fault.New(fault.TooLarge, "UPLOAD_TOO_LARGE", "the file has %s; the most is %s", inBytes(size), inBytes(u.limits.Size))
	}
	// A creator's uploads share a shard, so that one read adds them up.
	shard, id := u.store.ShardOf(upload.Kind.Stream(media.ID(sender.MID))), media.NewID()
	for u.store.ShardOf(upload.Kind.Stream(id)) != shard {
		id = media.NewID()
	}
	if err := u.checkAllowance(ctx, shard, sender, media.Object{ID: id, Size: size}); err != nil {
		return nil, err
	}
	if err := u.place.Take(ctx); err != nil {
		return nil, err
	}
	handle, err := u.place.Begin(ctx, id, size)
	if err != nil {
		return nil, err
	}
	begun, err := u.execute(ctx, call, id, upload.Begin{Sender: sender, Size: size, Handle: handle})
	if err != nil {
		_ = u.place.Remove(ctx, media.Object{ID: id, Handle: handle}) // It holds no bytes.
		return nil, err
	}
	// Of uploads that began at the same time, the last to commit sees all the others now.
	if err := u.checkAllowance(ctx, shard, sender, begun.Object()); err != nil {
		_, _ = u.execute(ctx, call, id, upload.Cancel{}) // Failing that it expires, since nobody learns its name.
		return nil, err
	}
	return begun, nil
}

func (u *Uploads) checkAllowance(ctx context.Context, shard *dbproxy.Shard, sender upload.Sender, added media.Object) error {
	if sender.OutputOf != 0 {
		return nil
	}
	ids, err := UploadsOn(shard).OwnedBy(ctx, sender.MID, 0, MaxUnattached+1)
	if err != nil {
		return err
	}
	others, err := ReadUploads(ctx, shard, slices.DeleteFunc(ids, func(id media.ID) bool { return id == added.ID }))
	if err != nil {
		return err
	}
	var held int64
	for _, other := range others {
		held += other.Object().Size
	}
	if len(others) >= MaxUnattached || added.Size > u.limits.Unattached-held {
		return fault.New(fault.TooLarge, "TOO_MUCH_UNATTACHED",
			"you have %d uploads of %s in all that no archive uses, and may have %d of %s; submit or cancel some, or wait until they expire",
			len(others), inBytes(held), MaxUnattached, inBytes(u.limits.Unattached))
	}
	return nil
}

func inBytes(size int64) string { return humanize.IBytes(uint64(size)) }

// ReadUploads returns those of a shard's uploads that exist, in order of id.
func ReadUploads(ctx context.Context, shard *dbproxy.Shard, ids []media.ID) (states []*upload.State, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	records, err := UploadsOn(shard).Snapshots(ctx, ids)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		state, err := upload.Kind.Decode(record.ID, record.Snapshot)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

// Transfer is an upload, and how far it has come.
type Transfer struct {
	*upload.State
	Offset int64
}

// Find returns an upload if mayUse accepts its sender. If a kill came between its last byte and its finish, it finishes it.
func (u *Uploads) Find(ctx context.Context, call Call, id media.ID, mayUse func(upload.Sender) bool) (t Transfer, err error) {
	record, head, err := UploadsOn(u.store.ShardOf(upload.Kind.Stream(id))).Record(ctx, id)
	if err != nil {
		return t, err
	}
	if t.State, err = upload.Kind.Decode(id, record.Snapshot); err != nil {
		return t, err
	}
	switch {
	case !t.Wanted() || !mayUse(t.Sender()):
		return t, upload.ErrNotFound
	case t.Finished():
		t.Offset = t.Object().Size
		return t, nil
	case t.NeedsResume(upload.Given{Now: head.Now, Life: u.limits.Life}):
		if _, err := u.execute(ctx, call, id, upload.Resume{}); err != nil {
			return t, err
		}
	}
	if err := u.place.Check(ctx); err != nil {
		return t, err
	}
	if t.Offset, err = u.place.Offset(ctx, t.Object()); err == nil && t.Offset == t.Object().Size {
		err = u.Finish(ctx, call, t)
	}
	return t, err
}

// Append adds bytes at the transfer's offset, and returns how many are durable.
func (u *Uploads) Append(ctx context.Context, call Call, t Transfer, from io.Reader) (int64, error) {
	// One request can outlast the upload's life.
	sending, sent := context.WithCancel(ctx)
	var resuming sync.WaitGroup
	defer resuming.Wait()
	defer sent()
	resuming.Go(func() {
		for retry.Sleep(sending, u.limits.Life/4) == nil {
			_, _ = u.execute(sending, call, t.ID, upload.Resume{}) // If it expires all the same, Finish says so.
		}
	})
	body := &unlessReadOnly{from: from, switches: u.store.Control().Switches()}
	written, err := u.place.Append(ctx, t.Object(), t.Offset, body)
	if body.refused {
		err = dbproxy.ErrReadOnly
	}
	if t.Offset+written < t.Object().Size {
		u.tidyAfterLateRequest(ctx, t)
	}
	return written, err
}

// unlessReadOnly ends a body while the store is read-only, so that the files can be copied.
type unlessReadOnly struct {
	from     io.Reader
	switches *control.Switches
	refused  bool
}

func (r *unlessReadOnly) Read(p []byte) (int, error) {
	if r.refused = r.switches.On(control.ReadOnly); r.refused {
		return 0, io.EOF
	}
	return r.from.Read(p)
}

// tidyAfterLateRequest removes what a request has stored after its upload was finished or deleted, as one on a dead connection can.
func (u *Uploads) tidyAfterLateRequest(ctx context.Context, t Transfer) {
	switch now, _ := ReadUploads(ctx, u.store.ShardOf(upload.Kind.Stream(t.ID)), []media.ID{t.ID}); {
	case len(now) == 0: // The shard is down, and no caller could do better.
	case now[0].Ended():
		_ = u.place.Remove(ctx, t.Object())
	case now[0].Finished():
		_ = u.place.Seal(ctx, t.Object())
	}
}

// Finish makes an upload whose bytes are all stored ready to be claimed.
func (u *Uploads) Finish(ctx context.Context, call Call, t Transfer) error {
	if err := u.place.Seal(ctx, t.Object()); err != nil {
		return err
	}
	file, err := u.place.Open(ctx, t.ID)
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := media.TypeOf(file)
	if err != nil {
		return media.ErrUnavailable.Because(err)
	}
	_, err = u.execute(ctx, call, t.ID, upload.Finish{Type: kind})
	return err
}

// Cancel ends an upload that no archive uses. The sweeper then deletes its bytes.
func (u *Uploads) Cancel(ctx context.Context, call Call, id media.ID) error {
	_, err := u.execute(ctx, call, id, upload.Cancel{})
	return err
}

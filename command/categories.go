package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/category"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// catchUpTimeout is how long a call waits for the store's categories, before it goes by this instance's copy.
const catchUpTimeout = 2 * time.Second

// Categories is this instance's copy of the store's categories. It keeps its last reading through an outage.
type Categories struct {
	control *control.Control
	list    atomic.Pointer[category.List]
	begun   atomic.Int64 // how many readings have begun

	reading *semaphore.Weighted // guards the fields below, and keeps an older reading from replacing a newer
	last    int64               // the number of the last reading that succeeded
	text    control.Categories  // that it read
}

func newCategories(ctl *control.Control) *Categories {
	c := &Categories{control: ctl, reading: semaphore.NewWeighted(1)}
	c.list.Store(new(category.List))
	return c
}

// Categories returns the store's categories.
func (s *Service) Categories() *Categories { return s.categories }

// List returns the list as of the last reading.
func (c *Categories) List() category.List { return *c.list.Load() }

// Refresh takes up every change that was made before it was called. Calls that wait together share one reading.
func (c *Categories) Refresh(ctx context.Context) error {
	tooEarly := c.begun.Load()
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.reading.Release(1)
	if c.last > tooEarly {
		return nil
	}
	number := c.begun.Add(1)
	text, err := c.control.Categories(ctx)
	if err != nil {
		return err
	}
	if text != c.text {
		list, err := category.Decode(string(text))
		if err != nil {
			return err
		}
		c.list.Store(&list)
	}
	c.last, c.text = number, text
	return nil
}

// CatchUp is Refresh for a call that must go on while the control database is down.
func (c *Categories) CatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	_ = c.Refresh(ctx) // FollowSettings logs an outage.
}

// Change changes the list, once for each request id. This instance obeys at once, and the others within a second.
func (c *Categories) Change(ctx context.Context, call Call, change category.Change) error {
	if err := call.validate(change); err != nil {
		return err
	}
	request := NewRequest(call.Actor, 0, cmp.Or(call.RequestID, rand.Text()), call.Body)
	receipt := control.Receipt{Key: hex.EncodeToString(request.Key[:]), Digest: hex.EncodeToString(request.Digest[:]), Life: dbproxy.ReceiptLife}
	digest, err := c.control.ChangeCategories(ctx, receipt, func(stored control.Categories) (control.Categories, error) {
		list, err := category.Decode(string(stored))
		if err != nil {
			return "", err
		}
		if list, err = change.Apply(list); err != nil {
			return "", err
		}
		text, err := list.Encode()
		return control.Categories(text), err
	})
	if err != nil {
		return err
	}
	if digest != receipt.Digest {
		return dbproxy.ErrRequestReused
	}
	c.CatchUp(ctx)
	return nil
}

// CopyFrom replaces the store's categories with another store's.
func (c *Categories) CopyFrom(ctx context.Context, other *Categories) error {
	text, err := other.control.Categories(ctx)
	if err != nil {
		return err
	}
	if err := c.control.SetCategories(ctx, text); err != nil {
		return err
	}
	return c.Refresh(ctx)
}

// giveTo gives each order the list by which it is decided. A category that this instance
// does not know may just have been added on another, so it first catches up if an order names one.
func (c *Categories) giveTo(ctx context.Context, orders []Order) {
	// A legacy master has its own categories, and its rows and edits must be followed whatever they are.
	checked := func(o *Order) bool { return o.Origin != eventlog.OriginLegacy }
	list := c.List()
	for i := range orders {
		pending, live := archive.CategoriesNamed(orders[i].Command)
		if checked(&orders[i]) && (!list.Allows(pending) || !list.Allows(live)) {
			c.CatchUp(ctx)
			list = c.List()
			break
		}
	}
	for i := range orders {
		if checked(&orders[i]) {
			orders[i].categories = list
		}
	}
}

// outdated reports whether a draft's submit was refused by a list that has changed since.
// That order names no category, so giveTo could not tell that the draft's was unknown here.
func (c *Categories) outdated(ctx context.Context, o *Order, refusal error) bool {
	if _, submitsDraft := o.Command.(archive.SubmitDraft); !submitsDraft || !archive.RefusesCategory(refusal) {
		return false
	}
	c.CatchUp(ctx)
	return !slices.Equal(o.categories, c.List())
}

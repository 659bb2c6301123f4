package media

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/fault"
)

// Place is the Store that this instance was told to use.
//
// The first upload gives it a label, and the control database keeps a copy. So an instance with a forgotten
// or mistyped --media refuses uploads, where it would otherwise scatter them, or take files for deleted.
type Place struct {
	Store
	control *control.Control
	label   atomic.Pointer[Label] // the control database's, which never changes once it is set
	reading singleflight.Group
}

// NewPlace returns the place of a store's media.
func NewPlace(store Store, ctl *control.Control) *Place { return &Place{Store: store, control: ctl} }

// ErrWrongPlace is the fault of an instance whose media store is not that of the others. Its cause is for operators.
var ErrWrongPlace = fault.New(fault.Unavailable, "WRONG_MEDIA_STORE", "this instance does not have the store's media; its operator must check --media")

// Used reports whether there has ever been an upload.
func (p *Place) Used(ctx context.Context) (bool, error) {
	wanted, err := p.wanted(ctx)
	return wanted != "", err
}

func (p *Place) wanted(ctx context.Context) (Label, error) {
	if known := p.label.Load(); known != nil {
		return *known, nil
	}
	stored, err := p.control.MediaLabel(ctx)
	if stored != "" {
		p.label.Store(new(Label(stored)))
	}
	return Label(stored), err
}

// Check fails unless the place answers, and is the right one or could become it.
func (p *Place) Check(ctx context.Context) error {
	wanted, err := p.wanted(ctx)
	if err != nil {
		return err
	}
	found, err := p.readLabel(ctx, wanted)
	switch {
	case err != nil || found == wanted:
		return err
	case wanted == "":
		return p.checkLineage(ctx, found)
	default:
		return ErrWrongPlace.Because(fmt.Errorf("every instance needs the same --media, and the store's files are not in this one; "+
			"if they are lost for good, write %s into the file %s there", wanted, LabelFile))
	}
}

// labelPatience is how long a place may take to answer before it counts as down.
const labelPatience = 5 * time.Second

// readLabel gives up on a place that hangs. Nothing can end a read of a dead mount, so callers
// share one read, and only that is left behind. A read from before the store had its label is not shared with later callers.
func (p *Place) readLabel(ctx context.Context, wanted Label) (Label, error) {
	read := p.reading.DoChan(string(wanted), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), labelPatience)
		defer cancel()
		return p.Label(ctx, "")
	})
	ctx, cancel := context.WithTimeout(ctx, labelPatience)
	defer cancel()
	select {
	case result := <-read:
		return result.Val.(Label), result.Err
	case <-ctx.Done():
		return "", ErrUnavailable.Because(ctx.Err())
	}
}

// checkLineage accepts the label of a store that this one was restored from.
func (p *Place) checkLineage(ctx context.Context, found Label) error {
	lineage, err := p.control.Lineage(ctx)
	if err == nil && !strings.HasPrefix(string(found), string(lineage)+"-") {
		return ErrWrongPlace.Because(errors.New("--media holds the files of another store; give each its own directory or prefix"))
	}
	return err
}

// Take is Check that first makes this the store's place, if it has none yet.
func (p *Place) Take(ctx context.Context) error {
	used, err := p.Used(ctx)
	if err = cmp.Or(err, p.Check(ctx)); err != nil || used {
		return err
	}
	lineage, err := p.control.Lineage(ctx)
	if err != nil {
		return err
	}
	found, err := p.Label(ctx, Label(string(lineage)+"-"+rand.Text()))
	if err != nil {
		return err
	}
	if err := p.checkLineage(ctx, found); err != nil {
		return err
	}
	if err := p.control.OfferMediaLabel(ctx, control.MediaLabel(found)); err != nil {
		return err
	}
	return p.Check(ctx)
}

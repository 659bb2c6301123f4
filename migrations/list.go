package migrations

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/job"
	"github.com/gaojian/gaojian/idgen"
)

// statusTimeout keeps one silent server from hiding the state of the others.
const statusTimeout = 3 * time.Second

// Status is how a shard stands.
type Status struct {
	control.Placement
	Spares []control.Placement
	Job    job.Job // its latest move or drop; zero if there has been none

	// Problem is why the rest could not be read.
	Problem   error
	Head      dbproxy.Head
	Bytes     int64
	WriteRate float64 // log entries a second
}

// List returns every shard's status. It fails only if the control database does.
func (m *Mover) List(ctx context.Context) ([]Status, error) {
	all := make([]Status, m.control.Shards())
	var reading errgroup.Group
	reading.SetLimit(32)
	for i := range all {
		reading.Go(func() (err error) {
			s, shard := &all[i], idgen.Shard(i)
			if s.Placement, err = m.control.Placement(ctx, shard); err != nil {
				return err
			}
			if s.Spares, err = m.control.Spares(ctx, shard); err != nil {
				return err
			}
			if s.Job, err = m.board.Find(ctx, JobName(shard)); err != nil {
				return err
			}
			s.Problem = s.readActive(ctx, m.control.ID())
			return nil
		})
	}
	return all, reading.Wait()
}

func (s *Status) readActive(ctx context.Context, store control.StoreID) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	c, err := dbproxy.OpenCopy(ctx, s.URL, s.Shard)
	if err != nil {
		return err
	}
	defer c.Close()
	if s.Head, err = c.Head(ctx); err != nil {
		return err
	} else if s.Head.Store != store {
		return fmt.Errorf("%s does not hold the shard", s.URL)
	}
	if s.Bytes, err = c.Bytes(ctx); err != nil {
		return err
	}
	s.WriteRate, err = c.WriteRate(ctx, s.Head)
	return err
}

package projections

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// DB returns the model's database, for a test that watches its statements.
func (m *SQLModel) DB() *sqldb.DB { return m.db }

// Tender returns a function that has one keeper take a step, as if some time had passed since its last.
func Tender(store *dbproxy.Store, model Model) func(context.Context, time.Duration) error {
	k := &keeper{store: store, model: model, current: new(atomic.Int32)}
	return func(ctx context.Context, passed time.Duration) error {
		k.movedAt = k.movedAt.Add(-passed)
		_, err := k.tend(ctx)
		return err
	}
}

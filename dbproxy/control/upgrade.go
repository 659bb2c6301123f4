package control

import (
	"context"
	"fmt"
	"time"

	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/retry"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// migrate readies the schema. An SQLite store is upgraded on the spot, so no older program may still be using it.
func (c *Control) migrate(ctx context.Context) error {
	if c.config.URL.Engine() == sqldb.SQLite {
		version, err := c.db.SchemaVersion(ctx, ddl.Control.Part, 0)
		if err != nil {
			return err
		}
		if version > 0 && version < ddl.Control.Steps(sqldb.SQLite).Oldest() {
			if err := c.AwaitNoInstances(ctx); err != nil {
				return err
			}
		}
	}
	return c.db.Migrate(ctx, ddl.Control, 0)
}

// AwaitNoInstances comes before a breaking schema step, since a program checks the schema only when it starts.
// It waits out the lease of an instance that was killed, and fails if one is still running.
func (c *Control) AwaitNoInstances(ctx context.Context) error {
	for deadline := time.Now().Add(LeaseTTL + leaseBeat); ; {
		err := c.refuseInstances(ctx, c.db.Read)
		if err == nil || fault.From(err).Code != fault.Precondition {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the schema's next step is one that older programs cannot work with: %w", err)
		}
		if err := retry.Sleep(ctx, leaseBeat); err != nil {
			return err
		}
	}
}

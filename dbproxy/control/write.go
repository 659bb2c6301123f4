package control

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// write runs a transaction, through short outages and failovers. It fails once the database
// has been moved, which an instance that was paused during the move does not know.
func (c *Control) write(ctx context.Context, fn func(*sqldb.Tx) error) error {
	return sqldb.Retry(ctx, outageTimeout, func() error {
		for {
			err := c.db.Write(ctx, func(tx *sqldb.Tx) error {
				if err := fn(tx); err != nil {
					return err
				}
				return c.confirm(ctx, tx)
			})
			if !errors.Is(err, errOtherServer) {
				return err
			}
			if err := c.noteFailover(ctx); err != nil {
				return err
			}
		}
	})
}

// confirm fails if the database has been moved, or is on another server than at its last write. It comes last in
// a write, because MySQL's first plain read fixes what later ones see, and would hide what the write's locks waited for.
func (c *Control) confirm(ctx context.Context, tx *sqldb.Tx) error {
	var (
		moved        sqldb.Ref
		last, server string
	)
	switch err := tx.Read(ctx, sqldb.Select(sqldb.Into(&moved, &last, &server), "SELECT moved, server, "+c.server()+" FROM store")); {
	case err != nil:
		return err
	case moved != "":
		return refuseMoved(moved)
	case server != last:
		return errOtherServer
	}
	return nil
}

// exec is write for one statement.
func (c *Control) exec(ctx context.Context, statement string, args ...any) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Queue(statement, args...)
		return nil
	})
}

// insertIfAbsent adds a row unless the table has one with its key.
func (c *Control) insertIfAbsent(ctx context.Context, table *sqldb.Table, row ...any) error {
	err := c.write(ctx, func(tx *sqldb.Tx) error {
		tx.Insert(table, row...)
		return nil
	})
	if errors.Is(err, sqldb.ErrDuplicate) {
		return nil
	}
	return err
}

// lockStore reads the database's time, and locks the store's one row, so that the writes which start with it take turns.
func (c *Control) lockStore(now *eventlog.Time) sqldb.Query {
	return sqldb.Select(sqldb.Into(now), "SELECT "+c.db.Now()+" FROM store WHERE one = 1"+c.db.ForUpdate())
}

// server is SQL for the identity of the server that runs it. A replica has its own.
func (c *Control) server() string {
	if c.config.URL.Engine() == sqldb.MySQL {
		return "CONCAT(@@server_id /*!50700 , '/', @@server_uuid */)" // MariaDB has no uuid, and passes over that comment.
	}
	return "''"
}

var errOtherServer = errors.New("the control database is on another server than at its last write")

// noteFailover precedes the first write on a promoted replica, which may lack the old primary's last writes.
// Those may have leased id blocks, so all later blocks start beyond their reach. They may have signed users out, so every session ends.
func (c *Control) noteFailover(ctx context.Context) error {
	return c.db.Write(ctx, func(tx *sqldb.Tx) error {
		var (
			last, server string
			now          eventlog.Time
			highWater    idgen.Tick
		)
		err := tx.Read(ctx,
			sqldb.Select(sqldb.Into(&last, &server, &now), "SELECT server, "+c.server()+", "+c.db.Now()+" FROM store"+c.db.ForUpdate()),
			sqldb.Select(sqldb.Into(&highWater), "SELECT MAX(high_water) FROM id_nodes WHERE space <> ?"+c.db.ForUpdate(), eras))
		if err == nil && server != last {
			floor := max(highWater, idgen.TickAt(now.Std())) + idgen.Tick(idLead/idgen.TickLength)
			tx.Queue("UPDATE id_nodes SET high_water = ? WHERE space <> ?", floor, eras)
			endPasses(tx, now)
			tx.Queue("UPDATE store SET server = ? WHERE one = 1", server)
		}
		return err
	})
}

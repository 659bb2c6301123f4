package control

import (
	"context"
	"errors"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// server is SQL for the identity of the server that runs it. A replica has its own.
func (c *Control) server() string {
	if c.config.URL.Engine() == sqldb.MySQL {
		return "CONCAT(@@server_id /*!50700 , '/', @@server_uuid */)" // MariaDB has no uuid, and passes over that comment.
	}
	return "''"
}

var errOtherServer = errors.New("the control database is on another server than at its last write")

// takeOver precedes the first write on another server than the last. That one may
// have leased id blocks which never arrived here, so all later blocks start beyond their reach.
// It may have ended sessions too, so all of them end.
func (c *Control) takeOver(ctx context.Context) error {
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

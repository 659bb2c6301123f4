package control

import "github.com/gaojian/gaojian/internal/sqldb"

// DB returns the control database, for packages that keep a part of the schema in it.
func (c *Control) DB() *sqldb.DB { return c.db }

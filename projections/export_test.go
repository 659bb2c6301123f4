package projections

import "github.com/gaojian/gaojian/internal/sqldb"

// DB returns the model's database, for a test that watches its statements.
func (m *SQLModel) DB() *sqldb.DB { return m.db }

package projections

import "github.com/gaojian/gaojian/internal/sqldb"

// CheckDatabase runs one of sqldb's checks on the model's database, if that is open.
func (d *database) CheckDatabase(check func(*sqldb.DB) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.db == nil {
		return nil
	}
	return check(d.db)
}

package dbproxy

import "github.com/gaojian/gaojian/internal/sqldb"

// CheckDatabase runs one of sqldb's checks on the shard's database, if that is open.
func (s *Shard) CheckDatabase(check func(*sqldb.DB) error) error {
	if at := s.site.Load(); at != nil {
		return check(at.db)
	}
	return nil
}

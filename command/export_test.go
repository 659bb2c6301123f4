package command

import "github.com/gaojian/gaojian/dbproxy"

// Store lets tests read what the service has written.
func (s *Service) Store() *dbproxy.Store { return s.store }

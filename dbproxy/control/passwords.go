package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// login is one entry of the password file.
type login struct {
	Server   string `json:"server"`
	User     string `json:"user"`
	Password string `json:"password"`
}

// WithPassword gives u, if it has no password, the one that this instance knows
// for its user and server: from its settings, or else from the password file.
func (c *Control) WithPassword(u sqldb.URL) (sqldb.URL, error) {
	if u.Engine() != sqldb.MySQL {
		return u, nil
	}
	logins, err := c.logins()
	u = u.WithAccessFrom(c.config.URL).WithAccessFrom(c.config.Servers...)
	for _, l := range logins {
		known, bad := sqldb.ParseURL((&url.URL{Scheme: string(sqldb.MySQL), User: url.UserPassword(l.User, l.Password), Host: l.Server, Path: "/any"}).String())
		u, err = u.WithAccessFrom(known), errors.Join(err, bad)
	}
	return u, err
}

func (c *Control) logins() (logins []login, err error) {
	text, err := os.ReadFile(c.config.PasswordFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil && json.Unmarshal(text, &logins) != nil {
		// The decoder's error would quote from the file.
		return nil, fmt.Errorf("%s is not a JSON list of servers, users and passwords", c.config.PasswordFile)
	}
	return logins, err
}

// RememberPassword keeps u's password in the password file, which only its owner
// can read, unless this instance knows it already.
func (c *Control) RememberPassword(u sqldb.URL) error {
	if u.Engine() != sqldb.MySQL {
		return nil
	}
	known, err := c.Resolve(sqldb.Ref(u.String()))
	if err != nil {
		return err
	}
	given, err := loginOf(u)
	if err != nil {
		return err
	}
	if have, err := loginOf(known); err != nil || have == given {
		return err
	}

	if err := os.MkdirAll(filepath.Dir(c.config.PasswordFile), 0o700); err != nil {
		return err
	}
	lock := flock.New(c.config.PasswordFile + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	old, err := c.logins()
	if err != nil {
		return err
	}
	logins := []login{given}
	for _, l := range old {
		if l.Server != given.Server || l.User != given.User {
			logins = append(logins, l)
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(c.config.PasswordFile), "passwords-*")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(logins), draft.Sync(), draft.Close()); err != nil { //nolint:gosec // This file is for passwords.
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), c.config.PasswordFile)
}

func loginOf(u sqldb.URL) (login, error) {
	config, err := u.MySQLConfig()
	if err != nil {
		return login{}, err
	}
	return login{Server: config.Addr, User: config.User, Password: config.Passwd}, nil
}

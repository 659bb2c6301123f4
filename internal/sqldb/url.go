package sqldb

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gaojian/gaojian/internal/fault"
)

// Engine is a kind of database, named as its URL scheme is.
type Engine string

// The engines.
const (
	SQLite Engine = "sqlite"
	MySQL  Engine = "mysql"
)

// URL locates a database: sqlite:///absolute/file or
// mysql://user:password@host:port/database. Its text never shows the password.
type URL struct {
	public   url.URL
	password *string // behind a pointer, so that not even %#v prints it
	// encryption is the options in force, which may have come from another URL of the same server.
	encryption encryption
}

var databaseName = regexp.MustCompile(`^/[A-Za-z0-9_-]{1,64}$`)

func badURL(problem string) error {
	return fault.New(fault.Invalid, "INVALID_URL",
		"the database URL %s; write sqlite:///absolute/file or mysql://user:password@host:3306/database", problem)
}

// ParseURL reads a URL. Its errors never quote the text, which may hold a password.
func ParseURL(text string) (URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" {
		return URL{}, badURL("cannot be read (are the password's special characters percent-encoded?)")
	}
	switch Engine(u.Scheme) {
	case SQLite:
		if u.Host != "" || u.User != nil || u.RawQuery != "" || !path.IsAbs(u.Path) || strings.HasSuffix(u.Path, "/") {
			return URL{}, badURL("does not name a file by its absolute path")
		}
		return URL{public: url.URL{Scheme: u.Scheme, Path: path.Clean(u.Path)}}, nil
	case MySQL:
		return parseMySQL(u)
	default:
		return URL{}, badURL("has an unknown scheme")
	}
}

func parseMySQL(u *url.URL) (URL, error) {
	if u.Hostname() == "" || u.User.Username() == "" {
		return URL{}, badURL("lacks a user or a host")
	}
	if !databaseName.MatchString(u.Path) {
		return URL{}, badURL("lacks a database name of up to 64 letters, digits, - and _")
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return URL{}, badURL("has options that cannot be read")
	}
	encryption, err := parseEncryption(options)
	if err != nil {
		return URL{}, err
	}
	parsed := URL{encryption: encryption, public: url.URL{
		Scheme:   u.Scheme,
		User:     url.User(u.User.Username()),
		Host:     net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")),
		Path:     u.Path,
		RawQuery: options.Encode(),
	}}
	if password, ok := u.User.Password(); ok {
		parsed.password = &password
	}
	return parsed, nil
}

// FileURL returns the URL of the SQLite file at an absolute path.
func FileURL(file string) URL {
	return URL{public: url.URL{Scheme: string(SQLite), Path: path.Join("/", filepath.ToSlash(file))}}
}

// UnmarshalText lets a URL be a flag.
func (u *URL) UnmarshalText(text []byte) (err error) {
	*u, err = ParseURL(string(text))
	return err
}

func (u URL) String() string { return u.public.String() }

// IsZero reports whether u is unset.
func (u URL) IsZero() bool { return u.public.Scheme == "" }

// Engine returns the kind of database that u locates.
func (u URL) Engine() Engine { return Engine(u.public.Scheme) }

// Name returns the database's name, or the file's.
func (u URL) Name() string { return path.Base(u.public.Path) }

// Address returns a server's host and port.
func (u URL) Address() string { return u.public.Host }

// File returns the path of an SQLite database.
func (u URL) File() string {
	if drive := strings.TrimPrefix(u.public.Path, "/"); filepath.VolumeName(drive) != "" {
		return filepath.FromSlash(drive)
	}
	return filepath.FromSlash(u.public.Path)
}

// Sibling returns the database beside u whose name is u's with a suffix.
func (u URL) Sibling(suffix string) URL {
	extension := path.Ext(u.public.Path)
	u.public.Path = strings.TrimSuffix(u.public.Path, extension) + "_" + suffix + extension
	return u
}

// Ref is a URL as it is stored: without a password, and only a name if it lies
// beside its base. So a data directory can be moved, and a server given a new address.
type Ref string

// RefTo returns the Ref by which Resolve finds target from u.
func (u URL) RefTo(target URL) Ref {
	if u.beside(target.Name()).String() == target.String() {
		return Ref(target.Name())
	}
	return Ref(target.String())
}

// Resolve returns the URL that ref means from u.
func (u URL) Resolve(ref Ref) (URL, error) {
	if strings.Contains(string(ref), "/") {
		return ParseURL(string(ref))
	}
	return u.beside(string(ref)), nil
}

func (u URL) beside(name string) URL {
	u.public.Path = path.Join(path.Dir(u.public.Path), name)
	return u
}

// WithAccessFrom gives u, if it has no password, that of the first known URL
// with the same user and server. A password is never sent to another server.
//
// The TLS options of a known URL of the same server come with it, unless u's own are
// stricter. That is how flags reach the URLs that a store has recorded. u's text stays as it is.
func (u URL) WithAccessFrom(known ...URL) URL {
	for _, k := range known {
		if k.public.Host != u.public.Host {
			continue
		}
		u.encryption = u.encryption.overriddenBy(k.encryption)
		if u.password == nil && k.public.User.Username() == u.public.User.Username() {
			u.password = k.password
		}
	}
	return u
}

// AsUserOf gives u the user and the password of the first login on the same server, if there is one.
func (u URL) AsUserOf(logins ...URL) URL {
	for _, login := range logins {
		if u.Engine() == MySQL && login.public.Host == u.public.Host {
			u.public.User, u.password = login.public.User, login.password
			break
		}
	}
	return u
}

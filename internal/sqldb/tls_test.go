package sqldb_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func parse(t *testing.T, text string) sqldb.URL {
	t.Helper()
	u, err := sqldb.ParseURL(text)
	testenv.OK(t, err)
	return u
}

func tlsOf(t *testing.T, u sqldb.URL) string {
	t.Helper()
	config, err := u.MySQLConfig()
	testenv.OK(t, err)
	return config.TLSConfig
}

func TestTLSIsRequiredOffLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"mysql://u@db.example/x":               "skip-verify",
		"mysql://u@192.0.2.1/x":                "skip-verify",
		"mysql://u@localhost.example/x":        "skip-verify",
		"mysql://u@db.example/x?tls=":          "skip-verify",
		"mysql://u@localhost/x":                "preferred",
		"mysql://u@127.0.0.2/x":                "preferred",
		"mysql://u@[::1]/x":                    "preferred",
		"mysql://u@db.example/x?tls=false":     "false",
		"mysql://u@db.example/x?tls=preferred": "preferred",
		"mysql://u@localhost/x?tls=true":       "true",
	} {
		testenv.Equal(t, text, tlsOf(t, parse(t, text)), want)
	}
	for _, options := range []string{"tls=required", "ssl-mode=REQUIRED", "tls=true;tls-ca=ca.pem", "tls-ca=100%.pem"} {
		_, err := sqldb.ParseURL("mysql://u@db.example/x?" + options)
		testenv.Equal(t, options+" is refused", err != nil, true)
	}
}

func TestTLSOptionsSurviveBeingStored(t *testing.T) {
	store := parse(t, "mysql://u@one.example/gaojian?tls=true")
	stored := func(u sqldb.URL) sqldb.URL {
		found, err := store.Resolve(store.RefTo(u))
		testenv.OK(t, err)
		return found
	}
	testenv.Equal(t, "a sibling", tlsOf(t, stored(store.Sibling("shard_0"))), "true")
	testenv.Equal(t, "another server", tlsOf(t, stored(parse(t, "mysql://u@two.example/x?tls=false"))), "false")

	// The flag's options reach a recorded URL, which stays the same place.
	recorded := parse(t, "mysql://u@one.example/x")
	flagged := recorded.WithAccessFrom(store)
	testenv.Equal(t, "by a flag", tlsOf(t, flagged), "true")
	testenv.Equal(t, "its text", flagged.String(), recorded.String())
	off := parse(t, "mysql://other@one.example/y?tls=false")
	testenv.Equal(t, "turned off by a flag", tlsOf(t, recorded.WithAccessFrom(off)), "false")
	testenv.Equal(t, "stricter than the flag", tlsOf(t, store.WithAccessFrom(off)), "true")
	testenv.Equal(t, "another server's flag", tlsOf(t, parse(t, "mysql://u@two.example/x").WithAccessFrom(off)), "skip-verify")

	testenv.Equal(t, "a replica", tlsOf(t, stored(parse(t, "mysql://u@two.example/x").WithTLSOf(flagged))), "true")
	testenv.Equal(t, "a replica with its own", tlsOf(t, stored(parse(t, "mysql://u@two.example/x?tls=preferred").WithTLSOf(flagged))), "preferred")
}

func TestMySQLIsEncryptedByDefault(t *testing.T) {
	t.Parallel()
	text := testenv.MySQLText(t, testenv.MySQLVar)
	for options, want := range map[string]bool{"": true, "?tls=false": false} {
		db := open(t, parse(t, text+options))
		var read, written string
		const query = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"
		testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(new(string), &read), query)))
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
			return tx.Read(t.Context(), sqldb.Select(sqldb.Into(new(string), &written), query))
		}))
		testenv.Equal(t, "encrypted with the options "+options, [2]bool{read != "", written != ""}, [2]bool{want, want})
	}
	// The test server has signed its own certificate.
	_, err := sqldb.Open(t.Context(), parse(t, text+"?tls=true"), sqldb.Options{})
	testenv.Is(t, err, sqldb.ErrUntrusted)
}

// The test vtgate has no certificate.
func TestAServerWithoutTLSIsRefusedOffLoopback(t *testing.T) {
	t.Parallel()
	local := parse(t, testenv.Require(t, testenv.VitessVar))
	open(t, local)

	config, err := parse(t, "mysql://root@db.example/archive").MySQLConfig()
	testenv.OK(t, err)
	config.Addr = local.Address()
	connector, err := mysql.NewConnector(config)
	testenv.OK(t, err)
	remote := sql.OpenDB(connector)
	testenv.Close(t, remote)
	err = sqldb.Classify(remote.PingContext(t.Context()))
	testenv.Is(t, err, sqldb.ErrNoTLS)
	testenv.Equal(t, "names the option", strings.Contains(err.Error(), "?tls=false"), true)
}

func TestClosingDoesNotFailForAServerThatHasGone(t *testing.T) {
	t.Parallel()
	text := testenv.MySQLText(t, testenv.MySQLVar)
	server := parse(t, text).Address()
	proxy, err := testenv.OpenProxy(t.Context(), server)
	testenv.OK(t, err)
	db, err := sqldb.Open(t.Context(), parse(t, strings.Replace(text, server, proxy.Addr(), 1)), sqldb.Options{Create: true})
	testenv.OK(t, err)
	testenv.OK(t, db.Read(t.Context(), sqldb.Select(sqldb.Into(new(int)), "SELECT 1")))
	proxy.Reset()
	testenv.OK(t, proxy.Close())
	testenv.OK(t, db.Close())
}

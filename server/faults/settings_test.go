package faults_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/ddl"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// oddMySQL is a server with small packets and unusual SQL modes, which takes no connection in clear.
type oddMySQL struct {
	*mysqld
	certificate string
}

func startOddMySQL(t *testing.T, binlogFlag string) oddMySQL {
	t.Helper()
	testenv.Require(t, testenv.MySQLVar)
	binary, dir := testenv.Program(t, "mysqld"), t.TempDir()
	data, certificate, key := filepath.Join(dir, "data"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")

	donor := httptest.NewTLSServer(nil) // for its certificate, which names the loopback address
	donor.Close()
	keyBytes := must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))
	testenv.OK(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600))
	testenv.OK(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))

	flags := []string{
		"--no-defaults", "--performance-schema=0", "--innodb-flush-log-at-trx-commit=0", binlogFlag,
		"--ssl-cert=" + certificate, "--ssl-key=" + key,
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	if out, err := exec.CommandContext(t.Context(), binary, append(flags, "--initialize-insecure", "--datadir="+data, "--tmpdir="+t.TempDir())...).CombinedOutput(); err != nil {
		t.Fatalf("mysqld --initialize: %v\n%s", err, out)
	}
	m := startMySQL(t, binary, flags, data)
	testenv.Eventually(t, func() error { return m.db.PingContext(t.Context()) })
	m.exec("SET GLOBAL max_allowed_packet = 4 << 20, require_secure_transport = ON, sql_quote_show_create = OFF, sql_safe_updates = ON," +
		" sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH'")
	return oddMySQL{m, certificate}
}

// verified returns a URL that trusts only the server's certificate.
func (m oddMySQL) verified(name string) string {
	return m.url(name) + "?tls-ca=" + url.QueryEscape(m.certificate)
}

// filled returns an archive at every limit, all of one character.
func filled(character string) *apiv1.SubmitArchiveRequest {
	text := func(n, serial int) string { return strings.Repeat(character, n-1) + string(rune(0x20000+serial)) }
	req := &apiv1.SubmitArchiveRequest{Title: text(content.MaxTitle, 0), Description: text(content.MaxDescription, 0)}
	for i := range content.MaxTags {
		req.Tags = append(req.Tags, text(content.MaxTag, i))
	}
	for i := range archive.MaxParts {
		req.Parts = append(req.Parts, &apiv1.PartInput{Filename: text(archive.MaxFilename, i), Title: new(text(content.MaxTitle, i))})
	}
	return req
}

// One server serves all of these, since it is slow to make.
func TestMySQLWithUnusualSettings(t *testing.T) {
	t.Parallel()
	m := startOddMySQL(t, "--skip-log-bin")
	oneShard := func(c *server.Config) { c.Shards = 1 }

	t.Run("a certificate must name the host", func(t *testing.T) {
		_, err := sqldb.Open(t.Context(), database(strings.Replace(m.verified("mysql"), "127.0.0.1", "localhost", 1)), sqldb.Options{})
		testenv.Is(t, err, sqldb.ErrUntrusted)
	})

	t.Run("the schema is read and has not drifted", func(t *testing.T) {
		servertest.Start(t, database(m.verified("drift")), oneShard).Stop()
		for _, command := range []string{"status", "apply"} {
			outcome := servertest.Exec(t, "--data", t.TempDir(), "schema", command, "--store", m.verified("drift"))
			testenv.Equal(t, fmt.Sprintf("the exit status of %+v", outcome), outcome.Status, 0)
		}
	})

	t.Run("the largest archives are restored, projected, written and moved", func(t *testing.T) {
		embedded := servertest.Start(t, sqldb.URL{}, oneShard)
		var archives []*apiv1.Archive
		for _, character := range []string{"𠮷", `'`, `\`} {
			change, err := embedded.Archives.SubmitArchive(embedded.Creator(creator), filled(character))
			archives = append(archives, approve(t, embedded.Client, change, err))
		}
		// The C side holds no filenames, so it takes this many to pass a packet.
		for range 4 {
			req := filled("𠮷")
			for i, part := range req.GetParts() {
				part.Filename = fmt.Sprint(i, ".mp4")
			}
			change, err := embedded.Archives.SubmitArchive(embedded.Creator(creator), req)
			archives = append(archives, approve(t, embedded.Client, change, err))
		}
		backup := filepath.Join(t.TempDir(), "full.backup")
		embedded.CLI("backup", backup)
		embedded.Stop()

		outcome := servertest.Exec(t, "--data", t.TempDir(), "restore", backup, "--store", m.verified("large"))
		testenv.Equal(t, fmt.Sprintf("the exit status of %+v", outcome), outcome.Status, 0)
		s := servertest.Start(t, database(m.verified("large")), oneShard)
		for _, a := range archives {
			awaitShown(t, s.Client, a, a.GetTitle(), 0)
		}
		awaitShown(t, s.Client, revise(t, s.Client, archives[0], "edited"), "edited", 0)
		s.CLI("shard", "move", "0", "--to", m.verified("moved"), "--cutover")
		s.Verify()
	})

	t.Run("statements are split, and escaping does not count", func(t *testing.T) {
		db := must(sqldb.Open(t.Context(), database(m.verified("split")), sqldb.Options{Create: true}))
		testenv.Close(t, db)
		testenv.OK(t, db.Migrate(t.Context(), ddl.Shard, 0))
		texts, quotes := sqldb.NewTable("texts", "shard, position", "body"), bytes.Repeat([]byte("'\xff'"), 1<<20)
		var stored []byte
		testenv.OK(t, db.Write(t.Context(), func(tx *sqldb.Tx) error {
			tx.Insert(texts, 0, 1, quotes)
			for range 5 {
				tx.Queue("UPDATE texts SET body = ? WHERE shard = 0", quotes[:1<<20])
			}
			tx.Queue("UPDATE texts SET body = ? WHERE shard = 0", quotes)
			return tx.Read(t.Context(), sqldb.Select(sqldb.Into(&stored), "SELECT body FROM texts"))
		}))
		testenv.Equal(t, "the row is whole", bytes.Equal(stored, quotes), true)
	})

	t.Run("a row that cannot fit fails alone, until the setting is raised", func(t *testing.T) {
		shard := dbproxytest.OpenConfig(t, control.Config{URL: database(m.verified("alone")), Shards: 1}).Shards()[0]
		journal := func(size int) dbproxy.Write {
			return dbproxy.Write{MakeChange: func(dbproxy.Moment, dbproxy.Stored) (dbproxy.Change, error) {
				return dbproxy.Change{Journal: make([]byte, size)}, nil
			}}
		}
		outcomes := shard.Write(t.Context(), journal(1), journal(5<<20), journal(1))
		testenv.OK(t, outcomes[0].Err)
		testenv.Is(t, outcomes[1].Err, sqldb.ErrTooLarge)
		testenv.OK(t, outcomes[2].Err)
		testenv.Equal(t, "the setting is named", strings.Contains(outcomes[1].Err.Error(), "max_allowed_packet is 4194304"), true)

		m.exec("SET GLOBAL max_allowed_packet = 8 << 20")
		// The connections would be replaced within seconds anyway.
		var ids []int
		rows := must(m.db.QueryContext(t.Context(), "SELECT id FROM information_schema.processlist WHERE db = 'alone_shard_0'"))
		defer rows.Close()
		for rows.Next() {
			testenv.OK(t, sqldb.Append(&ids)(rows))
		}
		testenv.OK(t, rows.Err())
		for _, id := range ids {
			m.exec(fmt.Sprint("KILL ", id))
		}
		testenv.OK(t, shard.Write(t.Context(), journal(5<<20))[0].Err)
	})
}

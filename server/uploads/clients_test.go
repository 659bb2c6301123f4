package uploads

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media/s3/s3test"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

// An interrupted upload has all this stored before the kill, which is one part on S3, and never more than passesGate.
const (
	storedAtKill = 8 * mib
	passesGate   = 11 * mib
	wholeFile    = 19*mib + 123
)

// interruption is a file, and a server behind a gate that is to be killed while it takes the file.
type interruption struct {
	t                 *testing.T
	store             sqldb.URL
	flags             []string
	first             *servertest.Process
	gate              *gate
	video             []byte
	file, token, home string
	upload            string // its name, once the server has been killed
}

func eachMediaStore(t *testing.T, test func(*testing.T, *interruption)) {
	t.Helper()
	for name, place := range map[string]func(*testing.T) string{
		"disk": func(t *testing.T) string { return "file://" + filepath.ToSlash(t.TempDir()) },
		"s3":   func(t *testing.T) string { return s3test.New(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := &interruption{t: t, flags: []string{"--shards=2", "--media", place(t)}, store: testenv.SQLite(t), video: servertest.Video(wholeFile, 1), home: t.TempDir()}
			i.first, i.file = servertest.Spawn(t, i.store, i.flags...), filepath.Join(i.home, "A video.mp4")
			i.gate, i.token = newGate(t, i.first.Address.HTTP, passesGate), i.first.Token(creator(ann))
			testenv.OK(t, os.WriteFile(i.file, i.video, 0o600))
			test(t, i)
		})
	}
}

// second starts another instance, which takes the first one's tokens.
func (i *interruption) second() *servertest.Process {
	i.t.Helper()
	second := servertest.Spawn(i.t, i.store, i.flags...)
	keys, err := os.ReadFile(filepath.Join(i.first.DataDir, auth.KeyringFile))
	testenv.OK(i.t, err)
	testenv.OK(i.t, os.WriteFile(filepath.Join(second.DataDir, auth.KeyringFile), keys, 0o600))
	testenv.Eventually(i.t, func() error {
		if reply := second.REST(i.token, "OPTIONS /v1/uploads", ""); reply.Status != http.StatusOK {
			return fmt.Errorf("the second instance answers %d", reply.Status)
		}
		return nil
	})
	return second
}

// killMidway waits until the gate holds the upload back and the server has stored some of it, and kills the server.
func (i *interruption) killMidway() {
	i.t.Helper()
	testenv.Eventually(i.t, func() error {
		if sent := i.gate.sent.Load(); sent <= passesGate {
			return fmt.Errorf("the client has sent only %d bytes", sent)
		}
		text := i.first.REST(i.token, "HEAD "+*i.gate.upload.Load(), "", tus).Header.Get("Upload-Offset")
		if offset, _ := strconv.Atoi(text); offset < storedAtKill || offset > passesGate {
			return fmt.Errorf("the offset is %q", text)
		}
		return nil
	})
	i.upload = path.Base(*i.gate.upload.Load())
	i.first.Kill()
}

// wantFinished checks that the client went on with the same upload, and that a viewer gets the file.
func (i *interruption) wantFinished(on *servertest.Process, a *apiv1.Archive) {
	i.t.Helper()
	testenv.Equal(i.t, "the part's upload", a.GetParts()[0].GetFilename(), i.upload)
	const headers = 64 << 10
	if sent := i.gate.sent.Load(); sent < wholeFile-passesGate || sent > wholeFile-storedAtKill+headers {
		i.t.Errorf("after the kill the client sent %d bytes of %d", sent, wholeFile)
	}
	on.CLI("archive", "approve", a.GetBvid(), "--revision=1")
	on.Verify()
	served := on.REST("", "GET "+a.GetParts()[0].GetMedia()[0].GetUrl(), "")
	testenv.Equal(i.t, "a viewer's status", served.Status, http.StatusOK)
	testenv.Equal(i.t, "the bytes are the same", served.Body == string(i.video), true)
}

// running is a client's process.
type running struct {
	*exec.Cmd
	stdout, stderr strings.Builder
}

func launch(t *testing.T, cmd *exec.Cmd) *running {
	t.Helper()
	r := &running{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	testenv.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it, if nothing else has.
	return r
}

func (r *running) output(t *testing.T) string {
	t.Helper()
	if err := r.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &r.stderr)
	}
	return r.stdout.String()
}

func (r *running) archive(t *testing.T) *apiv1.Archive {
	t.Helper()
	var change apiv1.ArchiveChange
	testenv.OK(t, protojson.Unmarshal([]byte(r.output(t)), &change))
	return change.GetArchive()
}

func (i *interruption) submitByCLI(address string, flags ...string) *running {
	i.t.Helper()
	cmd := servertest.Command(i.t, append([]string{"archive", "submit", "--json", "--server", address, "--token", i.token, "--file", i.file}, flags...)...)
	cmd.Env = append(cmd.Env, "HOME="+i.home, "XDG_CACHE_HOME="+i.home)
	return launch(i.t, cmd)
}

func TestTusJSClientFinishesOnASecondInstance(t *testing.T) {
	t.Parallel()
	node := testenv.Program(t, "node-with-tus-js-client")
	eachMediaStore(t, func(t *testing.T, i *interruption) {
		second := i.second()
		client := launch(t, exec.CommandContext(t.Context(), node, "testdata/tus.js", i.gate.url()+"/v1/uploads", i.token, i.file))
		i.killMidway()
		i.gate.switchTo(second.Address.HTTP)
		name := path.Base(strings.TrimSpace(client.output(t)))

		var change apiv1.ArchiveChange
		testenv.OK(t, protojson.Unmarshal([]byte(second.REST(i.token, "POST /v1/archives", withFiles(name)).Body), &change))
		i.wantFinished(second, change.GetArchive())
	})
}

func TestTheCLIFinishesOnASecondInstance(t *testing.T) {
	t.Parallel()
	eachMediaStore(t, func(t *testing.T, i *interruption) {
		second := i.second()
		client := i.submitByCLI(i.gate.url())
		i.killMidway()
		i.gate.switchTo(second.Address.HTTP)
		i.wantFinished(second, client.archive(t))
	})
}

func TestAKilledCLIResumesAfterTheServersRestart(t *testing.T) {
	t.Parallel()
	eachMediaStore(t, func(t *testing.T, i *interruption) {
		killed := i.submitByCLI(i.gate.url(), "--request-id=once")
		i.killMidway()
		testenv.OK(t, killed.Process.Kill())
		i.first.Restart()
		i.gate.switchTo(i.first.Address.HTTP)

		rerun := i.submitByCLI(i.gate.url(), "--request-id=once")
		a := rerun.archive(t)
		testenv.Equal(t, rerun.stderr.String()+" tells of resuming", strings.HasPrefix(rerun.stderr.String(), "Resuming A video.mp4 after "), true)
		i.wantFinished(i.first, a)
		testenv.Equal(t, "a third run's archive, at another address", i.submitByCLI(i.first.Address.URL(), "--request-id=once").archive(t).GetAid(), a.GetAid())
	})
}

func TestTheCLIUploadsOverTLS(t *testing.T) {
	t.Parallel()
	certificate, home := testenv.NewCertificate(t), t.TempDir()
	w := start(t, testenv.SQLite(t), func(c *server.Config) { c.TLSCert, c.TLSKey = certificate.CertFile, certificate.KeyFile })
	file := filepath.Join(home, "video.mp4")
	testenv.OK(t, os.WriteFile(file, servertest.Video(6*mib, 1), 0o600))
	submit := func(flags ...string) *running {
		cmd := servertest.Command(t, append([]string{"archive", "submit", "--json", "--data", w.Config.DataDir, "--file", file}, flags...)...)
		cmd.Env = append(cmd.Env, "HOME="+home, "XDG_CACHE_HOME="+home)
		return launch(t, cmd)
	}
	local := submit("--mid=1").archive(t)
	named := submit("--token", w.ann, "--ca", certificate.AuthorityFile, "--server", w.Address.HTTP).archive(t)
	w.awaitStored(local.GetParts()[0].GetFilename(), named.GetParts()[0].GetFilename())

	wrongPort := submit("--token", w.ann, "--ca", certificate.AuthorityFile, "--server", w.Address.GRPC)
	if err := wrongPort.Wait(); err == nil || !strings.Contains(wrongPort.stderr.String(), "need the server's HTTP address") {
		t.Errorf("on the gRPC port: %v: %s", err, &wrongPort.stderr)
	}
}
